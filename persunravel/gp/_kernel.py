"""A GPyTorch kernel whose inputs are rows of a table of diagrams."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import gpytorch
import torch
from torch import Tensor

from persunravel._runtime.devices import widest
from persunravel.rkhs import Kernel, Points
from persunravel.rkhs.points import join


class DiagramKernel(gpytorch.kernels.Kernel):  # type: ignore[misc]
    """A `persunravel.rkhs.Kernel` for GPyTorch's exact and variational models.

    GPyTorch wants inputs of one width, and diagrams are ragged. So the kernel keeps them in a table,
    and an input is a row number, (..., n, 1), as `rows` and `add` give them. Gradients reach the
    table's bars. Pass `learn_inducing_locations=False` to a variational strategy.

    The "rbf" and "laplace" kernels learn a `lengthscale`, which starts at 1 and divides distances.
    Each call costs one Gram matrix of the distinct rows.

    Args:
        table: Rescaled `Diagrams`, or (samples, features) vectors such as `rkhs.bitmap_vectors`.
        kernel: The name of a kind, which is then fitted on the table, or a `Kernel` to use as it is.
        options: For `gpytorch.kernels.Kernel`, such as `lengthscale_prior` or `batch_shape`.

    Example:
        >>> from persunravel import Diagrams
        >>> kernel = DiagramKernel(Diagrams.from_arrays([[[(0, 0.5)]], [[(0, 1.0)]]]))
        >>> new = kernel.add(Diagrams.from_arrays([[[(0, 0.5)]]]))
        >>> kernel(new, kernel.rows()).to_dense().detach().float()
        tensor([[1.0000, 0.3679, 1.0000]])
    """

    def __init__(self, table: Points, kernel: str | Kernel = "rbf", **options: Any) -> None:
        kernel = Kernel(kernel).fit(table) if isinstance(kernel, str) else kernel
        if kernel.kind == "sigmoid":
            raise ValueError("The sigmoid kernel is no covariance. Use another kind, such as rbf.")
        self.has_lengthscale = kernel.kind in ("rbf", "laplace")
        super().__init__(**options)
        self.table = table
        self.kernel = kernel
        if self.has_lengthscale:
            self.lengthscale = 1.0

    def rows(self) -> Tensor:
        """The inputs that stand for the whole table, (samples, 1)."""
        table = self.table
        return torch.arange(len(table), dtype=table.dtype, device=table.device)[:, None]

    def add(self, points: Points) -> Tensor:
        """Append points to the table, to predict at them, and return their inputs."""
        known = len(self.table)
        self.table = join([self.table, points])
        return self.rows()[known:]

    def forward(
        self, x1: Tensor, x2: Tensor, diag: bool = False, last_dim_is_batch: bool = False
    ) -> Tensor:
        first, second = self._indices(x1), self._indices(x2)
        table = self.table.to(x1.device)
        if diag:
            first, second = torch.broadcast_tensors(first, second)
            pairs = self.kernel.products(
                table[first.flatten()], table[second.flatten()], paired=True
            )
            products = [part.view(*first.shape, 1) for part in pairs]
        else:
            # Inputs with batch axes repeat their rows, so each distinct one is computed once.
            left, rows = first.unique(return_inverse=True)
            right, columns = second.unique(return_inverse=True)
            others = None if torch.equal(left, right) else table[right]
            both, of_left, of_right = self.kernel.products(table[left], others)
            rows = rows[..., :, None]
            columns = columns[..., None, :]
            products = [both[rows, columns], of_left[rows, 0], of_right[columns]]
        if self.has_lengthscale:
            products = [part / self.lengthscale**2 for part in products]
        values = self.kernel.of_products(*products).to(x1.dtype)
        return values[..., 0] if diag else values

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """The table is no buffer, but follows the module to its device. Its float type stays."""
        device = fn(torch.empty(0, dtype=torch.float32, device=self.table.device)).device
        if device != self.table.device:
            dtype = min(self.table.dtype, widest(device), key=lambda dtype: dtype.itemsize)
            self.table = self.table.to(dtype).to(device)
            if self.kernel.mean is not None:
                mean = self.kernel.mean.to(dtype).to(device)
                self.kernel = dataclasses.replace(self.kernel, mean=mean)
        super()._apply(fn, recurse)
        return self

    def _indices(self, x: Tensor) -> Tensor:
        indices = x.detach().long()
        if x.shape[-1] != 1 or not ((indices == x) & (x >= 0) & (x < len(self.table))).all():
            raise ValueError(
                f"Inputs must be (..., n, 1) row numbers below {len(self.table)}, from rows() or "
                "add(). In a variational strategy, pass learn_inducing_locations=False."
            )
        return indices[..., 0]
