"""An optimal matching for the bottleneck distance, by bisection on the longest move.

Call a bar long if the diagonal is farther than the limit. The limit can be met if the long bars of
x can all be matched within it, and those of y too: an augmenting path for the one side leaves every
bar of the other side matched (Mendelsohn and Dulmage, 1958). The paths come from depth-first
searches that share their marks (Pothen and Fan, 1990). Neighbours lie in a window of the bars sorted
by one endpoint, and a union-find skips those that are marked.

Either outcome moves its end of the interval to a distance that occurs, so the bisection is exact.
"""

from typing import NamedTuple

import numpy as np

from persunravel._engines.arrays import Floats, Indices, Offsets
from persunravel._engines.matchings.points import (
    NOBODY,
    Points,
    between,
    longest_move,
    unmatched,
)
from persunravel._engines.union_find import root
from persunravel._runtime.jit import inlined, signed, stop_requested, subroutine
from persunravel._runtime.stopping import StopFlag


class _Side(NamedTuple):
    """One diagram, with the endpoint that it is sorted by and its bars' partners."""

    points: Points
    keys: Floats
    partners: Offsets


class _Search(NamedTuple):
    """Room for covering one side, the rows, by the other, the columns.

    Attributes:
        unvisited: A forest in which each column's root is the next that no search has been through.
        available: The same for the next column that is free, or whose partner is short.
        path: The rows of the path in hand.
        cursors: For each of those, the column that it tries.
        reached: The rows that the search in hand has been through.
    """

    unvisited: Indices
    available: Indices
    path: Offsets
    cursors: Offsets
    reached: Offsets


@subroutine
def match_bottleneck(
    x: Points, y: Points, by_death: bool, ground: float, stop: StopFlag
) -> tuple[Offsets, Offsets]:
    """The partners of the bars of x and of y, which are both sorted by birth or by death."""
    first = _Side(x, x.deaths if by_death else x.births, unmatched(len(x.rows)))
    second = _Side(y, y.deaths if by_death else y.births, unmatched(len(y.rows)))
    room = max(len(x.rows), len(y.rows)) + 1
    search = _Search(
        np.empty(room, np.int32),
        np.empty(room, np.int32),
        unmatched(room),
        unmatched(room),
        unmatched(room),
    )
    x_best = unmatched(len(x.rows))
    y_best = unmatched(len(y.rows))
    low = 0.0
    high = longest_move(x, y, x_best, y_best, ground)
    while low < high and not stop_requested(stop):
        limit = (low + high) / 2
        if limit == high:  # They are neighbours among the floats.
            limit = low
        for i in range(len(x.rows)):
            j = first.partners[i]
            if j != NOBODY and between(x, i, y, j, ground) > limit:
                first.partners[i] = second.partners[j] = NOBODY
        needed = _cover(first, second, limit, high, ground, search, stop)
        if needed <= limit:
            needed = _cover(second, first, limit, high, ground, search, stop)
        if needed > limit:
            low = needed
            continue
        high = longest_move(x, y, first.partners, second.partners, ground)
        for i in range(len(x_best)):
            x_best[i] = first.partners[i]
        for j in range(len(y_best)):
            y_best[j] = second.partners[j]
    return x_best, y_best


@subroutine
def _cover(
    rows: _Side,
    columns: _Side,
    limit: float,
    high: float,
    ground: float,
    search: _Search,
    stop: StopFlag,
) -> float:
    """Match every long row and return `limit`, or return a greater limit that is needed, up to `high`."""
    count = len(columns.keys)
    search.available[count] = count
    for j in range(count):
        partner = columns.partners[j]
        search.available[j] = j + (partner != NOBODY and rows.points.heights[partner] > limit)
    pending = True
    while pending and not stop_requested(stop):
        for j in range(count + 1):
            search.unvisited[j] = j
        pending = False
        fresh = True
        for i in range(len(rows.keys)):
            if rows.partners[i] != NOBODY or rows.points.heights[i] <= limit:
                continue
            reached = _augment(rows, columns, i, limit, ground, search)
            if reached and fresh:  # No earlier search can have been in its way.
                return _next_limit(rows, columns, reached, high, ground, search)
            pending |= reached > 0
            fresh = False
    return limit


@inlined
def _augment(
    rows: _Side, columns: _Side, start: int, limit: float, ground: float, search: _Search
) -> int:
    """Match a row along a path and return 0, or return how many rows the failed search reached."""
    search.path[0] = search.reached[0] = start
    search.cursors[0] = NOBODY
    reached = 1
    depth = 0
    while depth >= 0:
        row = signed(search.path[depth])
        cursor = signed(search.cursors[depth]) + 1
        if cursor == 0:
            cursor = _window_start(columns.keys, rows.keys[row], limit)
            column = _neighbour(rows, row, columns, cursor, limit, ground, search.available)
            if column != NOBODY:
                search.cursors[depth] = column
                search.available[column] = column + 1
                if columns.partners[column] != NOBODY:
                    rows.partners[columns.partners[column]] = NOBODY
                for step in range(depth + 1):
                    rows.partners[search.path[step]] = search.cursors[step]
                    columns.partners[search.cursors[step]] = search.path[step]
                return 0
        column = _neighbour(rows, row, columns, cursor, limit, ground, search.unvisited)
        if column == NOBODY:
            depth -= 1
            continue
        search.cursors[depth] = column
        search.unvisited[column] = column + 1
        depth += 1
        search.path[depth] = search.reached[reached] = columns.partners[column]
        search.cursors[depth] = NOBODY
        reached += 1
    return reached


@subroutine
def _neighbour(
    rows: _Side, row: int, columns: _Side, first: int, limit: float, ground: float, skip: Indices
) -> int:
    """The next column from `first` on that is within the limit of a row, and is a root of `skip`."""
    column = root(skip, first)
    while column < len(columns.keys) and columns.keys[column] - rows.keys[row] <= limit:
        if between(rows.points, row, columns.points, column, ground) <= limit:
            return column
        column = root(skip, column + 1)
    return NOBODY


@inlined
def _next_limit(
    rows: _Side, columns: _Side, reached: int, high: float, ground: float, search: _Search
) -> float:
    """The reached rows outnumber their neighbours until one turns short or gains a neighbour."""
    needed = high
    for i in range(reached):
        row = signed(search.reached[i])
        needed = min(needed, rows.points.heights[row])
        column = root(search.unvisited, _window_start(columns.keys, rows.keys[row], needed))
        while column < len(columns.keys) and columns.keys[column] - rows.keys[row] < needed:
            needed = min(needed, between(rows.points, row, columns.points, column, ground))
            column = root(search.unvisited, column + 1)
    return needed


@inlined
def _window_start(keys: Floats, key: float, limit: float) -> int:
    """The first of the sorted keys that lies no more than the limit below `key`."""
    low = 0
    high = len(keys)
    while low < high:
        middle = (low + high) >> 1
        if key - keys[middle] > limit:
            low = middle + 1
        else:
            high = middle
    return low
