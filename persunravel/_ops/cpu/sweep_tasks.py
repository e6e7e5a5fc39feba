"""Cuts the work of `sweep` into blocks of queries and tiles of points, for the threads.

The points come from the job's x, one row a lane, and the queries from its y.
"""

import functools
import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from persunravel._ops import links
from persunravel._ops.cpu import sweep
from persunravel._ops.cpu.arrays import Doubles, Floats, Integers, Lanes, Rows
from persunravel._ops.cpu.job import Job
from persunravel._ops.cpu.sorting import Queries, Selection, gather, sort_queries
from persunravel._ops.links import SYMMETRIC, Table
from persunravel._runtime.progress import ticker
from persunravel._runtime.threads import cut, run, thread_count

#: The most rows in a block of queries for the wide lanes, whose sums then stay in the second cache.
ROWS = 1024

#: Takes some rows of x, some rows of y, and the overlaps between them.
Writer = Callable[[Rows, Rows, Doubles], None]


class Partners(NamedTuple):
    """The slots of x that are linked to one slot of y, and the steps of those links."""

    slots: Integers
    steps: Doubles


@functools.lru_cache(256)
def _partners(table: Table, y_slot: int) -> Partners:
    own = [link for link in links.decode(table).links if link.y_slot == y_slot]
    slots = np.array([link.x_slot for link in own], np.int64)
    return Partners(slots, np.array([links.steps(link) for link in own]))


def _length(rows: Rows) -> int:
    first, last = rows
    return last - first


def _tiles(count: int, lanes: Lanes) -> list[Rows]:
    return [(first, min(first + len(lanes), count)) for first in range(0, count, len(lanes))]


def _blocks(job: Job, lanes: Lanes) -> list[Rows]:
    """Small blocks need fewer digits, but each block walks through all the points again."""
    points_in_a_tile = len(job.x.spans) * min(1, len(lanes) / job.x_rows)
    queries = 32 * max(1024, points_in_a_tile)
    rows = int(queries * job.y_rows / max(1, len(job.y.spans)))
    most_rows = ROWS * len(sweep.WIDE) // len(lanes)
    return cut(job.y_rows, 1, max(1, min(rows, most_rows)))


def _queries(job: Job, columns: Rows, slot: int, lanes: Lanes, weighted: bool) -> Queries:
    linking = job.linking
    chosen = np.array([slot])
    selection = Selection(job.y, linking.y_slots, columns, chosen, linking.low, linking.high)
    return sort_queries(selection, sweep.DIGITS[lanes], weighted)


def _sweep(
    job: Job,
    queries: Queries,
    slot: int,
    rows: Rows,
    sums: sweep.Sums,
    gradient: Doubles | None = None,
) -> None:
    linking = job.linking
    partners = _partners(job.table, slot)
    selection = Selection(job.x, linking.x_slots, rows, partners.slots, linking.low, linking.high)
    sweep.sweep(queries, gather(selection, keep_weightless=False), partners.steps, sums, gradient)


def _zero_sums(columns: Rows, lanes: Lanes) -> sweep.Sums:
    return sweep.Sums(sweep.aligned(np.zeros, _length(columns), len(lanes)), lanes)


def _block(job: Job, lanes: Lanes, tiles: list[Rows], columns: Rows, write: Writer) -> None:
    """Sort one block of queries, and write its overlaps with each tile of rows."""
    slots = range(job.linking.y_slots)
    width = job.linking.high - job.linking.low
    queries = run(lambda slot: _queries(job, columns, slot, lanes, weighted=True), slots)

    def meet_tile(rows: Rows) -> None:
        def meet_slot(slot: int) -> Doubles:
            sums = _zero_sums(columns, lanes)
            _sweep(job, queries[slot], slot, rows, sums)
            return sums.values

        overlaps = functools.reduce(operator.iadd, run(meet_slot, slots))
        write(rows, columns, overlaps[:, : _length(rows)].T * width**2)

    run(meet_tile, tiles)


def _block_gradient(
    job: Job, lanes: Lanes, tiles: list[Rows], columns: Rows, grad: Floats, out: Doubles
) -> None:
    """Write the gradient of the queries in `columns`, given grad[rows of y, rows of x]."""
    width = job.linking.high - job.linking.low

    def differentiate_slot(slot: int) -> None:
        queries = _queries(job, columns, slot, lanes, weighted=False)
        gradient = np.zeros((len(queries.sources), 3))

        def meet_tile(rows: Rows) -> None:
            by_overlap = _zero_sums(columns, lanes)
            by_overlap.values[:, : _length(rows)] = grad[slice(*columns), slice(*rows)]
            _sweep(job, queries, slot, rows, by_overlap, gradient)

        run(meet_tile, tiles, most_threads=1)
        out[queries.sources] = gradient * (width, width, width**2)

    run(differentiate_slot, range(job.linking.y_slots))


def gram(job: Job, lanes: Lanes, layout: int, out: Floats) -> None:
    """Fill the matrix `out`."""
    symmetric = layout == SYMMETRIC
    blocks = _blocks(job, lanes)
    # Only whole blocks below the diagonal can be left out.
    if symmetric and job.y_rows > ROWS // 2:
        blocks = cut(job.y_rows, max(len(blocks), 2))
    blocks.reverse()  # Of a symmetric matrix, the last block has the most tiles.
    tiles = {
        (left, right): _tiles(right if symmetric else job.x_rows, lanes) for left, right in blocks
    }
    tick = ticker(sum(map(len, tiles.values())))

    def write(rows: Rows, columns: Rows, values: Doubles) -> None:
        place = slice(*rows), slice(*columns)
        if symmetric:
            is_upper = np.arange(*rows)[:, None] <= np.arange(*columns)
            np.copyto(out[place], values, where=is_upper)
            np.copyto(out.T[place], values, where=is_upper)
        else:
            out[place] = values
        tick()

    # Threads share the queries of one block, unless it has too few tiles to keep them busy.
    has_few_tiles = len(tiles[blocks[0]]) < 2 * thread_count()
    run(
        lambda columns: _block(job, lanes, tiles[columns], columns, write),
        blocks,
        most_threads=None if has_few_tiles else 1,
    )


def gram_gradient(job: Job, lanes: Lanes, grad: Floats, gradient: Doubles) -> None:
    """Write the gradient of the intervals of y, given grad[rows of y, rows of x]."""
    # A block's tiles add to the same gradient, so only more blocks can keep more threads busy.
    for_the_threads = min(thread_count(), 4 * job.y_rows // ROWS)
    blocks = cut(job.y_rows, max(len(_blocks(job, lanes)), for_the_threads))
    tiles = _tiles(job.x_rows, lanes)
    run(lambda columns: _block_gradient(job, lanes, tiles, columns, grad, gradient), blocks)


def paired(job: Job, singles: list[Rows], out: Floats) -> None:
    """Fill some entries of the vector `out`."""

    def write(rows: Rows, _: Rows, value: Doubles) -> None:
        out[slice(*rows)] = value.item()

    run(lambda row: _block(job, sweep.NARROW, [row], row, write), singles)


def paired_gradient(job: Job, singles: list[Rows], grad: Floats, gradient: Doubles) -> None:
    """Write the gradient of the intervals of y in some rows."""
    square = np.broadcast_to(grad, (job.y_rows, job.x_rows))
    run(lambda row: _block_gradient(job, sweep.NARROW, [row], row, square, gradient), singles)
