"""The unravelled diagram: the bars of all degrees as points of one strip."""

from collections.abc import Sequence
from typing import overload

import torch
from torch import Tensor

from persunravel._runtime.checks import check_range
from persunravel.diagrams import Diagrams
from persunravel.diagrams.padding import join_degrees
from persunravel.functional._batch import DEFAULT_RANGE, Intervals, Range, cut_to_range, pack


@overload
def unravel(
    x: Diagrams, *, range_intervals: Range = ..., neg_x: bool = ..., neg_y: bool = ...
) -> Tensor: ...
@overload
def unravel(
    x: Sequence[Tensor], *, range_intervals: Range = ..., neg_x: bool = ..., neg_y: bool = ...
) -> list[Tensor]: ...
def unravel(
    x: Intervals,
    *,
    range_intervals: Range = DEFAULT_RANGE,
    neg_x: bool = False,
    neg_y: bool = False,
) -> Tensor | list[Tensor]:
    """Each bar's point on the strip. See `persunravel.nn.Unravel`."""
    low, high = check_range(range_intervals)
    batch = pack(x, low, high)
    bars = cut_to_range(batch._operands().spans, low, high)
    if bars.requires_grad:  # Padding gets no gradient, and may lie anywhere.
        bars = torch.where(bars[:, :1] != bars[:, 1:], bars, bars.detach().clamp(low, high))
    births, deaths = bars.unbind(1)

    # Integer division is slow, so it is done for each slot, and not for each bar.
    degrees = torch.arange(batch.degrees, device=bars.device).repeat(
        len(batch) * batch.channel_count
    )
    slots = batch.slots()
    is_odd = (degrees % 2 == 1).index_select(0, slots)
    left_by = (((degrees + 1) // 2).to(bars.dtype) * (high - low)).index_select(0, slots)
    down_by = ((degrees // 2).to(bars.dtype) * (high - low)).index_select(0, slots)
    across = torch.where(is_odd, deaths, births) - left_by
    up = torch.where(is_odd, births, deaths) - down_by
    points = torch.stack([-across if neg_x else across, -up if neg_y else up], 1).to(batch.dtype)
    if isinstance(x, Diagrams):
        return points
    joined, counts = join_degrees(x)
    return list(points.view(joined.shape).split(counts, -2))
