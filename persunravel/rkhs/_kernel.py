"""Kernels that are functions of an inner product."""

import dataclasses
from typing import Self

import torch
from torch import Tensor

from persunravel import functional
from persunravel._runtime.checks import check_count, check_scale
from persunravel.rkhs.points import Points, inner, moments

KINDS = ("linear", "normalised", "polynomial", "rbf", "laplace", "sigmoid")


@dataclasses.dataclass(frozen=True, eq=False)
class Kernel:
    """A kernel on top of the exact Hilbert kernel of `Diagrams`, or the dot product of vectors.

    `fit` finds the mean μ and the variance σ² of some points, so that the settings do not depend on
    their units. With s = ⟨x − μ, y − μ⟩ / σ² and d² = ‖x − y‖² / 2σ², which is 1 on average:

    | kind | value |
    |---|---|
    | "linear" | s |
    | "normalised" | ⟨x, y⟩ / ‖x‖ ‖y‖, and 0 for an empty diagram |
    | "polynomial" | (gamma · s + coef0)^degree |
    | "rbf" | exp(−gamma · d²) |
    | "laplace" | exp(−gamma · d) |
    | "sigmoid" | tanh(gamma · s + coef0), which is not positive semidefinite |

    All are differentiable, and cost as much as the inner products.

    Args:
        coef0: By default 1 for "polynomial" and 0 for "sigmoid".
        mean: μ, as a batch of one point. Before `fit` it is the origin.
        variance: σ².

    Example:
        >>> from persunravel import Diagrams
        >>> x = Diagrams.from_arrays([[[(0, 0.5)]], [[(0, 1.0)]]])
        >>> Kernel("linear").fit(x)(x).float()
        tensor([[ 1., -1.],
                [-1.,  1.]])
    """

    kind: str = "rbf"
    _: dataclasses.KW_ONLY
    gamma: float = 0.5
    degree: int = 3
    coef0: float | None = None
    mean: Points | None = dataclasses.field(default=None, repr=False)
    variance: float = 1.0

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise ValueError(f"A kernel's name must be one of {KINDS}, but got {self.kind!r}.")
        check_scale(self.gamma, "gamma")
        check_scale(self.variance, "variance")
        check_count("degree", self.degree)

    @torch.no_grad()
    def fit(self, x: Points) -> Self:
        """Return this kernel in the units of x. If its points are all equal, σ² is 1."""
        mean, squared_mean, variance = moments(x)
        varies = variance > squared_mean * 1e-12
        return dataclasses.replace(self, mean=mean, variance=variance if varies else 1)

    def __call__(self, x: Points, y: Points | None = None) -> Tensor:
        """The (len(x), len(y)) matrix. By default y is x."""
        if self.kind == "linear" and self.mean is None:  # It needs no norms.
            return inner(x, y) / self.variance
        return self.of_products(*self.products(x, y))

    def paired(self, x: Points, y: Points | None = None) -> Tensor:
        """The diagonal of that matrix."""
        return self.of_products(*self.products(x, y, paired=True))

    def products(
        self, x: Points, y: Points | None = None, *, paired: bool = False
    ) -> tuple[Tensor, Tensor, Tensor]:
        """⟨x, y⟩, ‖x‖² and ‖y‖², centred as this kind needs, in shapes that broadcast."""
        mean = None if self.mean is None or self.kind == "normalised" else self.mean.to(x.device)
        if isinstance(x, Tensor) and isinstance(mean, Tensor):
            # Vectors are centred before they are multiplied, which rounds less.
            x = x - mean
            y = y - mean if isinstance(y, Tensor) else y
            mean = None
        both = inner(x, y, paired=paired)
        if y is None:
            first = second = both if paired else both.diagonal().clone()
        else:
            first = inner(x, paired=True)
            second = inner(y, paired=True)
        rows = slice(None) if paired else (slice(None), None)
        if mean is None or self.kind in ("rbf", "laplace"):  # Distances need no centring.
            return both, first[rows], second

        # ⟨x − μ, y − μ⟩ = ⟨x, y⟩ − shift(x) − shift(y), where shift(x) = ⟨x, μ⟩ − ‖μ‖² / 2.
        half = inner(mean, paired=True) / 2
        x_shift = (inner(x, mean)[:, 0] - half).to(both.dtype)
        y_shift = x_shift if y is None else (inner(y, mean)[:, 0] - half).to(both.dtype)
        return both - x_shift[rows] - y_shift, (first - 2 * x_shift)[rows], second - 2 * y_shift

    def of_products(self, both: Tensor, first: Tensor, second: Tensor) -> Tensor:
        """The kernel's values, from the output of `products`."""
        if self.kind == "normalised":
            first, second = (torch.where(norm > 0, norm, 1).rsqrt() for norm in (first, second))
            return both * first * second
        if self.kind in ("rbf", "laplace"):
            squares = ((first + second) / 2 - both).clamp(min=0) / self.variance
            distances = squares if self.kind == "rbf" else functional.sqrt(squares)
            return (-self.gamma * distances).exp()
        if self.kind == "linear":
            return both / self.variance
        scaled = both * (self.gamma / self.variance)
        if self.kind == "sigmoid":
            return (scaled + (self.coef0 or 0)).tanh()
        return (scaled + (1 if self.coef0 is None else self.coef0)) ** self.degree
