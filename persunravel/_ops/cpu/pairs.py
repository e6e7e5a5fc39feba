"""Overlaps of boxes, pair by pair: the fastest way for short rows.

A vector holds intervals of x, and those of y are broadcast against it, at seven to nine
instructions for a vector of pairs. Float32 is summed in runs short enough to keep its precision.
"""

import numpy as np

from persunravel._ops.cpu.arrays import Doubles, Floats, Intervals, Rows
from persunravel._ops.cpu.job import Linking, LinkRecord
from persunravel._ops.cpu.tiles import (
    ANY,
    FROM_HIGH,
    FROM_LOW,
    RUN,
    WEIGHT,
    WRAPS,
    X_OPEN_LEFT,
    Y_OPEN_LEFT,
    ZERO,
    Boxes,
    Layout,
    Tile,
    box_of,
    broadcast_box,
    cut_into_tiles,
    field,
    intersection,
    kind_of,
    lay_out,
    load_boxes,
)
from persunravel._ops.links import ALL, PAIRED, STOP, SYMMETRIC, Box
from persunravel._runtime.jit import compiled, inlined, signed, subroutine, unsigned
from persunravel._runtime.simd import (
    BYTES,
    HAS_AVX_512,
    Vector,
    fill,
    lanes_of,
    load,
    positive_part,
    step,
    store,
    total,
    where_equal,
    widen,
    zeros,
)

#: Up to this many rows of x in a vector are summed under masks, and more lane by lane.
MASKS = 8

#: The intervals of x that are laid out at a time. More would leave the cache, and malloc would map
#: their memory afresh for each call.
STRIP = 2048

#: Each lane's index, negated.
_DOWN = -np.arange(float(BYTES))


@inlined
def _unwrapped(box: Box) -> Box:
    """A box that wraps, with its second axis measured from the point where high meets low."""
    bottom = FROM_HIGH if box.bottom == STOP else ZERO
    return Box(box.left, box.right, bottom, FROM_LOW)


@inlined
def _overlap(
    boxes: Boxes, values: Floats, box: Box, first: int, last: int, kind: int, weighted: bool
) -> Vector:
    """A vector of boxes' weighted overlap with some intervals. The last arguments are constants."""
    area: Vector = zeros(values)
    # Times a 1 that the compiler cannot see, a difference runs on the multipliers, which on some
    # processors with AVX-512 stand idle while the adders take every minimum and maximum.
    one = fill(area, values[ZERO, 0] if HAS_AVX_512 else 0) + 1
    for k in range(unsigned(first), unsigned(last)):
        common = intersection(boxes, broadcast_box(values, box, k), kind)
        width = positive_part(common.right * one - common.left)
        height = common.top * one - common.bottom
        if kind != WRAPS:
            height = positive_part(height)
        if weighted:
            width = width * values[WEIGHT, k]
        area = area + width * height
    return area


@inlined
def _add_overlaps(
    boxes: Boxes,
    y: Layout,
    slot: int,
    box: Box,
    tile: Tile,
    kind: int,
    weighted: bool,
    areas: Doubles,
) -> None:
    """Add the boxes' overlaps with one slot of each row of y to that row's vector in `areas`."""
    for column in range(unsigned(tile.first_column), unsigned(tile.last_column)):
        at = signed(column) * lanes_of(boxes.left)
        wide = load(areas, at, boxes.left)
        first = y.starts[slot, column]
        last = y.starts[slot, column + unsigned(1)]
        while first < last:
            end = min(first + RUN, last)
            if weighted:  # Two calls, so that each loop is compiled for a constant.
                area = _overlap(boxes, y.values, box, first, end, kind, True)
            else:
                area = _overlap(boxes, y.values, box, first, end, kind, False)
            wide = wide + widen(area)
            first += RUN
        store(areas, at, wide)


@inlined
def _add_link(
    x: Layout, y: Layout, link: LinkRecord, tile: Tile, weighted: bool, areas: Doubles
) -> None:
    """Each call below has a constant kind, so that it is compiled for that kind alone."""
    kind = kind_of(link)
    x_box = box_of(link.x_box)
    y_box = box_of(link.y_box)
    if kind == WRAPS:
        x_box = _unwrapped(x_box)
        y_box = _unwrapped(y_box)
    boxes = load_boxes(x.values, x_box, tile.first)
    if kind == WRAPS:
        _add_overlaps(boxes, y, link.y_slot, y_box, tile, WRAPS, weighted, areas)
    elif kind == X_OPEN_LEFT:
        _add_overlaps(boxes, y, link.y_slot, y_box, tile, X_OPEN_LEFT, weighted, areas)
    elif kind == Y_OPEN_LEFT:
        _add_overlaps(boxes, y, link.y_slot, y_box, tile, Y_OPEN_LEFT, weighted, areas)
    else:
        _add_overlaps(boxes, y, link.y_slot, y_box, tile, ANY, True, areas)


@inlined
def _sum_lanes(x: Layout, tile: Tile, areas: Doubles, sums: Doubles) -> None:
    """Add each lane of `areas`, times its weight, to sums[its row, column], or to the only column."""
    weights = widen(field(x.values, WEIGHT, tile.first))
    first_row = x.rows[tile.first]
    last_row = x.rows[tile.first + tile.size - 1]
    columns = range(unsigned(tile.first_column), unsigned(tile.last_column))
    if last_row - first_row < MASKS:
        stride = unsigned(sums.shape[1] > 1)
        rows = load(x.rows, tile.first, weights)
        is_inside = step(load(_DOWN, 0, weights), 0.5 - tile.size)
        for row in range(first_row, last_row + 1):
            mask = where_equal(rows, row, weights * is_inside)
            for column in columns:
                area = load(areas, signed(column) * lanes_of(weights), weights)
                sums[unsigned(row), column * stride] += total(area * mask)
    else:
        for column in columns:
            for lane in range(unsigned(tile.size)):
                i = unsigned(tile.first) + lane
                sums[unsigned(x.rows[i]), column] += x.values[WEIGHT, i] * areas[column, lane]


@subroutine
def _meet(
    x: Layout, y: Layout, linking: Linking, layout: int, weighted: bool, sums: Doubles
) -> None:
    """Add the overlaps of the rows of x and of y to `sums`."""
    columns = y.starts.shape[1] - 1
    nothing = widen(zeros(x.values))
    areas = np.empty((columns, lanes_of(nothing)))
    for tile in cut_into_tiles(x, layout, columns):
        for column in range(tile.first_column, tile.last_column):
            store(areas, column * lanes_of(nothing), nothing)
        for link in linking.links:
            if link.x_slot == tile.slot:
                _add_link(x, y, link, tile, weighted, areas)
        _sum_lanes(x, tile, areas, sums)


@inlined
def _write(sums: Doubles, top: int, left: int, triangle: bool, out: Floats) -> None:
    """Copy `sums`, or its upper triangle, into `out` from the given corner on."""
    for i in range(sums.shape[0]):
        for j in range(i if triangle else 0, sums.shape[1]):
            out[unsigned(top + i), unsigned(left + j)] = sums[i, unsigned(j)]


@inlined
def _write_mirrored(sums: Doubles, top: int, left: int, triangle: bool, out: Floats) -> None:
    """As `_write`, into the transpose of `out`."""
    for j in range(sums.shape[1]):
        for i in range(j + 1 if triangle else sums.shape[0]):
            out[unsigned(left + j), unsigned(top + i)] = sums[i, j]


@compiled
def block(
    x: Intervals,
    y: Intervals,
    linking: Linking,
    rows: Rows,
    columns: Rows,
    layout: int,
    flip: bool,
    out: Floats,
) -> bool:
    """Write out[rows, columns], or with `flip` its mirror image. False: try again in float64.

    In the PAIRED layout `out` is one column. In the SYMMETRIC one both images are written.
    """
    y_layout, is_precise = lay_out(y, linking.y_slots, columns, linking.low, linking.high)
    if not is_precise:
        return False
    top, bottom = rows
    left, right = columns
    mirrored = flip or layout == SYMMETRIC
    if layout == SYMMETRIC and top != left:
        layout = ALL

    height = bottom - top
    # In the other layouts, a row's place in the block says which columns it meets.
    if layout == ALL:
        intervals = x.offsets[bottom * linking.x_slots] - x.offsets[top * linking.x_slots]
        height = max(1, STRIP * height // max(1, intervals))
    sums = np.zeros((bottom - top, 1 if layout == PAIRED else right - left))
    for first in range(top, bottom, height):
        strip = first, min(first + height, bottom)
        x_layout, is_precise = lay_out(x, linking.x_slots, strip, linking.low, linking.high)
        if not is_precise:
            return False
        _meet(x_layout, y_layout, linking, layout, len(y.weights) > 0, sums[first - top :])

    if not flip:
        _write(sums, top, 0 if layout == PAIRED else left, layout == SYMMETRIC, out)
    if mirrored:
        _write_mirrored(sums, top, left, layout == SYMMETRIC, out)
    return True
