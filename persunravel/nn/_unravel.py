"""`Unravel`: from bars to points of the strip."""

from torch import Tensor

from persunravel import functional
from persunravel._runtime.checks import check_range
from persunravel.functional import DEFAULT_RANGE, Intervals
from persunravel.functional._batch import Range
from persunravel.nn._state import StatefulLayer


class Unravel(StatefulLayer):
    """Send each bar to the upper right corner of its rectangle, on the strip x ≤ y ≤ x + W.

    A bar (a, b) of degree 2n goes to (a − nW, b − nW), and one of degree 2n + 1 to
    (b − (n + 1)W, a − nW). `Diagrams` give one (n, 2) tensor, row for row as their `bars`, and
    padded tensors give a list of their own shapes. Padding lands on an edge of the strip, with zero
    gradient. The cost is O(bars).

    Args:
        range_intervals: The range (m, M) that holds all finite endpoints. ∓∞ count as m and M.
        neg_x: Negate the first coordinate.
        neg_y: Negate the second.

    Example:
        >>> import torch
        >>> Unravel(range_intervals=(0, 4))([torch.tensor([[0.0, 1.0]]), torch.tensor([[1.0, 3.0]])])
        [tensor([[0., 1.]]), tensor([[-1.,  1.]])]
    """

    COMPARED = ("range_intervals", "neg_x", "neg_y")

    def __init__(
        self, *, range_intervals: Range = DEFAULT_RANGE, neg_x: bool = False, neg_y: bool = False
    ) -> None:
        super().__init__()
        self.range_intervals = check_range(range_intervals)
        self.neg_x = bool(neg_x)
        self.neg_y = bool(neg_y)

    def forward(self, x: Intervals, /) -> Tensor | list[Tensor]:
        self._check_map(x)
        points: Tensor | list[Tensor] = functional.unravel(x, **self.settings())
        return points
