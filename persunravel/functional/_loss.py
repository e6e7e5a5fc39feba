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
    order = ends[:, 1].argsort(stable=True)
    for key in (ends[:, 0], places):
        order = order[key[order].argsort(stable=True)]
    ends, places, weights = ends[order], places[order], torch.cat([plus, -minus])[order]
    offsets = torch.searchsorted(places, torch.arange(rows * x.slots + 1, device=places.device))

    differs = (ends != ends.roll(1, 0)).any(1) | (places != places.roll(1))
    index = torch.arange(order.shape[0], device=order.device)
    first = (index * differs).cummax(0).values
    of_x, fixed = order < x.bars.shape[0], weights.detach()
    net = sum(torch.zeros_like(fixed).index_add(0, first, fixed * side) for side in (of_x, ~of_x))

    layout = (offsets, x.channels, degrees, (rows,), wide)
    z, cancelled = Batch(bars[order], weights, *layout), Batch(ends, torch.as_tensor(net), *layout)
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
