"""Painting boxes in O(boxes + pixels): signed corners, then running sums along both axes.

A box has nine distinct pixel values. They are rounded to integers before their differences are
taken, so the running sums are exact: untouched pixels are 0, and none turns negative. Rows that no
box reaches are never written, and their pages stay as the system zeroed them.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from persunravel._ops.cpu.arrays import Array, Set, as_array, as_set, read
from persunravel._ops.cpu.boxes import Position, place, position, sides_of
from persunravel._ops.cpu.jit import compiled, inlined
from persunravel._ops.cpu.threads import cut, run, shares
from persunravel._ops.links import Table
from persunravel._ops.stamps import decode, image_shape

#: Nanoseconds on one core for a box and for a pixel.
BOX, PIXEL = 8.0, 0.3


@inlined
def _covers(first: Position, last: Position) -> tuple[float, float, float]:
    """Along one axis, the cover of the first pixel, of the inner ones and of the last."""
    if first[0] < last[0]:
        return 1 - first[1], 1.0, last[1]
    return last[1] - first[1], 0.0, 0.0


@inlined
def _levels(value: float, covers: tuple[float, float, float]) -> tuple[int, int, int]:
    return np.int64(value * covers[0]), np.int64(value * covers[1]), np.int64(value * covers[2])


@inlined
def _deposit(grid: Array, row: int, left: int, right: int, now: Any, before: Any) -> None:
    """Note, at its four columns, how a box's row differs from the one before."""
    if np.uint64(row) < np.uint64(len(grid)):
        first, inner, last = now[0] - before[0], now[1] - before[1], now[2] - before[2]
        beyond, y = grid.shape[1] - 2, np.uint64(row)
        left, right = min(left + row, beyond), min(right + row, beyond)
        grid[y, np.uint64(left)] += first
        grid[y, np.uint64(left + 1)] += inner - first
        grid[y, np.uint64(right)] += last - inner
        grid[y, np.uint64(right + 1)] -= last


@inlined
def _splat(
    x: Set, first: int, last: int, sides: Any, scale: float, frame: Any, top: int, grid: Array
) -> tuple[int, int, int]:
    """Deposit some boxes in a grid that starts at row `top`. Return their rows and least column."""
    low, high, cells, reach = frame
    highest, lowest, leftmost, none = 1 << 60, -1, 0, (0, 0, 0)
    for i in range(np.uint64(first), np.uint64(last)):
        a, b, weight = read(x[0], x[1], i, low, high)
        if a < b:
            start, stop = position(a, low, high, cells), position(b, low, high, cells)
            x0, x1 = place(sides[0], start, stop), place(sides[1], start, stop)
            y0, y1 = place(sides[2], start, stop), place(sides[3], start, stop)
            across, down, value = _covers(x0, x1), _covers(y0, y1), weight * scale
            upper, inner = _levels(value * down[0], across), _levels(value * down[1], across)
            lower = _levels(value * down[2], across)
            left, right = x0[0] + reach + top, x1[0] + reach + top
            _deposit(grid, y0[0] - top, left, right, upper, none)
            _deposit(grid, y0[0] - top + 1, left, right, inner, upper)
            _deposit(grid, y1[0] - top, left, right, lower, inner)
            _deposit(grid, y1[0] - top + 1, left, right, none, lower)
            highest, lowest = min(highest, y0[0]), max(lowest, y1[0] + 1)
            leftmost = min(leftmost, x0[0] + y0[0])
    return highest, lowest, leftmost


@inlined
def _integrate(differences: Array, sums: Array) -> None:
    """Add the running sum of a row of differences to the columns' sums, and clear it."""
    running = 0
    for j in range(len(sums)):
        running += differences[j]
        differences[j] = 0
        sums[j] += running
    differences[-1] = differences[-2] = 0


@inlined
def _write(sums: Array, unit: float, rim: float, pixels: Array) -> None:
    for j in range(len(sums)):
        pixels[j] = sums[j] * unit
    pixels[0] *= rim
    pixels[len(sums) - 1] *= rim


@inlined
def _mass(x: Set, slots: int, rows: Any, factors: Array) -> float:
    """A bound on every pixel of the weighted sum of some rows."""
    spans, weights, offsets = x
    mass = 0.0
    for row in range(rows[0], rows[1]):
        first, last = offsets[row * slots], offsets[(row + 1) * slots]
        own = 0.0
        for i in range(np.uint64(first), np.uint64(last)):
            own += (abs(weights[i]) if len(weights) else 1.0) * (spans[i, 0] < spans[i, 1])
        mass += own * abs(factors[row - rows[0]])
    return mass


@compiled
def _paint(
    x: Set, canvas: Any, low: float, high: float, rows: Any, mix: Array, budget: int, out: Array
) -> None:
    """Paint each of `rows` on its own image, or with factors `mix`, all on the first."""
    slots, _, height, cells, padding, rims, stamps, reach = canvas
    width = reach + cells + 1
    grid = np.zeros((max(1, min(height, budget // (8 * width + 16) - 1)), width + 2), np.int64)
    sums = np.zeros(height + width, np.int64)
    factors, group = (mix, len(mix)) if len(mix) else (np.ones(1), 1)
    for first in range(rows[0], rows[1], group):
        mass = _mass(x, slots, (first, first + group), factors)
        if not mass < np.inf:  # Only a gradient can be, and its NaN must show.
            out[first - rows[0]] = np.nan
            continue
        exponent = max(math.frexp(mass)[1] - 62, -1022)
        unit, scale, begin = math.ldexp(1.0, exponent), math.ldexp(1.0, -exponent), 0
        while begin < len(stamps):
            layer, end = stamps[begin, 1], begin
            while end < len(stamps) and stamps[end, 1] == layer:
                end += 1
            image = out[first - rows[0], layer]
            for top in range(0, height, len(grid)):
                highest, lowest, leftmost = height, -1, 0
                for stamp in stamps[begin:end]:
                    for row in range(first, first + group):
                        at, factor = row * slots + stamp[0], factors[row - first] * scale
                        if factor != 0:
                            frame, sides = (low, high, cells, reach), sides_of(stamp)
                            box = _splat(x, x[2][at], x[2][at + 1], sides, factor, frame, top, grid)
                            highest, lowest = min(highest, box[0]), max(lowest, box[1])
                            leftmost = min(leftmost, box[2])
                for y in range(max(highest, top), min(lowest + 1, top + len(grid))):
                    columns, skip = sums[height - y :][:width], reach + leftmost
                    _integrate(grid[y - top, skip:], columns[skip:])
                    _write(columns[reach:], unit, rims[layer], image[y, padding:])
            sums[:], begin = 0, end


def paint(
    spans: Tensor,
    weights: Tensor | None,
    offsets: Tensor,
    mix: Tensor | None,
    table: Table,
    low: float,
    high: float,
    budget: int,
) -> Tensor:
    x, canvas, shape = as_set(spans, weights, offsets), tuple(decode(table)), image_shape(table)
    rows = (len(x[2]) - 1) // table[0]
    boxes = BOX * len(x[0]) * len(decode(table).stamps) / table[0]
    if mix is None:
        out = np.zeros((rows, *shape), x[0].dtype)
        tasks = cut(rows, shares(boxes + PIXEL * out.size))
        budget //= max(1, min(len(tasks), torch.get_num_threads()))
        run(lambda r: _paint(x, canvas, low, high, r, np.empty(0), budget, out[r[0] :]), tasks)
        return torch.from_numpy(out)
    factors = np.ascontiguousarray(as_array(mix).T, np.float64)
    # With fewer outputs than threads, each group of rows is painted apart, and they are added.
    threads = min(shares(boxes * len(factors)), torch.get_num_threads())
    groups = cut(
        rows, threads // math.gcd(threads, len(factors)) if len(factors) < 4 * threads else 1
    )
    parts = np.zeros((max(1, len(groups)), len(factors), *shape), x[0].dtype)

    def work(task: tuple[int, int]) -> None:
        group, image = task
        own = factors[image, slice(*groups[group])]
        _paint(x, canvas, low, high, groups[group], own, budget // threads, parts[group, image:])

    run(work, list(np.ndindex(len(groups), len(factors))), threads > 1)
    return torch.from_numpy(parts.sum(0) if len(parts) > 1 else parts[0])
