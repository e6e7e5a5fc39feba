"""Matching the bars of many pairs of slots, in one call that holds no GIL."""

import numpy as np

from persunravel._engines.arrays import Floats, Offsets
from persunravel._engines.matchings.alignment import align
from persunravel._engines.matchings.assignment import assign
from persunravel._engines.matchings.bottleneck import match_bottleneck
from persunravel._engines.matchings.points import (
    NOBODY,
    Costs,
    Points,
    cost_of,
    longest_move,
    points_of,
    unmatched,
)
from persunravel._engines.rounds import in_rounds
from persunravel._engines.sorting import argsort
from persunravel._runtime.jit import compiled, inlined, signed, stop_requested, subroutine
from persunravel._runtime.stopping import StopFlag

#: A bar's kind has one bit for each infinite end. Only bars of one kind are matched.
_FINITE = 0
_KINDS = 4

#: Costs far below the dearest way to the diagonal are rounded off against it. If the dearest move
#: that was found is less than this share of that, the bars are matched again on its scale.
_FINEST = 1e-7

# The orders in which bars are taken.
_BY_BIRTH, _BY_DEATH, _ELDEST_FIRST, _IN_ROUNDS = range(4)


@compiled
def write_moves(
    x: Floats, y: Floats, slots: Offsets, p: float, ground: float, moves: Offsets, stop: StopFlag
) -> int:
    """Match pairs of slots, and return the number of moves. Bars of no length are left out.

    Args:
        x: (bars, 2) endpoints.
        y: Those of the other side.
        slots: (pairs, 5) each pair's number, its start and stop in x, and those in y.
        p: The exponent, or ∞ for the bottleneck distance.
        ground: The norm in the plane: 1, 2 or ∞.
        moves: (room, 3) gets a pair's number, a row of x and a row of y, one of which may be −1.
        stop: See `call_stoppable`.
    """
    count = signed(0)
    for i in range(len(slots)):
        if stop_requested(stop):
            break
        number = slots[i, 0]
        for kind in range(_KINDS):
            x_rows = _rows_of_kind(x, slots[i, 1], slots[i, 2], kind)
            y_rows = _rows_of_kind(y, slots[i, 3], slots[i, 4], kind)
            if len(x_rows) + len(y_rows) == 0:
                continue
            if kind != _FINITE:
                order = signed(_ELDEST_FIRST)
                x_rows = _ordered(x, x_rows, order)
                y_rows = _ordered(y, y_rows, order)
                for k in range(max(len(x_rows), len(y_rows))):
                    x_row = x_rows[k] if k < len(x_rows) else NOBODY
                    y_row = y_rows[k] if k < len(y_rows) else NOBODY
                    count = _append(moves, count, number, x_row, y_row)
                continue
            first, second, x_partners, y_partners = _match(x, y, x_rows, y_rows, p, ground, stop)
            count = _append_all(moves, count, number, first, second, x_partners, y_partners)
    return count


@subroutine
def _match(
    x: Floats, y: Floats, x_rows: Offsets, y_rows: Offsets, p: float, ground: float, stop: StopFlag
) -> tuple[Points, Points, Offsets, Offsets]:
    """Match finite bars. Return them in the order that was used, and their partners in that order."""
    births = _spread(x, y, x_rows, y_rows, signed(0))
    deaths = _spread(x, y, x_rows, y_rows, signed(1))
    on_a_line = min(births, deaths) == 0
    order = signed(_BY_DEATH if deaths >= births else _BY_BIRTH)
    if p < np.inf and not on_a_line:
        order = signed(_IN_ROUNDS)
    first = points_of(x, _ordered(x, x_rows, order), ground)
    second = points_of(y, _ordered(y, y_rows, order), ground)
    if p == np.inf:
        x_partners, y_partners = match_bottleneck(first, second, deaths >= births, ground, stop)
        return first, second, x_partners, y_partners

    x_partners = unmatched(len(x_rows))
    y_partners = unmatched(len(y_rows))
    unit = longest_move(first, second, x_partners, y_partners, ground)
    while unit > 1e-300 and len(x_rows) and len(y_rows):
        # The matching in hand costs less than the cap, so the cap changes no optimum.
        costs = Costs(p, ground, 1 / unit, len(x_rows) + len(y_rows) + 1.0)
        if on_a_line:
            x_partners, y_partners = align(first, second, costs, stop)
        else:
            x_partners, y_partners = assign(first, second, costs, stop)
        unit = longest_move(first, second, x_partners, y_partners, ground)
        if cost_of(unit, costs) > _FINEST or stop_requested(stop):
            break
    return first, second, x_partners, y_partners


@subroutine
def _rows_of_kind(bars: Floats, start: int, stop: int, kind: int) -> Offsets:
    rows = np.empty(stop - start + 1, np.int64)
    count = 0
    for row in range(start, stop):
        rows[count] = row
        own = 2 * (bars[row, 0] == -np.inf) + (bars[row, 1] == np.inf)
        count += (own == kind) & (bars[row, 0] < bars[row, 1])
    return rows[:count]


@subroutine
def _ordered(bars: Floats, rows: Offsets, order: int) -> Offsets:
    ends = np.empty((len(rows), 2))
    keys = np.empty(len(rows))
    for i in range(len(rows)):
        birth = ends[i, 0] = bars[rows[i], 0]
        death = ends[i, 1] = bars[rows[i], 1]
        if order == _ELDEST_FIRST:  # Of those born at −∞, the last to die.
            keys[i] = birth if birth > -np.inf else -death
        else:
            keys[i] = death if order == _BY_DEATH else birth
    ranks = in_rounds(ends) if order == _IN_ROUNDS and len(rows) else argsort(keys)
    ordered = np.empty(len(rows), np.int64)
    for i in range(len(rows)):
        ordered[i] = rows[ranks[i]]
    return ordered


@inlined
def _spread(x: Floats, y: Floats, x_rows: Offsets, y_rows: Offsets, end: int) -> float:
    """How much one endpoint varies over both sides."""
    typical = x[x_rows[len(x_rows) // 2], end] if len(x_rows) else 0.0
    total = 0.0
    for i in range(len(x_rows)):
        total += abs(x[x_rows[i], end] - typical)
    for j in range(len(y_rows)):
        total += abs(y[y_rows[j], end] - typical)
    return total


@inlined
def _append_all(
    moves: Offsets,
    count: int,
    number: int,
    x: Points,
    y: Points,
    x_partners: Offsets,
    y_partners: Offsets,
) -> int:
    for i in range(len(x.rows)):
        y_row = NOBODY if x_partners[i] == NOBODY else y.rows[x_partners[i]]
        count = _append(moves, count, number, x.rows[i], y_row)
    for j in range(len(y.rows)):
        if y_partners[j] == NOBODY:
            count = _append(moves, count, number, signed(NOBODY), y.rows[j])
    return count


@inlined
def _append(moves: Offsets, count: int, number: int, x_row: int, y_row: int) -> int:
    moves[count, 0] = number
    moves[count, 1] = x_row
    moves[count, 2] = y_row
    return count + 1
