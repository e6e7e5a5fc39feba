"""Overlaps of boxes, pair by pair: the fastest way for short rows.

The rows of x are cut into pieces of a few intervals, and each piece takes one lane of a vector, so
lanes are full whether x has one long row or many short ones. The intervals of y are broadcast
against them, ten instructions for a vector of pairs. Float32 input is computed in float32, in runs
short enough to keep its precision, unless `_tabulate` finds that this would lose digits.
"""

from typing import Any

import numpy as np

from persunravel._ops.cpu.arrays import Array, Set, read
from persunravel._ops.cpu.jit import compiled, inlined
from persunravel._ops.cpu.simd import (
    BYTES,
    fill,
    lanes_of,
    load,
    maximum,
    minimum,
    step,
    store,
    total,
    widen,
    zeros,
)
from persunravel._ops.links import ABOVE, BELOW, HIGH, PAIRED, START, STOP, SYMMETRIC

#: The most intervals in a piece, and the most terms that are summed before widening to float64.
DEPTH, RUN = 8, 32

# The rows of a table of values, after the five kinds of side. A wrapped height is the sum of two
# distances from the range's ends, and these rows keep such distances exact when they are small.
FROM_LOW, FROM_HIGH, ZERO, WEIGHT = 5, 6, 7, 8


@compiled
def _tabulate(x: Set, first: int, last: int, low: float, high: float) -> tuple[Array, bool]:
    """Every value that a box's side can take, and whether the type of x is precise enough."""
    spans, weights = x[0][first:last], x[1][first:last]
    values = np.empty((9, len(spans)), spans.dtype)
    values[BELOW], values[ABOVE], values[HIGH], values[ZERO] = -np.inf, np.inf, high, 0
    faults = 0
    for i in range(len(spans)):
        start, stop, weight = read(spans, weights, i, low, high)
        narrow_start, narrow_stop = spans.dtype.type(start), spans.dtype.type(stop)
        values[START, i], values[STOP, i] = narrow_start, narrow_stop
        values[FROM_LOW, i], values[FROM_HIGH, i] = start - low, stop - high
        values[WEIGHT, i] = weight if start < stop else 0
        rounding = abs(narrow_start - start) + abs(narrow_stop - stop)
        faults += (start < stop) & ((weight < 0) | (rounding > 2.0**-22 * (stop - start)))
    return values, faults == 0 or spans.itemsize == 8


@inlined
def _sides(box: Array, shifted: bool) -> tuple[int, int, int, int]:
    """The rows of values that hold a box."""
    if shifted:
        return box[0], box[1], FROM_HIGH if box[2] == STOP else ZERO, FROM_LOW
    return box[0], box[1], box[2], box[3]


@inlined
def _depth(starts: Array, slot: int, slots: int, rows: int, lanes: int, others: float) -> int:
    """The length of a piece that takes the fewest cycles against `others` intervals a row."""
    best, least = 1, np.inf
    for shift in range(4):
        pieces, longest = 0, 0
        for row in range(rows):
            size = starts[row * slots + slot + 1] - starts[row * slots + slot]
            pieces, longest = pieces + ((size + (1 << shift) - 1) >> shift), max(longest, size)
        cycles = -(-pieces // lanes) * (min(1 << shift, longest) * (5 * others + 10) + 50)
        if cycles < least:
            best, least = 1 << shift, cycles
    return best


@inlined
def _stream(
    values: Array, sides: Any, first: int, last: int, tile: Array, at: int, wraps: bool
) -> Any:
    """For one vector of boxes, the weighted overlap with the intervals first to last."""
    area = zeros(tile)
    lanes = lanes_of(area)
    left, right = load(tile, at, area), load(tile, at + lanes, area)
    bottom, top = load(tile, at + 2 * lanes, area), load(tile, at + 3 * lanes, area)
    floor = -np.inf if wraps else 0.0
    for k in range(np.uint64(first), np.uint64(last)):
        width = minimum(right, values[sides[1], k]) - maximum(left, values[sides[0], k])
        height = minimum(top, values[sides[3], k]) - maximum(bottom, values[sides[2], k])
        area = area + maximum(width, 0) * values[WEIGHT, k] * maximum(height, floor)
    return area * load(tile, at + 4 * lanes, area)


@inlined
def _stream_slopes(
    values: Array, sides: Any, first: int, last: int, tile: Array, at: int, lap: float
) -> Any:
    """The derivatives of `_stream` by the four sides, outwards, and by the weight."""
    area = by_left = by_right = by_bottom = by_top = zeros(tile)
    lanes = lanes_of(area)
    left, right = load(tile, at, area), load(tile, at + lanes, area)
    bottom, top = load(tile, at + 2 * lanes, area), load(tile, at + 3 * lanes, area)
    floor = -np.inf if lap else 0.0
    for k in range(np.uint64(first), np.uint64(last)):
        x0, x1 = fill(area, values[sides[0], k]), fill(area, values[sides[1], k])
        y0, y1 = fill(area, values[sides[2], k]), fill(area, values[sides[3], k])
        across = minimum(right, x1) - maximum(left, x0)
        up = minimum(top, y1) - maximum(bottom, y0) + lap
        width, height = maximum(across, 0) * values[WEIGHT, k], maximum(up, floor)
        area = area + width * height
        height, width = height * values[WEIGHT, k] * step(across, 0), width * step(up, floor)
        by_left, by_right = by_left + height * step(left, x0), by_right + height * step(x1, right)
        by_bottom, by_top = by_bottom + width * step(bottom, y0), by_top + width * step(y1, top)
    return by_left, by_right, by_bottom, by_top, area


@inlined
def _add_areas(
    y: Any, sides: Any, columns: Any, tile: Any, depth: int, wraps: bool, sums: Array
) -> None:
    """Add a tile's overlaps with some rows of y to sums[row of y, row of x]."""
    values, starts, slot, slots = y
    boxes, owners, _, scratch = tile
    lanes = lanes_of(zeros(boxes))
    for j in range(columns[0], columns[1]):
        last, wide = starts[j * slots + slot + 1], widen(zeros(boxes))
        for first in range(starts[j * slots + slot], last, RUN):
            area = zeros(boxes)
            for at in range(0, 5 * lanes * depth, 5 * lanes):
                area = area + _stream(
                    values, sides, first, min(first + RUN, last), boxes, at, wraps
                )
            wide = wide + widen(area)
        if owners[0] == owners[lanes - 1]:
            sums[j, owners[0]] += total(wide)
        else:
            store(scratch, 0, wide)
            for i in range(lanes):
                sums[j, np.uint64(owners[i])] += scratch[i]


@inlined
def _add_slopes(
    y: Any, sides: Any, columns: Any, tile: Any, depth: int, lap: float, box: Array, grad: Any
) -> None:
    """Add the slopes of a tile's intervals against some rows of y, weighted by `grad`."""
    values, starts, slot, slots = y
    boxes, owners, members, scratch = tile
    factors, pull, slopes = grad
    like = zeros(boxes)
    lanes = lanes_of(like)
    for at in range(5 * lanes * depth):
        scratch[at] = 0
    for j in range(columns[0], columns[1]):
        for i in range(lanes):
            pull[i] = factors[np.uint64(owners[i]), j]
        last = starts[j * slots + slot + 1]
        for first in range(starts[j * slots + slot], last, 4 * RUN):
            for at in range(0, 5 * lanes * depth, 5 * lanes):
                found = _stream_slopes(
                    values, sides, first, min(first + 4 * RUN, last), boxes, at, lap
                )
                for side in range(5):
                    place = at + side * lanes
                    store(
                        scratch,
                        place,
                        load(scratch, place, like) + widen(found[side]) * load(pull, 0, like),
                    )
    for level in range(depth):
        for i in range(lanes):
            member = members[level, i]
            if member >= 0:
                slopes[member, 2] += scratch[(5 * level + 4) * lanes + i]
                for side in range(4):
                    if box[side] <= STOP:
                        outwards = 1 if side % 2 else -1
                        slopes[member, box[side]] += (
                            outwards * scratch[(5 * level + side) * lanes + i]
                        )


@inlined
def _meet(
    x: Any, y: Any, link: Array, lap: float, triangle: bool, tile: Any, sums: Any, grad: Any
) -> None:
    """Pack the intervals of one link into tile after tile, and have each meet the rows of y."""
    (values, starts, slots), (y_values, y_starts, y_slots) = x, y
    boxes, owners, members, _ = tile
    rows, columns = (len(starts) - 1) // slots, (len(y_starts) - 1) // y_slots
    slot, wraps, lanes = link[0], link[10] != 0, lanes_of(zeros(boxes))
    sides = _sides(link[2:6], wraps and grad is None)
    y_sides = _sides(link[6:10], wraps and grad is None)
    others = (y_values, y_starts, link[1], y_slots)
    most = _depth(
        starts, slot, slots, rows, lanes, (y_starts[-1] - y_starts[0]) / (len(y_starts) - 1)
    )
    row, k = 0, starts[slot]
    while row < rows:
        depth, used = 0, 0
        while used < lanes and row < rows:
            count, last = 0, starts[row * slots + slot + 1]
            while count < most and k < last:
                if grad is not None or values[WEIGHT, k] != 0:
                    members[count, used], count = k, count + 1
                k += 1
            if count:
                for level in range(count, most):
                    members[level, used] = -1
                owners[used], used, depth = row, used + 1, max(depth, count)
            if k == last:
                row += 1
                k = starts[min(row, rows - 1) * slots + slot]
        if used == 0:
            break
        for i in range(used, lanes):
            owners[i] = owners[used - 1]
            for level in range(depth):
                members[level, i] = -1
        for level in range(depth):
            for i in range(lanes):
                member = members[level, i]
                source = np.uint64(member if member >= 0 else members[0, 0])
                for side in range(4):
                    boxes[level, side, i] = values[sides[side], source]
                boxes[level, 4, i] = values[WEIGHT, source] if member >= 0 else 0
        span = (owners[0] if triangle else 0, columns)
        if sums is not None:
            _add_areas(others, y_sides, span, tile, depth, wraps, sums)
        if grad is not None:
            _add_slopes(others, y_sides, span, tile, depth, lap if wraps else 0.0, link[2:6], grad)


@compiled
def _prepare(x: Set, slots: int, rows: tuple[int, int], low: float, high: float) -> Any:
    """Some rows as (values, starts, slots), and whether their type is precise enough."""
    starts = x[2][rows[0] * slots : rows[1] * slots + 1]
    values, precise = _tabulate(x, starts[0], starts[-1], low, high)
    return (values, starts - starts[0], slots), precise


@compiled
def _tile(spans: Array) -> Any:
    """Room for a tile: its boxes, each lane's row, each box's interval, and float64 sums."""
    lanes = BYTES // spans.itemsize
    boxes, members = np.empty((DEPTH, 5, lanes), spans.dtype), np.empty((DEPTH, lanes), np.int64)
    return boxes, np.empty(lanes, np.int64), members, np.empty(5 * DEPTH * lanes)


@compiled
def _only(x: Any, row: int, paired: bool) -> Any:
    values, starts, slots = x
    return values, starts[row * slots : (row + 1) * slots + 1] if paired else starts, slots


@compiled
def block(
    x: Set, y: Set, table: Any, rows: Any, columns: Any, layout: int, flip: bool, out: Array
) -> bool:
    """Write out[rows, columns], or with `flip` its mirror image. False: try again in float64.

    In the PAIRED layout `out` is one column. In the SYMMETRIC one both images are written.
    """
    links, slots, y_slots, low, high = table
    first, precise = _prepare(x, slots, rows, low, high)
    second, also = _prepare(y, y_slots, columns, low, high)
    if not (precise and also):
        return False
    tile, paired = _tile(x[0]), layout == PAIRED
    triangle = layout == SYMMETRIC and rows[0] == columns[0]
    sums = np.zeros((columns[1] - columns[0], 1 if paired else rows[1] - rows[0]))
    for row in range(len(sums) if paired else 1):
        for link in links:
            p, q = _only(first, row, paired), _only(second, row, paired)
            _meet(p, q, link, 0.0, triangle, tile, sums[row:], None)
    top = 0 if paired else rows[0]
    if flip or layout == SYMMETRIC or paired:
        for j in range(len(sums)):
            for i in range(j + 1 if triangle else sums.shape[1]):
                out[columns[0] + j, top + i] = sums[j, i]
    if not (flip or paired):
        for i in range(sums.shape[1]):
            for j in range(i if triangle else 0, len(sums)):
                out[top + i, columns[0] + j] = sums[j, i]
    return True


@compiled
def block_slopes(
    x: Set, y: Set, table: Any, rows: Any, columns: Any, paired: bool, grad: Array, slopes: Array
) -> bool:
    """Add grad[rows, columns]'s share to `slopes`, which starts at the first interval of `rows`."""
    links, slots, y_slots, low, high = table
    first, precise = _prepare(x, slots, rows, low, high)
    second, also = _prepare(y, y_slots, columns, low, high)
    if not (precise and also):
        return False
    tile, pull = _tile(x[0]), np.empty(BYTES // x[0].itemsize)
    for row in range(rows[1] - rows[0] if paired else 1):
        factors = grad[rows[0] + row :, 0 if paired else columns[0] :]
        for link in links:
            p, q = _only(first, row, paired), _only(second, row, paired)
            _meet(p, q, link, high - low, False, tile, None, (factors, pull, slopes))
    return True
