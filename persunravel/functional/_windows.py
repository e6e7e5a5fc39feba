"""Fitting the windows of a linear `Rescale`: the values that each channel of some diagrams takes."""

import math

import numpy as np
from numpy.typing import NDArray

from persunravel import _ops
from persunravel.functional._batch import ANY_VALUES, Intervals, Range, pack

Floats = NDArray[np.float64]


def finite_windows(x: Intervals) -> list[Range]:
    """Each channel's least and greatest finite endpoint, over all samples and degrees.

    A channel with one value v gets v ± max(|v|, 1) / 2, and one with none gets (0, 1).
    """
    return [_window(lows, highs) for lows, highs in _extremes(x)]


def robust_windows(x: Intervals) -> list[Range]:
    """As `finite_windows`, but without the samples that stray far from the rest.

    The core of a channel is its window without the most extreme 2% of the samples at each end, or
    without three of them if that is more, but never more than a fifth. A sample strays if it lies
    outside the core by over a quarter of the core's width. Below 80 samples, which say less about
    what is usual, that distance grows to 20 / samples widths.
    """
    return [_window(*_without_strays(lows, highs)) for lows, highs in _extremes(x)]


def _extremes(x: Intervals) -> list[tuple[Floats, Floats]]:
    """For each channel, the least and the greatest finite endpoint of each sample that has one."""
    batch = pack(x, *ANY_VALUES)
    lows, highs = (
        ends.double().numpy().reshape(-1, batch.channel_count).T
        for ends in _ops.extents(batch.detach().to("cpu")._operands(), batch.degrees)
    )
    filled = lows <= highs
    return [(low[own], high[own]) for low, high, own in zip(lows, highs, filled, strict=True)]


def _without_strays(lows: Floats, highs: Floats) -> tuple[Floats, Floats]:
    samples = len(lows)
    trimmed = min(max(math.ceil(0.02 * samples), 3), samples // 5)
    if trimmed == 0:
        return lows, highs
    least = np.sort(lows)[trimmed]
    greatest = np.sort(highs)[-1 - trimmed]
    if least >= greatest:  # Only the few extreme samples differ at all, so they set the scale.
        return lows, highs
    reach = max(0.25, 20 / samples) * (greatest - least)
    return lows[lows >= least - reach], highs[highs <= greatest + reach]


def _window(lows: Floats, highs: Floats) -> Range:
    if len(lows) == 0:
        return 0.0, 1.0
    least = float(lows.min())
    greatest = float(highs.max())
    if least < greatest:
        return least, greatest
    half_width = max(abs(least), 1) / 2
    return least - half_width, least + half_width
