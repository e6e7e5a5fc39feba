"""Cuts the work of `pairs` into blocks that fit the cache, and shares them among the threads."""

import itertools
from collections.abc import Callable

import numpy as np

from persunravel._ops.cpu import pair_gradients, pairs
from persunravel._ops.cpu.arrays import Doubles, Floats, Intervals, Rows
from persunravel._ops.cpu.job import Job
from persunravel._ops.links import ALL, PAIRED, SYMMETRIC
from persunravel._runtime.progress import ticker
from persunravel._runtime.threads import cut, run, shares

#: The most rows of y in a block.
ROWS = 128

#: The most intervals on a side of a block that is laid out whole, and on one that is laid out in strips.
INTERVALS = 2**14
IN_STRIPS = 2**17

#: Up to this many nanoseconds of work are not worth cutting into blocks for the cache's sake.
BRIEF = 1e6


def _call(kernel: Callable[..., bool], job: Job, rows: Rows, columns: Rows, *rest: object) -> None:
    """Run a kernel on a block, again in float64 if it asks for that."""
    if not kernel(job.x, job.y, job.linking, rows, columns, *rest):
        x = _widened(job.x, job.linking.x_slots, rows)
        y = _widened(job.y, job.linking.y_slots, columns)
        kernel(x, y, job.linking, rows, columns, *rest)


def _widened(x: Intervals, slots: int, rows: Rows) -> Intervals:
    """A set in which the given rows, and only they, have been copied to float64."""
    first_row, last_row = rows
    first = x.offsets[first_row * slots]
    last = x.offsets[last_row * slots]
    own = slice(first_row * slots, last_row * slots + 1)
    offsets = np.empty_like(x.offsets)
    offsets[own] = x.offsets[own] - first
    spans = x.spans[first:last].astype(np.float64)
    return Intervals(spans, x.weights[first:last].astype(np.float64), offsets)


def _rows_that_fit(x: Intervals, rows: int, most: int, intervals: int = INTERVALS) -> int:
    """How many of the `rows` rows of x a block can hold."""
    return max(1, min(most, intervals * rows // max(1, len(x.spans))))


def _from_row(gradient: Doubles, job: Job, rows: Rows) -> Doubles:
    """The gradient of x from the first of `rows` on."""
    first_row, _ = rows
    return gradient[job.x.offsets[first_row * job.linking.x_slots] :]


def gram(job: Job, cost: float, layout: int, out: Floats) -> None:
    """Fill the matrix `out`, which takes about `cost` nanoseconds."""
    # The side with more intervals fills the lanes better.
    flip = len(job.y.spans) > len(job.x.spans)
    if flip:
        job = job.flipped()
    parts = shares(cost)
    if parts == 1 and cost < BRIEF and job.y_rows <= ROWS:
        _call(pairs.block, job, (0, job.x_rows), (0, job.y_rows), layout, flip, out)
        return

    width = _rows_that_fit(job.y, job.y_rows, ROWS)
    if layout == SYMMETRIC:
        runs = cut(job.x_rows, (parts + 2) // 3, width)
        blocks = list(itertools.combinations_with_replacement(runs, 2))
    else:
        columns = cut(job.y_rows, -(-parts // job.x_rows), width)
        height = _rows_that_fit(job.x, job.x_rows, 4 * ROWS**2 // min(job.y_rows, width), IN_STRIPS)
        rows = cut(job.x_rows, -(-parts // len(columns)), height)
        blocks = list(itertools.product(rows, columns))
    tick = ticker(len(blocks))

    def work(block: tuple[Rows, Rows]) -> None:
        _call(pairs.block, job, *block, layout, flip, out)
        tick()

    run(work, blocks, most_threads=parts)


def gram_gradient(job: Job, cost: float, grad: Floats, gradient: Doubles) -> None:
    """Add the gradient of the intervals of x."""
    parts = shares(cost)
    if parts == 1 and cost < BRIEF:
        everything = (0, job.x_rows), (0, job.y_rows)
        _call(pair_gradients.block_gradient, job, *everything, ALL, grad, gradient)
        return

    height = _rows_that_fit(job.x, job.x_rows, 8 * ROWS)
    width = _rows_that_fit(job.y, job.y_rows, 8 * ROWS)
    enough_to_fill_lanes = -(-len(gradient) // (ROWS * job.linking.x_slots))
    row_runs = cut(job.x_rows, min(parts, enough_to_fill_lanes), height)
    # Where x has too few rows for the threads, each group of columns adds to a gradient of its own.
    groups = cut(job.y_rows, -(-parts // len(row_runs)))
    partial = [gradient, *(np.zeros_like(gradient) for _ in groups[1:])]

    def work(task: tuple[Rows, int]) -> None:
        rows, group = task
        first, last = groups[group]
        out = _from_row(partial[group], job, rows)

        def add_block(columns: Rows) -> None:
            _call(pair_gradients.block_gradient, job, rows, columns, ALL, grad, out)

        blocks = [(first + left, first + right) for left, right in cut(last - first, 1, width)]
        run(add_block, blocks, most_threads=1)

    run(work, list(itertools.product(row_runs, range(len(groups)))), most_threads=parts)
    for other in partial[1:]:
        gradient += other


def paired(job: Job, runs: list[Rows], out: Floats) -> None:
    """Fill some runs of the vector `out`."""
    column = out.reshape(-1, 1)
    run(lambda rows: _call(pairs.block, job, rows, rows, PAIRED, False, column), runs)


def paired_gradient(job: Job, runs: list[Rows], grad: Floats, gradient: Doubles) -> None:
    """Add the gradient of the intervals of x in some runs of rows."""
    column = grad.reshape(-1, 1)

    def work(rows: Rows) -> None:
        out = _from_row(gradient, job, rows)
        _call(pair_gradients.block_gradient, job, rows, rows, PAIRED, column, out)

    run(work, runs)
