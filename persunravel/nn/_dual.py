"""`HilbertDual`: an SVM's exact decision function, as a torch module."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from persunravel import functional
from persunravel._runtime.arrays import as_tensor
from persunravel._runtime.checks import check_range, check_scale
from persunravel._runtime.devices import widest
from persunravel.diagrams import Diagrams
from persunravel.diagrams.checks import check_layout
from persunravel.diagrams.layout import Layout
from persunravel.diagrams.rescaling import RAW
from persunravel.functional import DEFAULT_RANGE, Intervals
from persunravel.functional._batch import Range, as_diagrams, pack
from persunravel.functional._kernel import hilbert_affine
from persunravel.functional._svm import check_margins, read_dual, vote
from persunravel.nn._kernel import HilbertGram, HilbertKernel
from persunravel.nn._state import StatefulLayer
from persunravel.nn._strip import HilbertLinear


class HilbertDual(StatefulLayer):
    """The decision values K(x, normal) + bias, where a normal is a signed diagram: (..., [outputs]).

    The kernel is linear in the weights, so all support vectors collapse into one normal for each
    output, and a batch costs O(n log n) in its bars and the normals' together. Make one with
    `from_svm`. `HilbertDual()` is an empty one, to load a `state_dict` into.

    Args:
        normals: One signed diagram for each output. If they were rescaled, the input must come from
            the same map.
        bias: (outputs,), or 0-dimensional for a single output without an axis.
        range_intervals: The range (m, M) that holds all finite endpoints. ∓∞ count as m and M.
        partial_info: Leave out the last triangle, which the next degree's bars would change.
        classes: The labels that `predict` returns; None for a regression.
        break_ties: Give a tie of votes to the greatest sum of values, not to the first class.

    Example:
        >>> from sklearn.svm import SVC
        >>> x = Diagrams.from_arrays([[[(0, 0.2)]], [[(0, 0.3)]], [[(0, 1.0)]], [[(0, 1.1)]]])
        >>> svm = SVC(kernel="precomputed", C=10).fit(HilbertGram()(x), ["a", "a", "b", "b"])
        >>> HilbertDual.from_svm(svm, x).predict(x).tolist()
        ['a', 'a', 'b', 'b']
    """

    SETTINGS = ("range_intervals", "partial_info", "degrees", "channels", "classes", "break_ties")
    RESTORED = SETTINGS
    bars: Tensor
    weights: Tensor
    offsets: Tensor
    bias: Tensor

    def __init__(
        self,
        normals: Diagrams | None = None,
        bias: Tensor | float = 0.0,
        *,
        range_intervals: Range = DEFAULT_RANGE,
        partial_info: bool = False,
        classes: Sequence[Any] | None = None,
        break_ties: bool = False,
    ) -> None:
        super().__init__()
        self.range_intervals = check_range(range_intervals)
        self.partial_info = bool(partial_info)
        self.break_ties = bool(break_ties)
        self.classes = None if classes is None else np.asarray(classes).tolist()
        normals = Diagrams.from_arrays([[[]]]) if normals is None else normals.detach()
        self.degrees = normals.degrees
        self.channels = normals.channels
        self.rescaling = None if normals.range_intervals is None else normals.rescaling
        batch = pack(normals, *self.range_intervals)
        batch = batch.to(torch.promote_types(batch.dtype, torch.float32))
        bias = torch.as_tensor(bias, dtype=batch.dtype, device=normals.device).detach()
        if bias.ndim > 1 or bias.numel() != len(normals):
            raise ValueError(
                f"bias must have one entry for each of the {len(normals)} normals, but has shape "
                f"{tuple(bias.shape)}."
            )
        state = (batch.bars, batch.weights_or_ones(), batch.offsets, bias)
        for name, tensor in zip(("bars", "weights", "offsets", "bias"), state, strict=True):
            self.register_buffer(name, tensor.clone())

    @classmethod
    def from_svm(
        cls,
        svm: Any,
        diagrams: Intervals,
        *,
        kernel: HilbertGram | HilbertKernel | None = None,
        scale: float = 1.0,
        centred: bool = False,
        sample_weight: Any = None,
    ) -> Self:
        """Import a fitted `SVC`, `NuSVC`, `SVR`, `NuSVR` or `OneClassSVM`.

        With many classes the outputs are those of `decision_function_shape="ovo"`. Except for a
        regression, the margins are checked on the training diagrams, which catches most SVMs that
        were fitted on another kernel than the one named.

        Args:
            svm: Fitted with `kernel="precomputed"` on `scale * kernel(diagrams)`.
            diagrams: All the training diagrams, in the order of that matrix.
            kernel: By default `HilbertGram()`.
            scale: The factor on the Gram matrix.
            centred: Whether the matrix was centred, as by scikit-learn's `KernelCenterer`.
            sample_weight: The SVM's, if it had any. Only the check of the margins reads it.
        """
        kernel = HilbertGram() if kernel is None else kernel
        if not isinstance(kernel, HilbertGram | HilbertKernel):
            raise TypeError(f"kernel must be a HilbertGram or a HilbertKernel, but got {kernel!r}.")
        settings = kernel.settings()
        x = as_diagrams(diagrams)
        x = x.detach().to("cpu").to(torch.float64)
        dual = read_dual(svm, len(x))
        coefficients = torch.from_numpy(dual.coefficients) * check_scale(scale)
        if centred:  # A classifier's coefficients add up to 0, and then the others stay out.
            means = coefficients.mean(0)
            coefficients -= means * (means.abs() > 1e-13 * coefficients.abs().mean(0))
        normals = functional.linear_combinations(x, coefficients)
        values = functional.hilbert_gram(x, normals, **settings)
        bias = torch.from_numpy(dual.intercepts) - (values.mean(0) if centred else 0)

        def largest_entry() -> float:
            return scale * float(functional.hilbert_kernel(x, **settings).max())

        check_margins(svm, dual, (values + bias).numpy(), largest_entry, sample_weight)
        ties = getattr(svm, "break_ties", False)
        model = cls(normals, bias.squeeze(0), **settings, classes=dual.classes, break_ties=ties)
        if isinstance(diagrams, Diagrams):  # Also if they are raw. Padded tensors know no map.
            model.rescaling = diagrams.rescaling
        device = (diagrams if isinstance(diagrams, Diagrams) else as_tensor(diagrams[0])).device
        return model.to(device, widest(device))

    @property
    def normals(self) -> Diagrams:
        """The signed diagrams, one for each output."""
        normals = Diagrams(self.bars, self._normals().sizes, weights=self.weights)
        normals._rescaling = self.rescaling or RAW
        return normals

    def forward(self, x: Intervals, /) -> Tensor:
        self._check_map(x)
        normals = self._normals()
        return hilbert_affine(x, normals, self.bias, self.range_intervals, self.partial_info)

    @torch.no_grad()
    def predict(self, x: Intervals, /) -> NDArray[Any]:
        """What the SVM's own `predict` returns: labels by votes, or a regression's values."""
        values: Tensor = self(x)
        if self.classes is None:
            return values.numpy(force=True)
        winners = vote(values, len(self.classes), self.break_ties)
        return np.asarray(np.asarray(self.classes)[winners.numpy(force=True)])

    def to_linear(self, *, pixel_columns: int, padding: int = 1) -> HilbertLinear:
        """Raster the normals into a trainable layer, which tends to this one as the pixels shrink.

        Its weight has this module's type, float64 unless it was cast.
        """
        grid = {"pixel_columns": pixel_columns, "padding": padding, "degrees": self.degrees}
        limits = self.range_intervals
        weight = functional.hilbert_bitmap(self.normals, **grid, range_intervals=limits)
        if self.partial_info:
            weight *= (functional.triangle_degrees(**grid) != self.degrees).to(weight.device)
        linear = HilbertLinear(
            pixel_columns=pixel_columns,
            padding=padding,
            degrees=self.degrees,
            range_intervals=limits,
            channels=self.channels,
            weight=weight if self.bias.ndim else weight[0],
            bias=self.bias,
        )
        linear.rescaling = self.rescaling
        return linear

    def _normals(self) -> Diagrams:
        layout = Layout(self.offsets, self.bars.shape[0], self.channels, self.degrees)
        return Diagrams._wrap(self.bars, layout, self.weights)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *args: Any) -> None:
        """The number of bars is part of what was fitted, so the buffers take the saved shapes."""
        for name, buffer in list(self.named_buffers()):
            if (saved := state.get(prefix + name)) is not None:
                dtype = saved.dtype if buffer.is_floating_point() else buffer.dtype
                setattr(self, name, torch.empty_like(saved, dtype=dtype, device=buffer.device))
        super()._load_from_state_dict(state, prefix, *args)
        check_layout(self.bars, self._normals().sizes)  # The primitives trust the offsets.
