"""An optimal matching of bars that all share one endpoint, as those of a cloud's degree 0 do.

They lie on a line, where a convex cost never gains by crossing two moves. So the matching is an
alignment of the two sorted lists, which Hirschberg's halving finds in O(nm) time and linear memory.
Augmenting paths would take O(n³) here, since each new bar shifts all the others.
"""

import numpy as np

from persunravel._engines.arrays import Floats, Offsets
from persunravel._engines.matchings.points import Costs, Points, cost_of, unmatched
from persunravel._runtime.jit import inlined, signed, stop_requested, subroutine, unsigned
from persunravel._runtime.stopping import StopFlag


@subroutine
def align(x: Points, y: Points, costs: Costs, stop: StopFlag) -> tuple[Offsets, Offsets]:
    """The partners of the bars of x and of y, which are both sorted along the line."""
    x_partners = unmatched(len(x.rows))
    y_partners = unmatched(len(y.rows))
    exits = np.empty(len(y.rows))
    for j in range(len(exits)):
        exits[j] = cost_of(y.heights[j], costs)
    before = np.empty(len(exits) + 1)
    after = np.empty(len(exits) + 1)
    # A stack of the blocks that are left: a run of x, and the run of y that it is aligned with.
    blocks = np.empty((64, 4), np.int64)
    size = _put(blocks, signed(0), (signed(0), len(x.rows), signed(0), len(y.rows)))
    while size and not stop_requested(stop):
        size -= 1
        top = blocks[size, 0]
        bottom = blocks[size, 1]
        left = blocks[size, 2]
        right = blocks[size, 3]
        width = right - left
        if width == 0:
            continue
        middle = (top + bottom) // 2
        if bottom - top > 1:
            _last_row(x, y, exits, costs, range(top, middle, 1), left, width, before, stop)
            _last_row(
                x, y, exits, costs, range(bottom - 1, middle - 1, -1), right - 1, width, after, stop
            )
            cut = 0
            for k in range(width + 1):
                if before[k] + after[width - k] < before[cut] + after[width - cut]:
                    cut = k
            size = _put(blocks, size, (top, middle, left, left + cut))
            size = _put(blocks, size, (middle, bottom, left + cut, right))
            continue
        # One bar of x is left. It takes the bar of y with which it saves most, if any.
        least = cost_of(x.heights[top], costs)
        for j in range(left, right):
            net = cost_of(_gap(x, top, y, j), costs) - exits[j]
            if net < least:
                least = net
                x_partners[top] = j
        if x_partners[top] >= 0:
            y_partners[x_partners[top]] = top
    return x_partners, y_partners


@subroutine
def _last_row(
    x: Points,
    y: Points,
    exits: Floats,
    costs: Costs,
    rows: range,
    first: int,
    width: int,
    totals: Floats,
    stop: StopFlag,
) -> None:
    """Write what `rows` cost with the first 0 to `width` columns from `first` on, in their direction."""
    totals[0] = 0.0
    for k in range(width):
        totals[k + 1] = totals[k] + exits[unsigned(first + k * rows.step)]
    for i in rows:
        if stop_requested(stop):
            return
        own_exit = cost_of(x.heights[i], costs)
        corner = totals[0]
        total = totals[0] = corner + own_exit
        for k in range(width):
            j = unsigned(first + k * rows.step)
            above = totals[k + 1]
            settled = min(above + own_exit, corner + cost_of(_gap(x, i, y, j), costs))
            total = totals[k + 1] = min(settled, total + exits[j])
            corner = above


@inlined
def _gap(x: Points, i: int, y: Points, j: int) -> float:
    """The distance in any norm, since one of the two differences is 0."""
    return float(abs((x.births[i] - y.births[j]) + (x.deaths[i] - y.deaths[j])))


@inlined
def _put(blocks: Offsets, size: int, block: tuple[int, int, int, int]) -> int:
    for k in range(4):
        blocks[size, k] = block[k]
    return size + 1
