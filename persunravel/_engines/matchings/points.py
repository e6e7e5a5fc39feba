"""The finite bars of one diagram as points of the plane, and the ground metric between them."""

import math
from typing import NamedTuple

import numpy as np

from persunravel._engines.arrays import Floats, Offsets
from persunravel._runtime.jit import inlined, subroutine

#: The partner of a bar that goes to the diagonal, or has none yet.
NOBODY = -1


class Points(NamedTuple):
    """Bars, each with the row that it came from and its distance from the diagonal."""

    rows: Offsets
    births: Floats
    deaths: Floats
    heights: Floats


class Costs(NamedTuple):
    """A move of length d, in the norm `ground`, costs (d · per_unit)^p. It may be capped at `cap`."""

    p: float
    ground: float
    per_unit: float
    cap: float


@inlined
def power(length: float, costs: Costs) -> float:
    """The cost of a move."""
    scaled = length * costs.per_unit
    if costs.p == 1:
        return scaled
    return scaled * scaled if costs.p == 2 else math.pow(scaled, costs.p)


@inlined
def cost_of(length: float, costs: Costs) -> float:
    """The capped cost of a move."""
    return min(power(length, costs), costs.cap)


@inlined
def norm(first: float, second: float, ground: float) -> float:
    """The length of a vector in the norm 1, 2 or ∞."""
    if ground == 1:
        return abs(first) + abs(second)
    if ground == 2:  # The squares may underflow, but no norm is less than an entry.
        return max(math.sqrt(first * first + second * second), abs(first), abs(second))
    return max(abs(first), abs(second))


@inlined
def between(x: Points, i: int, y: Points, j: int, ground: float) -> float:
    """The distance between two bars."""
    return norm(x.births[i] - y.births[j], x.deaths[i] - y.deaths[j], ground)


@subroutine
def points_of(bars: Floats, rows: Offsets, ground: float) -> Points:
    """Some rows of (bars, 2) endpoints."""
    points = Points(rows, np.empty(len(rows)), np.empty(len(rows)), np.empty(len(rows)))
    for i in range(len(rows)):
        points.births[i] = bars[rows[i], 0]
        points.deaths[i] = bars[rows[i], 1]
        half = (points.deaths[i] - points.births[i]) / 2
        points.heights[i] = norm(half, half, ground)
    return points


@subroutine
def unmatched(count: int) -> Offsets:
    """Partners for bars that have none."""
    partners = np.empty(count, np.int64)
    for i in range(count):
        partners[i] = NOBODY
    return partners


@inlined
def longest_move(
    x: Points, y: Points, x_partners: Offsets, y_partners: Offsets, ground: float
) -> float:
    """The greatest distance by which a matching moves a bar."""
    longest = 0.0
    for i in range(len(x_partners)):
        j = x_partners[i]
        longest = max(longest, x.heights[i] if j == NOBODY else between(x, i, y, j, ground))
    for j in range(len(y_partners)):
        if y_partners[j] == NOBODY:
            longest = max(longest, y.heights[j])
    return longest
