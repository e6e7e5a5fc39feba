"""The extents of rows of intervals, and affine maps of their ends, each in one pass.

torch would take a dozen passes for either, and pay for the fresh memory of each.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from persunravel._ops.cpu.arrays import Floats, Intervals, as_array, as_intervals
from persunravel._runtime.floats import FAR
from persunravel._runtime.jit import compiled, unsigned
from persunravel._runtime.sets import IntervalSet


@compiled
def _extents(x: Intervals, slots: int, least: Floats, greatest: Floats) -> None:
    far = x.spans.dtype.type(FAR)
    for row in range(len(least)):
        low = least[row]
        high = greatest[row]
        for i in range(unsigned(x.offsets[row * slots]), unsigned(x.offsets[(row + 1) * slots])):
            start = x.spans[i, 0]
            stop = x.spans[i, 1]
            if start < stop:
                # An infinite end gives way to the other end.
                lesser = start if start > -far else stop
                greater = stop if stop < far else start
                if abs(lesser) < far:
                    low = lesser if lesser < low else low
                    high = greater if greater > high else high
        least[row] = low
        greatest[row] = high


def extents(x: IntervalSet, slots: int) -> tuple[Tensor, Tensor]:
    intervals = as_intervals(x)
    least = np.full(intervals.rows(slots), np.inf, intervals.spans.dtype)
    greatest = -least
    _extents(intervals, slots, least, greatest)
    return torch.from_numpy(least), torch.from_numpy(greatest)


@compiled
def _stretch(
    x: Intervals,
    values: Floats,
    windows: Floats,
    target: Floats,
    out: Floats,
    is_left: NDArray[np.bool_],
) -> None:
    """The inner loop has no branches, so that it runs in vectors."""
    ends = x.spans.reshape(-1)
    far = x.spans.dtype.type(FAR)
    origin = target[0]
    width = target[1]
    two = unsigned(2)
    for slot in range(len(x.offsets) - 1):
        least = windows[slot % len(windows), 0]
        size = windows[slot % len(windows), 1]
        for i in range(unsigned(x.offsets[slot]), unsigned(x.offsets[slot + 1])):
            first = two * i
            second = first + unsigned(1)
            start = ends[first]
            stop = ends[second]
            lower = (values[first] - least) / size
            upper = (values[second] - least) / size
            start_is_finite = abs(start) < far
            stop_is_finite = abs(stop) < far
            new_start = origin + width * lower if start_is_finite else start
            new_stop = origin + width * upper if stop_is_finite else stop
            out[first] = new_start
            out[second] = new_stop
            is_left[i] = (
                (start_is_finite & ((lower < 0) | (lower > 1)))
                | (stop_is_finite & ((upper < 0) | (upper > 1)))
                | ((new_stop <= new_start) & (start < stop))
            )


def stretch(
    x: IntervalSet, values: Tensor, windows: Tensor, origin: float, width: float
) -> tuple[Tensor, Tensor]:
    intervals = as_intervals(x)
    out = np.empty_like(intervals.spans)
    is_left = np.empty(len(out), np.bool_)
    target = np.array([origin, width], out.dtype)
    flat = as_array(values).reshape(-1)
    _stretch(intervals, flat, as_array(windows), target, out.reshape(-1), is_left)
    return torch.from_numpy(out), torch.from_numpy(np.flatnonzero(is_left))
