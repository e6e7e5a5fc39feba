"""Chooses between pairs and sweeps by their cost, and cuts the work into tasks for the threads."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from persunravel._ops import links
from persunravel._ops.cpu import pairs, sweep
from persunravel._ops.cpu.arrays import Array, Set, as_array, as_set, finish_slopes
from persunravel._ops.cpu.jit import compiled
from persunravel._ops.cpu.sorting import Queries, gather, sort_queries
from persunravel._ops.cpu.threads import cut, run, shares
from persunravel._ops.links import ALL, PAIRED, SYMMETRIC, Table
from persunravel._ops.progress import report

Rows = tuple[int, int]

#: Nanoseconds on one core: for a pair of intervals, per byte of their type; for a link of one
#: entry; and in a sweep, to sort a query, to serve it, to handle a point, and to start.
PAIR, ENTRY, SORT, SERVE, POINT, START = 0.011, 1.0, 30.0, 12.0, 45.0, 40_000.0

#: The most rows on a side of a block of pairs, and in a block of queries.
BLOCK, QUERY_ROWS = 128, 1024

#: The most intervals on a side of a block of pairs.
BLOCK_SIZE = 2**14

_link_rows = functools.lru_cache(256)(links.rows_of)


@functools.lru_cache(256)
def _linked(table: Table) -> list[tuple[Array, Array]]:
    """For each slot of y, the slots of x that are linked to it, and the steps of those links."""
    groups: list[list[links.Link]] = [[] for _ in range(table[1])]
    for link in links.decode(table):
        groups[link.y_slot].append(link)
    return [
        (
            np.array([link.x_slot for link in group], np.int64),
            np.array([links.steps(link) for link in group]).reshape(-1, 6, 4, 4),
        )
        for group in groups
    ]


@compiled
def _census(offsets: Array, y_offsets: Array, slots: int, y_slots: int, rows: Array) -> Array:
    """The pairs that the links join, and the intervals of x and of y, counted once for each link."""
    x, y, counts = np.zeros(slots), np.zeros(y_slots), np.zeros(3)
    for sizes, starts in ((x, offsets), (y, y_offsets)):
        for first in range(0, len(starts) - 1, len(sizes)):
            for slot in range(len(sizes)):
                sizes[slot] += starts[first + slot + 1] - starts[first + slot]
    for link in rows:
        counts[0] += x[link[0]] * y[link[1]]
        counts[1] += x[link[0]]
        counts[2] += y[link[1]]
    return counts


def _sweep_cost(point_rows: int, points: float, query_rows: int, queries: int, slots: int) -> Any:
    """The nanoseconds that a sweep takes, and the lanes with which it does."""
    blocks = -(-query_rows // QUERY_ROWS)
    wide = (queries * SERVE + blocks * slots * START) * -(-point_rows // len(sweep.WIDE))
    narrow = (queries * SERVE + slots * START) * point_rows
    wide, narrow = wide + blocks * points * POINT, narrow + points * POINT * 0.7
    return queries * SORT + min(wide, narrow), sweep.WIDE if wide < narrow else sweep.NARROW


def _ticker(total: int) -> Callable[[], None]:
    done = itertools.count(1)
    return lambda: report(next(done) / total)


class _Job:
    """Two sets and a table. Sweeps take their points from x and their queries from y."""

    def __init__(self, x: Set, y: Set, table: Table, low: float, high: float) -> None:
        self.x, self.y, self.table, self.limits = x, y, table, (low, high)
        self.shape = (len(x[2]) - 1) // table[0], (len(y[2]) - 1) // table[1]
        self.settings = (_link_rows(table), table[0], table[1], low, high)

    def flipped(self) -> "_Job":
        return _Job(self.y, self.x, links.transpose(self.table), *self.limits)

    def costs(self, dear: float = 1.0) -> tuple[float, Any, Any]:
        """The cost by pairs, then (cost, lanes) of a sweep and of the flipped one, if they can win."""
        (n, m), (rows, slots, y_slots, *_) = self.shape, self.settings
        size, y_size = len(self.x[0]), len(self.y[0])
        per_pair, entries = PAIR * self.x[0].itemsize * dear, n * m * len(rows) * ENTRY * dear
        if (bound := size * y_size * per_pair + entries) < START:
            return bound, (np.inf, None), (np.inf, None)
        count, points, y_points = _census(self.x[2], self.y[2], slots, y_slots, rows).tolist()
        if (
            len(self.x[1]) + len(self.y[1])
            and min(w.min(initial=0) for w in (self.x[1], self.y[1])) < 0
        ):
            per_pair = PAIR * 8 * dear
        return (
            count * per_pair + entries + points + y_points,
            _sweep_cost(n, points, m, y_size, y_slots),
            _sweep_cost(m, y_points, n, size, slots),
        )

    def by_pairs(self, kernel: Any, rows: Rows, columns: Rows, *rest: Any) -> None:
        """Run a kernel of `pairs`, again in float64 if it asks for that."""
        if not kernel(self.x, self.y, self.settings, rows, columns, *rest):
            x, y = _widened(self.x, self.table[0], rows), _widened(self.y, self.table[1], columns)
            kernel(x, y, self.settings, rows, columns, *rest)

    def queries(self, columns: Rows, slot: int, lanes: Any, weighted: bool) -> Queries:
        bits = sweep.BITS[len(lanes)]
        return sort_queries(self.y, self.table[1], columns, slot, self.limits, bits, weighted)

    def sweep(self, queries: Queries, slot: int, rows: Rows, lanes: Any, *out: Any) -> None:
        chosen, steps = _linked(self.table)[slot]
        records = gather(self.x, self.table[0], rows, chosen, self.limits, False)
        sweep.sweep(queries, records, steps, lanes, *out)

    def sweep_block(self, tiles: list[Rows], columns: Rows, lanes: Any, write: Any) -> None:
        """Call `write(rows, columns, overlaps)` for each tile of rows."""
        slots, (low, high) = range(self.table[1]), self.limits
        queries = run(lambda slot: self.queries(columns, slot, lanes, True), slots)

        def tile(rows: Rows) -> None:
            def part(slot: int) -> Array:
                sums = sweep.aligned_zeros(columns[1] - columns[0], len(lanes))
                self.sweep(queries[slot], slot, rows, lanes, sums)
                return sums

            write(
                rows, columns, sum(run(part, slots))[:, : rows[1] - rows[0]].T * (high - low) ** 2
            )

        run(tile, tiles)

    def sweep_slopes(
        self, tiles: list[Rows], columns: Rows, lanes: Any, grad: Any, out: Array
    ) -> None:
        """Write the slopes of the intervals in `columns`, given `grad(rows, columns)` transposed."""
        width = self.limits[1] - self.limits[0]

        def part(slot: int) -> None:
            queries = self.queries(columns, slot, lanes, False)
            slopes = np.zeros((len(queries.sources), 3))

            def tile(rows: Rows) -> None:
                pull = sweep.aligned_zeros(columns[1] - columns[0], len(lanes))
                pull[:, : rows[1] - rows[0]] = grad(rows, columns)
                self.sweep(queries, slot, rows, lanes, pull, slopes)

            run(tile, tiles, threaded=False)
            out[queries.sources] = slopes * (width, width, width**2)

        run(part, range(self.table[1]))

    def split_paired(self, dear: float) -> tuple[list[Rows], list[Rows]]:
        """The runs of rows to take by pairs, and the single rows that are long enough for a sweep."""
        (n, _), (rows, slots, y_slots, *_) = self.shape, self.settings
        per_pair = PAIR * self.x[0].itemsize * dear
        if n == 0 or len(self.x[0]) * len(self.y[0]) * per_pair < START:
            return cut(n, 1, 16 * BLOCK), []
        x = np.diff(self.x[2]).reshape(n, slots)[:, rows[:, 0]].astype(float)
        y = np.diff(self.y[2]).reshape(n, y_slots)[:, rows[:, 1]]
        cost = (x * y * per_pair + x + y + 100).sum(1)
        long = cost > (x * POINT + y * SORT).sum(1) + y_slots * START
        cost = np.where(long, 0, cost).cumsum()
        marks = np.searchsorted(cost, np.linspace(0, cost[-1], shares(cost[-1]), endpoint=False))
        edges = np.unique(
            [*marks, *range(0, n, 16 * BLOCK), *long.nonzero()[0], *long.nonzero()[0] + 1, n]
        )
        runs = list(itertools.pairwise(edges.tolist()))
        return [r for r in runs if not long[r[0]]], [r for r in runs if long[r[0]]]


def _widened(x: Set, slots: int, rows: Rows) -> Set:
    """A set in which the given rows, and only they, have been copied to float64."""
    part = slice(x[2][rows[0] * slots], x[2][rows[1] * slots])
    offsets = np.empty_like(x[2])
    cuts = slice(rows[0] * slots, rows[1] * slots + 1)
    offsets[cuts] = x[2][cuts] - part.start
    return x[0][part].astype(np.float64), x[1][part].astype(np.float64), offsets


def _tiles(count: int, lanes: Any) -> list[Rows]:
    return [(first, min(first + len(lanes), count)) for first in range(0, count, len(lanes))]


def _query_blocks(count: int, lanes: Any) -> list[Rows]:
    """Blocks whose sums stay in the second cache."""
    return cut(count, 1, QUERY_ROWS * len(sweep.WIDE) // len(lanes))


def _block_rows(x: Set, rows: int, most: int) -> int:
    """The rows in a block of pairs, whose values should stay in the second cache."""
    return max(1, min(most, BLOCK_SIZE * rows // max(1, len(x[0]))))


def _gram_by_pairs(job: _Job, cost: float, layout: int, out: Array) -> None:
    flip = len(job.y[0]) > len(job.x[0])  # The side with more intervals fills the lanes better.
    job = job.flipped() if flip else job
    (n, m), parts = job.shape, shares(cost)
    if parts == 1 and m <= BLOCK:
        job.by_pairs(pairs.block, (0, n), (0, m), layout, flip, out)
        return
    most = _block_rows(job.y, m, BLOCK)
    if layout == SYMMETRIC:
        blocks = list(itertools.combinations_with_replacement(cut(n, (parts + 2) // 3, most), 2))
    else:
        columns = cut(m, -(-parts // n), most)
        rows = cut(
            n, -(-parts // len(columns)), _block_rows(job.x, n, 4 * BLOCK**2 // min(m, most))
        )
        blocks = list(itertools.product(rows, columns))
    tick = _ticker(len(blocks))
    run(lambda b: (job.by_pairs(pairs.block, *b, layout, flip, out), tick()), blocks, parts > 1)


def _gram_by_sweeps(job: _Job, lanes: Any, layout: int, out: Array) -> None:
    (n, m), symmetric = job.shape, layout == SYMMETRIC
    blocks = _query_blocks(m, lanes)
    if symmetric and m > QUERY_ROWS // 2:
        blocks = cut(m, 2, QUERY_ROWS)
    tasks = [(_tiles(columns[1] if symmetric else n, lanes), columns) for columns in blocks[::-1]]
    tick = _ticker(sum(len(tiles) for tiles, _ in tasks))

    def write(rows: Rows, columns: Rows, values: Array) -> None:
        place = slice(*rows), slice(*columns)
        upper = np.arange(*rows)[:, None] <= np.arange(*columns) if symmetric else True
        for image in (out, out.T)[: 1 + symmetric]:
            np.copyto(image[place], values, casting="same_kind", where=upper)
        tick()

    # Threads share the queries of one block, unless it has too few tiles to keep them busy.
    few = len(tasks[0][0]) < 2 * torch.get_num_threads()
    run(lambda task: job.sweep_block(*task, lanes, write), tasks, few)


def overlaps(
    spans: Tensor,
    weights: Tensor | None,
    offsets: Tensor,
    y_spans: Tensor,
    y_weights: Tensor | None,
    y_offsets: Tensor,
    table: Table,
    low: float,
    high: float,
    layout: int,
) -> Tensor:
    x = as_set(spans, weights, offsets)
    job = _Job(
        x, x if layout == SYMMETRIC else as_set(y_spans, y_weights, y_offsets), table, low, high
    )
    if layout == PAIRED:
        column = np.empty((job.shape[0], 1), x[0].dtype)
        short, long = job.split_paired(1.0)

        def write(rows: Rows, _: Rows, value: Array) -> None:
            column[rows[0]] = value

        run(lambda rows: job.by_pairs(pairs.block, rows, rows, PAIRED, False, column), short)
        run(lambda rows: job.sweep_block([rows], rows, sweep.NARROW, write), long)
        return torch.from_numpy(column.reshape(-1))
    out = np.empty(job.shape, x[0].dtype)
    if out.size:
        cost, straight, flipped = job.costs(0.55 if layout == SYMMETRIC else 1.0)
        if cost <= min(straight[0], flipped[0]):
            _gram_by_pairs(job, cost, layout, out)
        elif straight[0] <= flipped[0]:
            _gram_by_sweeps(job, straight[1], layout, out)
        else:
            _gram_by_sweeps(job.flipped(), flipped[1], layout, out.T)
    return torch.from_numpy(out)


def _slopes_by_pairs(job: _Job, cost: float, grad: Array, slopes: Array) -> None:
    (n, m), parts, starts = job.shape, shares(cost), job.x[2][:: job.table[0]]
    rows = cut(
        n, min(parts, -(-len(slopes) // (BLOCK * job.table[0]))), _block_rows(job.x, n, 8 * BLOCK)
    )
    groups = cut(m, -(-parts // len(rows)))
    # Where x has too few rows for the threads, each group of columns adds to slopes of its own.
    partial = [slopes, *(np.zeros_like(slopes) for _ in groups[1:])]

    def work(task: tuple[Rows, int]) -> None:
        own, (first, last) = task[0], groups[task[1]]
        out = partial[task[1]][starts[own[0]] :]
        blocks = [
            (first + i, first + j)
            for i, j in cut(last - first, 1, _block_rows(job.y, m, 8 * BLOCK))
        ]
        run(lambda b: job.by_pairs(pairs.block_slopes, own, b, ALL, grad, out), blocks, False)

    run(work, list(itertools.product(rows, range(len(groups)))), parts > 1)
    for other in partial[1:]:
        slopes += other


def overlap_slopes(
    spans: Tensor,
    weights: Tensor | None,
    offsets: Tensor,
    y_spans: Tensor,
    y_weights: Tensor | None,
    y_offsets: Tensor,
    grad: Tensor,
    table: Table,
    low: float,
    high: float,
) -> Tensor:
    job = _Job(
        as_set(spans, weights, offsets), as_set(y_spans, y_weights, y_offsets), table, low, high
    )
    pull, slopes = as_array(grad), np.zeros((len(job.x[0]), 3))
    if pull.ndim == 1:
        (short, long), column, starts = (
            job.split_paired(2.0),
            pull.reshape(-1, 1),
            job.x[2][:: table[0]],
        )
        run(
            lambda r: job.by_pairs(
                pairs.block_slopes, r, r, PAIRED, column, slopes[starts[r[0]] :]
            ),
            short,
        )
        run(
            lambda r: job.flipped().sweep_slopes(
                [r], r, sweep.NARROW, lambda *_: pull[r[0]], slopes
            ),
            long,
        )
    elif pull.size:
        cost, _, (swept, lanes) = job.costs(3.5)
        if cost <= 2.5 * swept:
            _slopes_by_pairs(job, cost, pull, slopes)
        else:
            flipped, tiles = job.flipped(), _tiles(job.shape[1], lanes)

            def part(rows: Rows, columns: Rows) -> Array:
                return pull[slice(*columns), slice(*rows)]

            blocks = _query_blocks(job.shape[0], lanes)
            run(lambda block: flipped.sweep_slopes(tiles, block, lanes, part, slopes), blocks)
    return torch.from_numpy(finish_slopes(job.x, slopes, low, high, 1.0))
