"""Integrals of images over boxes in O(1) each: four interpolated corners of a summed-area table."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from persunravel._ops.cpu.arrays import Array, Set, as_array, as_set, finish_slopes, read
from persunravel._ops.cpu.boxes import Position, place, position, sides_of
from persunravel._ops.cpu.jit import compiled, inlined
from persunravel._ops.cpu.threads import cut, run, shares
from persunravel._ops.links import Table
from persunravel._ops.stamps import Canvas, decode

#: Nanoseconds on one core for a box and for a pixel.
BOX, PIXEL = 5.0, 0.7


@inlined
def _sum_areas(image: Array, canvas: Any, layer: int, areas: Array) -> None:
    """areas[y, reach + x + y]: a layer's sum above and to the left of the grid point (x, y)."""
    _, _, height, cells, padding, rims, _, reach = canvas
    for y in range(height - 1):
        pixels, above, below = (
            image[layer, y, padding:],
            areas[y, reach + 1 :],
            areas[y + 1, reach + 2 :],
        )
        running = np.float64(pixels[0]) * rims[layer]
        for j in range(cells):
            below[j] = above[j] + running
            running += pixels[j + 1]
        running -= pixels[cells] * (1 - rims[layer])
        for j in range(cells, len(below)):
            below[j] = above[j] + running


@inlined
def _corner(areas: Array, reach: int, x: Position, y: Position) -> tuple[float, float, float]:
    """The table's value at a point, and its derivatives by x and y."""
    row, j = np.uint64(y[0]), reach + x[0] + y[0]
    near, after = areas[row, np.uint64(j)], np.uint64(y[0] + 1)
    upper = areas[row, np.uint64(j + 1)] - near
    under = areas[after, np.uint64(j + 1)]
    twist = areas[after, np.uint64(j + 2)] - under - upper
    down = under - near + x[1] * twist
    return near + x[1] * upper + y[1] * down, upper + y[1] * twist, down


@inlined
def _look_up(
    x: Set, at: int, stamp: Array, frame: Any, areas: Array, factor: float, slopes: Any
) -> float:
    """The weighted integral over the boxes in one slot. Adds their `slopes`, if there are any."""
    (low, high, cells, reach), sides, integral = frame, sides_of(stamp), 0.0
    for i in range(np.uint64(x[2][at]), np.uint64(x[2][at + 1])):
        a, b, weight = read(x[0], x[1], i, low, high)
        if a < b:
            start, stop = position(a, low, high, cells), position(b, low, high, cells)
            x0, x1 = place(sides[0], start, stop), place(sides[1], start, stop)
            y0, y1 = place(sides[2], start, stop), place(sides[3], start, stop)
            p, q = _corner(areas, reach, x0, y0), _corner(areas, reach, x1, y0)
            r, s = _corner(areas, reach, x0, y1), _corner(areas, reach, x1, y1)
            value = (s[0] - r[0]) - (q[0] - p[0])
            integral += weight * value
            if slopes is not None:
                rates = (p[1] - r[1], s[1] - q[1], p[2] - q[2], s[2] - r[2])
                for side in range(4):
                    slopes[i, np.uint64(sides[side][0])] += factor * sides[side][1] * rates[side]
                slopes[i, 2] += factor * value
    return integral


@compiled
def _tables(images: Array, canvas: Any, areas: Array) -> None:
    for i in range(len(images)):
        for layer in range(images.shape[1]):
            _sum_areas(images[i], canvas, layer, areas[i, layer])


@compiled
def _shared(
    x: Set, canvas: Any, low: float, high: float, rows: Any, areas: Array, mix: Array, slopes: Any
) -> None:
    """Add each row's integrals to `mix`; or with `slopes`, add those of their sum weighted by it."""
    slots, _, _, cells, _, _, stamps, reach = canvas
    for image in range(len(areas)):
        for stamp in stamps:
            for row in range(rows[0], rows[1]):
                at, table, frame = (
                    row * slots + stamp[0],
                    areas[image, stamp[1]],
                    (low, high, cells, reach),
                )
                integral = _look_up(x, at, stamp, frame, table, mix[row, image], slopes)
                if slopes is None:
                    mix[row, image] += integral


@compiled
def _own(
    x: Set,
    canvas: Any,
    low: float,
    high: float,
    rows: Any,
    images: Array,
    areas: Array,
    slopes: Array,
) -> None:
    """Add the slopes of each row on its own image, one layer's table at a time."""
    slots, _, _, cells, _, _, stamps, reach = canvas
    for row in range(rows[0], rows[1]):
        summed = -1
        for stamp in stamps:
            at = row * slots + stamp[0]
            if x[2][at] < x[2][at + 1]:
                if stamp[1] != summed:
                    summed = stamp[1]
                    _sum_areas(images[row], canvas, summed, areas)
                _look_up(x, at, stamp, (low, high, cells, reach), areas, 1.0, slopes)


def _room(canvas: Canvas, *leading: int) -> Array:
    return np.zeros((*leading, canvas.height, canvas.cells + 2 * canvas.reach + 3))


def _with_shared(
    x: Set, images: Array, canvas: Canvas, limits: Any, mix: Array, slopes: Array | None
) -> None:
    areas, plain = _room(canvas, len(images), canvas.layers), tuple(canvas)
    parts = cut(len(images), shares(PIXEL * areas.size))
    run(lambda part: _tables(images[slice(*part)], plain, areas[slice(*part)]), parts)
    cost = BOX * len(x[0]) * len(images) * len(canvas.stamps) / canvas.slots
    run(
        lambda rows: _shared(x, plain, *limits, rows, areas, mix, slopes),
        cut(len(mix), shares(cost)),
    )


def measure(
    spans: Tensor,
    weights: Tensor | None,
    offsets: Tensor,
    images: Tensor,
    table: Table,
    low: float,
    high: float,
) -> Tensor:
    x = as_set(spans, weights, offsets)
    out = np.zeros(((len(x[2]) - 1) // table[0], len(images)))
    _with_shared(x, as_array(images), decode(table), (low, high), out, None)
    return torch.from_numpy(out.astype(x[0].dtype, copy=False))


def paint_slopes(
    spans: Tensor,
    weights: Tensor | None,
    offsets: Tensor,
    mix: Tensor | None,
    images: Tensor,
    table: Table,
    low: float,
    high: float,
) -> Tensor:
    x, canvas = as_set(spans, weights, offsets), decode(table)
    slopes = np.zeros((len(x[0]), 3))
    if mix is None:
        pixels, plain = as_array(images), tuple(canvas)
        tasks = cut(len(pixels), shares(PIXEL * pixels.size + BOX * len(slopes)))
        run(lambda rows: _own(x, plain, low, high, rows, pixels, _room(canvas), slopes), tasks)
    else:
        factors = as_array(mix).astype(np.float64)
        _with_shared(x, as_array(images), canvas, (low, high), factors, slopes)
    return torch.from_numpy(finish_slopes(x, slopes, low, high, canvas.cells / (high - low)))
