"""Squared distances in the Hilbert kernel's space, as norms of signed diagrams."""

import math

import torch
from torch import Tensor

from persunravel import _ops
from persunravel._ops.links import PAIRED
from persunravel.diagrams.packing import broadcast
from persunravel.functional._batch import (
    DEFAULT_RANGE,
    Batch,
    Intervals,
    Range,
    check_range,
    match,
    pack,
)
from persunravel.functional._kernel import check_partial_info, inner


def _neighbouring_keys(ends: Tensor, limits: Range, places: Tensor, count: int) -> Tensor:
    """Keys that sort by place, and bring equal bars together in one sort instead of three.

    The bits below the place are a hash of the bar. A collision would only leave a rounding error.
    """
    bits = ((ends - limits[0]) / (limits[1] - limits[0]) * 2.0**62).long()
    births, deaths = (bits ^ (bits >> 32)).unbind(1)
    hashes = (births * 0x2545F4914F6CDD1D + deaths) * 0x5851F42D4C957F2D
    room = 2**62 // max(count, 1)
    return places * room + (hashes >> 8) % room


def _squared_distances(x: Batch, y: Batch, limits: Range, partial_info: bool, pool: bool) -> Tensor:
    """‖x_i − y_i‖², or with `pool` ‖mean x − mean y‖².

    K(x, x) − 2 K(x, y) + K(y, y) would lose a small distance to rounding. So the bars go into one
    signed diagram z, in which equal bars cancel exactly before any area is taken.
    """
    check_partial_info(x, y, partial_info)
    degrees, wide = max(x.degrees, y.degrees), _ops.widest(x.bars.device)
    x, y = x.with_degrees(degrees).cast(wide), y.with_degrees(degrees).cast(wide)
    bars, places = torch.cat([x.bars, y.bars]), torch.cat([x.places(), y.places()])
    plus, minus, rows = x.weights_or_ones(), y.weights_or_ones(), math.prod(x.shape)
    if pool:
        plus, minus, rows, places = plus / rows, minus / math.prod(y.shape), 1, places % x.slots

    ends = bars.detach().clamp(*limits)
    # Only in eager code on the CPU does dropping padding cost no wait and no recompiling.
    if _ops.is_bare(ends) and ends.is_cpu:
        real = (ends[:, 0] < ends[:, 1]).nonzero()[:, 0]
        ends, places = ends.index_select(0, real), places.index_select(0, real)
    else:
        real = torch.arange(ends.shape[0], device=ends.device)
    order = _neighbouring_keys(ends, limits, places, rows * x.slots).argsort(stable=True)
    ends, places, order = (values.index_select(0, order) for values in (ends, places, real))
    bars, weights = bars.index_select(0, order), torch.cat([plus, -minus]).index_select(0, order)
    offsets = torch.searchsorted(places, torch.arange(rows * x.slots + 1, device=places.device))

    changes = (ends[1:, 0] != ends[:-1, 0]) | (ends[1:, 1] != ends[:-1, 1]) | (places.diff() != 0)
    differs = torch.cat([changes.new_ones(1), changes])[: order.shape[0]]
    group, of_x, fixed = differs.cumsum(0) - 1, order < x.bars.shape[0], weights.detach()
    gains, losses = (torch.zeros_like(fixed).index_add(0, group, fixed * s) for s in (of_x, ~of_x))
    net = (gains + losses).index_select(0, group) * differs

    layout = (offsets, x.channels, degrees, (rows,), wide)
    z, cancelled = Batch(bars, weights, *layout), Batch(ends, net, *layout)
    half = inner(z, cancelled, limits, partial_info, PAIRED)
    # The second side holds no gradient, and by symmetry would hold as much as the first.
    return half.detach().clamp(min=0) + 2 * (half - half.detach())


def check_reduction(reduction: str) -> str:
    """Return the name of a reduction, if it is one of torch's."""
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f'reduction must be "mean", "sum" or "none", but got {reduction!r}.')
    return reduction


def hilbert_loss(
    x: Intervals,
    y: Intervals,
    *,
    range_intervals: Range = DEFAULT_RANGE,
    partial_info: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """The squared distances ‖x_i − y_i‖². See `persunravel.nn.HilbertLoss`."""
    check_reduction(reduction)
    limits = check_range(range_intervals)
    first, second, dtype = match(pack(x, *limits), pack(y, *limits))
    shape = tuple(broadcast("The two sides", [first.shape, second.shape]))
    losses = _squared_distances(
        first.expand(shape), second.expand(shape), limits, partial_info, False
    )
    if reduction == "none":
        return losses.reshape(shape).to(dtype)
    return (losses.mean() if reduction == "mean" else losses.sum()).to(dtype)


def mmd_loss(
    x: Intervals,
    y: Intervals,
    *,
    range_intervals: Range = DEFAULT_RANGE,
    partial_info: bool = False,
) -> Tensor:
    """The biased squared MMD, ‖mean x − mean y‖². See `persunravel.nn.MMDLoss`."""
    limits = check_range(range_intervals)
    first, second, dtype = match(pack(x, *limits), pack(y, *limits))
    if 0 in first.shape or 0 in second.shape:
        raise ValueError("The MMD compares two means, so each side needs at least one sample.")
    return _squared_distances(first, second, limits, partial_info, True)[0].to(dtype)
