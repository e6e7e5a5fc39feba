"""Overlaps of boxes without visiting pairs: O(k log k) an entry.

By `links.steps`, a *point* (a, b) of one side adds to a *query* (c, d) of the other a few forms in
(1, c, d, cd), each from some threshold on. So a sweep along the queries, sorted by c or by d, only
keeps running sums of the forms' four coefficients. Each row of points has a lane in those sums, and
one query serves all lanes in four fused multiply-adds a vector.

One form needs a < c and b < d at once. For it the queries' ranks by d are written in digits, with
one sweep by c for each digit: among the queries that share its higher digits, a point reaches those
whose digit exceeds its own, so the sweep keeps sums for each digit. They fit in the first cache.
"""

from typing import Any, NamedTuple

import numpy as np

from persunravel._ops.cpu.arrays import Array, Set, read
from persunravel._ops.cpu.jit import compiled, inlined
from persunravel._ops.cpu.simd import lane, lanes_of, load, store, total
from persunravel._ops.links import ALWAYS, BOTH

#: A tuple's length is part of its type, so it can tell a kernel how many lanes to compile for.
WIDE, NARROW = (0,) * 32, (0,)
_FOUR = (0,) * 4

#: For each width: the bits of a digit, and the low bits that are left to plain comparisons.
_BITS = {len(WIDE): (5, 5), len(NARROW): (4, 4)}

# The orders of the queries. Order BY_START + n is by start within equal first n digits.
BY_STOP, BY_START = 0, 1

# The columns of `Queries.labels`: a query's row, and its ranks by start and by stop.
ROW, PLACE, RANK = range(3)

# The columns of a corner, a point's share in the two-dimensional form, after its coefficients:
# its lane, the first place that it reaches, and the last rank that it does not.
LANE, FIRST, MISSED = 4, 5, 6
_EIGHT = (0,) * 8


class Queries(NamedTuple):
    """The intervals of one slot in some rows, scaled to [0, 1], in each order of a sweep."""

    ends: Array
    weights: Array
    labels: Array
    #: The digit n of a rank is its bits from shifts[n + 1] up to shifts[n].
    shifts: Array
    #: Where the query of each rank lies in its set.
    sources: Array


@compiled
def _gather(
    x: Set, slots: int, rows: Any, chosen: Array, low: float, high: float, weightless: bool
) -> Any:
    """The intervals in the `chosen` slots: scaled ends, weights, and (row, choice, index)."""
    spans, weights, offsets = x
    count = 0
    for row in range(rows[0], rows[1]):
        for slot in chosen:
            count += offsets[row * slots + slot + 1] - offsets[row * slots + slot]
    ends, masses, origins = np.empty((count, 2)), np.empty(count), np.empty((count, 3), np.int64)
    n, scale = 0, 1 / (high - low)
    for row in range(rows[0], rows[1]):
        for choice, slot in enumerate(chosen):
            for i in range(offsets[row * slots + slot], offsets[row * slots + slot + 1]):
                start, stop, weight = read(spans, weights, i, low, high)
                ends[n, 0], ends[n, 1], masses[n] = (
                    (start - low) * scale,
                    (stop - low) * scale,
                    weight,
                )
                origins[n, 0], origins[n, 1], origins[n, 2] = row - rows[0], choice, i
                n += (start < stop) & (weightless | (weight != 0))
    return ends[:n], masses[:n], origins[:n]


@compiled
def _keys(ends: Array, first: int, stride: int, bits: int) -> Array:
    flat = ends.reshape(-1)
    keys = np.empty(len(flat) // stride, np.int64)
    for i in range(len(keys)):
        keys[i] = np.int64(flat[first + i * stride] * (1 << (62 - bits))) << bits | i
    return keys


@compiled
def _unpack(keys: Array, ends: Array, first: int, stride: int, bits: int) -> bool:
    """Reduce sorted keys to indices, and say whether the bits that were cut off kept the order."""
    flat, ordered, before = ends.reshape(-1), True, -1
    for i in range(len(keys)):
        value, keys[i] = keys[i] >> bits, keys[i] & ((1 << bits) - 1)
        if value == before:
            ordered &= flat[first + keys[i - 1] * stride] <= flat[first + keys[i] * stride]
        before = value
    return ordered


def _argsort(ends: Array, first: int, stride: int) -> Array:
    """Order `ends.flat[first::stride]`. NumPy sorts integers several times faster than it argsorts."""
    bits = ends.size.bit_length()
    order = _keys(ends, first, stride, bits)
    order.sort()
    if _unpack(order, ends, first, stride, bits):
        return order
    return np.take(order, ends.reshape(-1)[first::stride][order].argsort(kind="stable"))


@compiled
def _arrange(gathered: Any, by_start: Array, by_stop: Array, queries: Queries) -> None:
    given, masses, origins = gathered
    ends, weights, labels, shifts, sources = queries
    count, weighted = len(given), weights.shape[1] > 0
    places = np.empty(count, np.int32)
    for place in range(count):
        places[by_start[place]] = place
    for rank in range(count):
        i = by_stop[rank]
        ends[BY_STOP, rank, 0], ends[BY_STOP, rank, 1] = given[i, 0], given[i, 1]
        labels[BY_STOP, rank, ROW], labels[BY_STOP, rank, PLACE] = origins[i, 0], places[i]
        labels[BY_STOP, rank, RANK], sources[rank] = rank, origins[i, 2]
        if weighted:
            weights[BY_STOP, rank] = masses[i]
    for order in range(BY_START, len(ends)):
        shift = shifts[order - BY_START]
        free = np.arange(0, count, 1 << shift)
        for i in range(count):
            if order == BY_START:
                to = labels[BY_STOP, i, PLACE]
            else:
                strip = labels[order - 1, i, RANK] >> shift
                to, free[strip] = free[strip], free[strip] + 1
            ends[order, to, 0], ends[order, to, 1] = ends[order - 1, i, 0], ends[order - 1, i, 1]
            for label in range(3):
                labels[order, to, label] = labels[order - 1, i, label]
            if weighted:
                weights[order, to] = weights[order - 1, i]


def sort_queries(
    x: Set, slots: int, rows: tuple[int, int], slot: int, limits: Any, lanes: Any, weighted: bool
) -> Queries:
    """Sort one slot of some rows, once for all the points that it will meet."""
    gathered = _gather(x, slots, rows, np.array([slot]), *limits, not weighted)
    count, (digit, rest) = len(gathered[0]), _BITS[len(lanes)]
    by_start, by_stop = (_argsort(gathered[0], end, 2) for end in range(2))
    bits = max(count - 1, 0).bit_length()
    digits = max(0, -((rest - bits) // digit))
    if count and gathered[0][by_start[0], 0] == gathered[0][by_start[-1], 0]:
        digits = 0  # No point lies between two starts, so every form has one dimension.
    shifts = np.linspace(bits, min(rest, bits), digits + 1).round().astype(np.int64)
    orders = BY_START + max(digits, 1)
    queries = Queries(
        np.empty((orders, count, 2)),
        np.empty((orders, count if weighted and len(x[1]) else 0)),
        np.empty((orders, count, 3), np.int32),
        shifts,
        np.empty(count, np.int64),
    )
    _arrange(gathered, by_start, by_stop, queries)
    return queries


@inlined
def _serve(queries: Any, order: int, q: int, table: Array, at: int, out: Any, slopes: Any) -> None:
    """Evaluate the forms in table[at:] on one query: into its row of sums, or into its slopes."""
    (ends, weights, labels), (lanes, sums) = queries, out
    width, i = lanes_of(lanes), np.uint64(q)
    c, d, row = (
        ends[order, i, 0],
        ends[order, i, 1],
        np.int64(labels[order, i, ROW]) * lanes_of(lanes),
    )
    by_d = load(table, at + 2 * width, lanes) + load(table, at + 3 * width, lanes) * c
    value = load(table, at, lanes) + load(table, at + width, lanes) * c + by_d * d
    if slopes is None:
        weight = weights[order, i] if weights.shape[1] else 1.0
        store(sums, row, load(sums, row, lanes) + value * weight)
    else:
        by_c = load(table, at + width, lanes) + load(table, at + 3 * width, lanes) * d
        pull, rank = load(sums, row, lanes), np.uint64(labels[order, i, RANK])
        slopes[rank, 0] += total(by_c * pull)
        slopes[rank, 1] += total(by_d * pull)
        slopes[rank, 2] += total(value * pull)


@inlined
def _add(table: Array, at: int, width: int, form: Any) -> None:
    """Add a form's four coefficients to one lane."""
    if width == 1:
        store(table, at, load(table, at, _FOUR) + form)
    else:
        for i in range(4):
            table[np.uint64(at + i * width)] += lane(form, i)


@inlined
def _form(steps: Array, link: int, step: int, a: float, b: float, weight: float) -> Any:
    """The coefficients of (1, c, d, cd) that a point adds in one step."""
    at = 16 * (6 * link + step)
    flat = load(steps, at, _FOUR) + load(steps, at + 4, _FOUR) * a
    return (flat + (load(steps, at + 8, _FOUR) + load(steps, at + 12, _FOUR) * a) * b) * weight


@inlined
def _below(point: float, query: float, closed: bool) -> bool:
    return point <= query if closed else point < query


@inlined
def _sweep_lines(
    queries: Any, points: Any, steps: Array, closed: bool, scratch: Any, out: Any, slopes: Any
) -> tuple[int, bool]:
    """Sweep by stop, then by start. Return the number of corners left, and whether anything tied."""
    (records, order), (table, missed, corners) = points, scratch
    ends, width = queries[0], lanes_of(out[0])
    count, earliest, left, tied = ends.shape[1], ends[BY_START, 0, 0], 0, False
    for end in (1, 0):
        sweep, q, started = BY_STOP if end else BY_START, 0, end == 1
        for at in range(4 * width):
            table[at] = 0
        for i in range(len(records[0]) if end else 0):  # What all queries get.
            a, b, weight, own, link = _point(records, i)
            form = _form(steps, link, ALWAYS, a, b, weight)
            if _below(a, earliest, closed):
                form = form + _form(steps, link, 0, a, b, weight)
                if _below(b, earliest, closed):
                    form = form + _form(steps, link, 1, a, b, weight)
            _add(table, own, width, form)
        for event in order:
            i, is_stop = event >> 1, event & 1
            a, b, weight, own, link = _point(records, i)
            key = b if is_stop else a
            while q < count and not _below(key, ends[sweep, np.uint64(q), end], closed):
                if started:
                    _serve(queries, sweep, q, table, 0, out, slopes)
                q += 1
            tied |= q > 0 and key == ends[sweep, q - 1, end]
            if end and is_stop:
                missed[i] = q - 1
            if q == count or not (end or q):
                continue
            form, started = _form(steps, link, 2 * end + is_stop, a, b, weight), True
            if end == is_stop:
                if _below(a, earliest, closed) if end else missed[i] < 0:
                    form = form + _form(steps, link, BOTH, a, b, weight)
                elif not end and missed[i] < count - 1:
                    store(corners, 8 * left, _form(steps, link, BOTH, a, b, weight))
                    corners[0, left, LANE], corners[0, left, FIRST] = own, q
                    corners[0, left, MISSED], left = missed[i], left + 1
            _add(table, own, width, form)
        for rest in range(q, count if started else 0):
            _serve(queries, sweep, rest, table, 0, out, slopes)
    return left, tied


@inlined
def _point(records: Any, index: int) -> tuple[float, float, float, int, int]:
    (ends, weights, origins), i = records, np.uint64(index)
    return ends[i, 0], ends[i, 1], weights[i], origins[i, 0], origins[i, 1]


@inlined
def _sweep_digit(
    queries: Any, level: int, shifts: Array, count: int, scratch: Any, out: Any, slopes: Any
) -> None:
    """Sweep each strip of equal higher digits, and sort its corners by this digit for the next."""
    (table, free, corners), labels = scratch, queries[2]
    order, here, width = BY_START + level, level & 1, lanes_of(out[0])
    above, shift = shifts[level], shifts[level + 1]
    digits, size, first = 1 << (above - shift), 4 * width, 0
    while first < count:
        strip, last = np.int64(corners[here, first, MISSED]) >> above, first
        for at in range(digits * size):
            table[at] = 0
        for digit in range(digits + 1):
            free[digit] = 0
        q, stop = strip << above, min((strip + 1) << above, labels.shape[1])
        while q < stop:
            place = labels.shape[1]
            if last < count and np.int64(corners[here, last, MISSED]) >> above == strip:
                place = np.int64(corners[here, last, FIRST])
            while q < stop and labels[order, np.uint64(q), PLACE] < place:
                if last > first:
                    digit = (labels[order, np.uint64(q), RANK] >> shift) & (digits - 1)
                    _serve(queries, order, q, table, digit * size, out, slopes)
                q += 1
            if q < stop:
                digit = (np.int64(corners[here, last, MISSED]) >> shift) & (digits - 1)
                form = load(corners, 8 * (here * corners.shape[1] + last), _FOUR)
                own, last = np.int64(corners[here, last, LANE]), last + 1
                for at in range(digit + 1, digits):
                    _add(table, at * size + own, width, form)
        while last < count and np.int64(corners[here, last, MISSED]) >> above == strip:
            last += 1
        for i in range(first, last):
            free[1 + ((np.int64(corners[here, i, MISSED]) >> shift) & (digits - 1))] += 1
        for digit in range(digits):
            free[digit + 1] += free[digit]
        for i in range(first, last):
            digit = (np.int64(corners[here, i, MISSED]) >> shift) & (digits - 1)
            to = (1 - here) * corners.shape[1] + first + free[digit]
            store(corners, 8 * to, load(corners, 8 * (here * corners.shape[1] + i), _EIGHT))
            free[digit] += 1
        first = last


@inlined
def _compare(queries: Any, corners: Array, bits: int, sums: Array, slopes: Any) -> None:
    """Serve the few queries whose ranks share all digits with a corner's."""
    ends, weights, labels = queries
    for i in range(len(corners)):
        own, place = np.uint64(corners[i, LANE]), np.int64(corners[i, FIRST])
        missed = np.int64(corners[i, MISSED])
        stop = min(((missed >> bits) + 1) << bits, ends.shape[1])
        for q in range(np.uint64(missed + 1), np.uint64(stop)):
            c, d, row = ends[BY_STOP, q, 0], ends[BY_STOP, q, 1], np.uint64(labels[BY_STOP, q, ROW])
            reached = np.float64(labels[BY_STOP, q, PLACE] >= place)
            by_d = corners[i, 2] + corners[i, 3] * c
            value = corners[i, 0] + corners[i, 1] * c + by_d * d
            if slopes is None:
                sums[row, own] += (
                    reached * value * (weights[BY_STOP, q] if weights.shape[1] else 1.0)
                )
            else:
                pull = reached * sums[row, own]
                slopes[q, 0] += pull * (corners[i, 1] + corners[i, 3] * d)
                slopes[q, 1] += pull * by_d
                slopes[q, 2] += pull * value


@compiled
def _sweep(
    sorted_queries: Queries,
    points: Any,
    steps: Array,
    closed: bool,
    table: Array,
    out: Any,
    slopes: Any,
) -> bool:
    ends, weights, labels, shifts, _ = sorted_queries
    queries, size = (ends, weights, labels), len(points[0][0])
    corners, missed, free = np.empty((2, size, 8)), np.empty(size, np.int32), np.empty(65, np.int64)
    count, tied = _sweep_lines(
        queries, points, steps, closed, (table, missed, corners), out, slopes
    )
    for level in range(len(shifts) - 1):
        _sweep_digit(queries, level, shifts, count, (table, free, corners), out, slopes)
    _compare(queries, corners[(len(shifts) - 1) & 1, :count], shifts[-1], out[1], slopes)
    return tied


def aligned_zeros(rows: int, columns: int) -> Array:
    """Zeros that start on a cache line, so that no vector straddles two."""
    room = np.zeros(rows * columns + 8)
    first = -room.ctypes.data % 64 // 8
    return room[first : first + rows * columns].reshape(rows, columns)


def sweep(
    queries: Queries,
    x: Set,
    slots: int,
    rows: tuple[int, int],
    linked: tuple[Array, Array],
    limits: Any,
    lanes: Any,
    sums: Array,
    slopes: Array | None = None,
) -> None:
    """Have the queries meet the points in some `rows`, one a lane, on the range [0, 1].

    `linked` holds the points' slots and their links' steps. The overlaps are added to `sums` (rows
    of queries, lanes); or else `sums` is their gradient, and `slopes` (ranks, 3) is added to.
    """
    records = _gather(x, slots, rows, linked[0], *limits, False)
    if len(queries.sources) == 0 or len(records[0]) == 0:
        return
    points = (records, _argsort(records[0], 0, 1))
    table = aligned_zeros(4 << _BITS[len(lanes)][0], len(lanes)).reshape(-1)
    if slopes is None:
        _sweep(queries, points, linked[1], False, table, (lanes, sums), None)
        return
    # At a tie, the two ways to break it give the two one-sided derivatives.
    found = np.zeros_like(slopes)
    if _sweep(queries, points, linked[1], False, table, (lanes, sums), found):
        _sweep(queries, points, linked[1], True, table, (lanes, sums), found)
        found *= 0.5
    slopes += found
