"""The k nearest of some candidates, for the centres of 16 boxes at once.

Squared distances are rounded down to levels of 16 bits, of which one register holds all lanes. A
bisection finds the level that has k candidates up to it, at one comparison a candidate and step.
Where several share the level of the k-th, their squared distances decide, so the result is exact.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from persunravel._engines.arrays import Floats, Indices
from persunravel._engines.lanes import any_at_most, converted, least_lane, plus, where_at_most
from persunravel._engines.pairs import Array
from persunravel._engines.sorting import argsort
from persunravel._runtime import simd
from persunravel._runtime.jit import inlined, signed, subroutine, unsigned
from persunravel._runtime.simd import Vector

LANES = 16
_WIDTH = (0,) * LANES

#: The greatest int16. Levels lie below it, and so do the counts of one run of candidates.
TOP = 2**15 - 1


class Candidates(NamedTuple):
    """Room for the candidates of one box. `squares` and `levels` are flat arrays of vectors.

    Attributes:
        squares: The squared distances of each candidate from the centres.
        numbers: The candidates that are still in question.
        levels: The levels of those.
    """

    squares: Floats
    numbers: Indices
    levels: NDArray[np.int16]


@inlined
def vector_at(vectors: Array, index: int) -> Vector:
    """One of the vectors that a flat array holds."""
    vector: Vector = simd.load(vectors, index * LANES, _WIDTH)
    return vector


@inlined
def measure(cloud: Floats, rows: Indices, centres: Floats, candidates: Candidates) -> float:
    """Make `rows` the candidates, given a vector for each axis. Return the levels a unit square."""
    if cloud.shape[1] == 2:  # With a constant, the loop over the axes is written out.
        greatest = _write_squares(cloud, signed(2), rows, centres, candidates.squares)
    else:
        greatest = _write_squares(cloud, cloud.shape[1], rows, centres, candidates.squares)
    # With this floor, a level is far coarser than what underflow loses.
    scale = (TOP - 1) / max(greatest, 1e-200)
    for i in range(len(rows)):
        levels = converted(vector_at(candidates.squares, i) * scale, np.int16)
        simd.store(candidates.levels, i * LANES, levels)
        candidates.numbers[i] = i
    return scale


@inlined
def _write_squares(
    cloud: Floats, dimension: int, rows: Indices, centres: Floats, squares: Floats
) -> float:
    """Write a vector of squared distances for each row, and return the greatest of all."""
    zero = simd.fill(vector_at(centres, signed(0)), 0.0)
    greatest = zero
    for i in range(len(rows)):
        square = zero
        for axis in range(dimension):
            difference = vector_at(centres, axis) - cloud[unsigned(rows[i]), axis]
            square = square + difference * difference
        simd.store(squares, i * LANES, square)
        greatest = simd.maximum(greatest, square)
    return -float(least_lane(zero - greatest)[1])


@inlined
def cutoffs_for(candidates: Candidates, count: int, k: int) -> tuple[Vector, Vector]:
    """Each lane's greatest level with at most k of `count` candidates up to it, and their number."""
    cutoffs = simd.fill(vector_at(candidates.levels, signed(0)), -1)
    zero = simd.fill(cutoffs, 0)
    minus_one = simd.fill(cutoffs, -1)
    within = converted(zero, np.int32)
    wanted = simd.fill(within, k)
    step = (TOP + 1) // 2
    while step:
        trial = plus(cutoffs, simd.fill(cutoffs, step))
        # Counting down those beyond the trial adds the mask of a comparison as it is.
        found = simd.fill(within, count)
        for first in range(0, count, TOP):
            in_run = zero
            for i in range(first, min(first + TOP, count)):
                levels = vector_at(candidates.levels, i)
                in_run = plus(in_run, where_at_most(levels, trial, zero, minus_one))
            found = plus(found, converted(in_run, np.int32))
        cutoffs = where_at_most(found, wanted, trial, cutoffs)
        within = where_at_most(found, wanted, found, within)
        step >>= 1
    return cutoffs, within


@inlined
def sum_and_narrow(candidates: Candidates, count: int, cutoffs: Vector) -> tuple[Vector, int]:
    """Sum the squares up to the cutoffs. Keep and count those that some lane has up to a level more."""
    beyond = plus(cutoffs, simd.fill(cutoffs, 1))
    zero = simd.fill(vector_at(candidates.squares, signed(0)), 0.0)
    totals = zero
    kept = signed(0)
    for i in range(count):
        number = signed(candidates.numbers[i])
        levels = vector_at(candidates.levels, i)
        squares = vector_at(candidates.squares, number)
        totals = totals + where_at_most(levels, cutoffs, squares, zero)
        candidates.numbers[unsigned(kept)] = number
        simd.store(candidates.levels, kept * LANES, levels)
        kept += any_at_most(levels, beyond)
    return totals, kept


@inlined
def list_between(
    candidates: Candidates, count: int, lane: int, low: int, high: int, names: Indices, out: Indices
) -> int:
    """List the `names` of those whose level in a lane is from `low` to `high`, and count them.

    `out` needs room for one more.
    """
    listed = 0
    for i in range(count):
        out[unsigned(listed)] = names[i]
        level = candidates.levels[unsigned(i * LANES + lane)]
        # Without a sign, a level below `low` wraps round, so one comparison tests both ends.
        listed += unsigned(level - low) <= unsigned(high - low)
    return listed


@subroutine
def settle_ties(
    candidates: Candidates, count: int, lane: int, level: int, chosen: Indices
) -> float:
    """Fill `chosen` with the nearest of those that a lane has at one level, and sum their squares."""
    tied = np.empty(count + 1, np.int32)
    ties = list_between(candidates, count, lane, level, level, candidates.numbers, tied)
    squares = np.empty(ties)
    for i in range(len(squares)):
        squares[i] = candidates.squares[unsigned(tied[i] * LANES + lane)]
    order = argsort(squares)
    total = 0.0
    for rank in range(len(chosen)):
        chosen[rank] = tied[unsigned(order[rank])]
        total += squares[unsigned(order[rank])]
    return total
