"""Squared distances between Hilbert functions, as norms of signed diagrams."""

from torch import Tensor

from persunravel import _ops
from persunravel._ops.links import PAIRED
from persunravel._runtime.checks import broadcast, check_range
from persunravel.diagrams import Diagrams
from persunravel.functional._algebra import difference, expand
from persunravel.functional._batch import (
    DEFAULT_RANGE,
    Intervals,
    Range,
    as_sums,
    cut_to_range,
    pack_pair,
)
from persunravel.functional._kernel import check_partial_info, inner

#: On a range of width W a bar's area L (W − L) falls again beyond W / 2, so that descent would
#: lengthen a long, false bar. The losses take the kernel on a range this many times as wide, and
#: divide by as much. A bar then costs L (W − L / 4), whose slope stays between W / 2 and W.
_WIDENING = 4


def _without_padding(x: Diagrams) -> Diagrams:
    """Only in eager code on the CPU does dropping it cost no wait and no recompiling."""
    if not (_ops.is_bare(x.bars) and x.bars.is_cpu):
        return x
    real = x.bars[:, 0] != x.bars[:, 1]
    return x if real.all() else x.select(bars=real)


def _squared_distances(
    x: Diagrams, y: Diagrams, limits: Range, partial_info: bool, *, of_means: bool
) -> Tensor:
    """‖x_i − y_i‖², or the one value ‖mean x − mean y‖².

    K(x, x) − 2 K(x, y) + K(y, y) would lose a small distance to rounding. So the bars go into one
    signed diagram z, in which equal bars cancel exactly before any area is taken.
    """
    check_partial_info(x, y, partial_info)
    z, of_y = difference(_without_padding(x), _without_padding(y), of_means=of_means)
    low, high = limits
    room = (_WIDENING - 1) / 2 * (high - low)
    widened = (low - room, high + room)

    # An infinite end stands for the end of the given range, not for that of the wider one.
    bars = cut_to_range(z.bars, low, high)
    fixed_bars = bars.detach()
    moving = Diagrams._wrap(bars, z._layout, z.weights)
    net = _ops.net_weights(moving.detach()._operands(), of_y, *widened)
    fixed = Diagrams._wrap(fixed_bars, z._layout, net)
    square = inner(moving, fixed, widened, partial_info, PAIRED)
    # The second side holds no gradient, and by symmetry would hold as much as the first.
    value = square.detach().clamp(min=0) / _WIDENING
    return value.add(square - square.detach(), alpha=2 / _WIDENING)


def check_reduction(reduction: str) -> str:
    """Return the name of a reduction, if it is one of torch's."""
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f'reduction must be "mean", "sum" or "none", but got {reduction!r}.')
    return reduction


def reduce(losses: Tensor, reduction: str) -> Tensor:
    """Apply one of torch's reductions."""
    if check_reduction(reduction) == "none":
        return losses
    return losses.mean() if reduction == "mean" else losses.sum()


def hilbert_loss(
    x: Intervals,
    y: Intervals,
    *,
    range_intervals: Range = DEFAULT_RANGE,
    partial_info: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """The squared distances ‖x_i − y_i‖². See `persunravel.nn.HilbertLoss`."""
    limits = check_range(range_intervals)
    first, second = pack_pair(x, y, *limits)
    shape = tuple(broadcast("The two sides", [first.shape, second.shape]))
    losses = _squared_distances(
        expand(first, shape), expand(second, shape), limits, partial_info, of_means=False
    )
    return as_sums(reduce(losses.reshape(shape), reduction), first.dtype)


def mmd_loss(
    x: Intervals,
    y: Intervals,
    *,
    range_intervals: Range = DEFAULT_RANGE,
    partial_info: bool = False,
) -> Tensor:
    """The biased squared MMD, ‖mean x − mean y‖². See `persunravel.nn.MMDLoss`."""
    limits = check_range(range_intervals)
    first, second = pack_pair(x, y, *limits)
    if len(first) == 0 or len(second) == 0:
        raise ValueError("The MMD compares two means, so each side needs at least one sample.")
    square = _squared_distances(first, second, limits, partial_info, of_means=True)
    return as_sums(square[0], first.dtype)
