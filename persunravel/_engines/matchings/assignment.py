"""An optimal matching for the Wasserstein distance, by shortest augmenting paths.

Each bar of one side, a row, takes a bar of the other, a column, or goes to the diagonal. The rows are
added one at a time, each by Dijkstra's search in the costs plus the columns' prices (Jonker and
Volgenant, 1987). The result is optimal if each column that is left over has as its price minus its
own cost to the diagonal. Those with a higher price are added in turn, with the sides swapped.

So any prices will do to begin with, and good ones keep the searches short. They come from the same
problem on an even sample of a quarter of the bars.

No matrix is stored. Prices only rise, so a row keeps its few cheapest columns, and a bound below
which no other can ever lie. The search looks at all of a row's columns only if it gets as far as
that bound. So the result is exact, and the memory is linear.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from persunravel._engines.arrays import Floats, Offsets
from persunravel._engines.matchings.heap import Heap, pop, push
from persunravel._engines.matchings.points import (
    NOBODY,
    Costs,
    Points,
    between,
    cost_of,
    norm,
    power,
    unmatched,
)
from persunravel._runtime.jit import inlined, signed, stop_requested, subroutine, unsigned
from persunravel._runtime.stopping import StopFlag

#: How many columns a row keeps.
_KEPT = 24

#: The smallest sample has at least this many bars a side.
_FEWEST = 16


class _Rows(NamedTuple):
    """What is known of each row.

    Attributes:
        partners: Its column.
        paid: The cost of that column.
        exits: Its cost to the diagonal.
        kept: (rows, _KEPT) its cheapest columns, closed by `NOBODY` if they are fewer.
        kept_costs: Their costs.
        bounds: No other column's cost plus price is less.
        bases: In a search, the length of a path through it, less the cost and price of the last step.
    """

    partners: Offsets
    paid: Floats
    exits: Floats
    kept: Offsets
    kept_costs: Floats
    bounds: Floats
    bases: Floats


class _Columns(NamedTuple):
    """What is known of each column.

    Attributes:
        partners: Its row.
        prices: Its price.
        lengths: In a search, the shortest path to it so far, or ∞.
        sources: The last row on that path.
        steps: The cost from that row.
        touched: The columns that the search has reached.
        costs: The costs from the row that was last scanned.
        listed: Those of its columns that are worth a closer look.
        flags: A byte for each column that says so.
        flag_words: The same memory.
    """

    partners: Offsets
    prices: Floats
    lengths: Floats
    sources: Offsets
    steps: Floats
    touched: Offsets
    costs: Floats
    listed: Offsets
    flags: NDArray[np.uint8]
    flag_words: Offsets


@subroutine
def assign(x: Points, y: Points, costs: Costs, stop: StopFlag) -> tuple[Offsets, Offsets]:
    """The partners of the bars of x and of y, which are both ordered `in_rounds`."""
    stride = 1
    while min(len(x.rows), len(y.rows)) >= 4 * stride * _FEWEST:
        stride *= 4
    x_prices = np.empty(len(x.rows))
    y_prices = np.empty(len(y.rows))
    sampled = signed(0)
    while True:
        first = _prefix(x, stride)
        second = _prefix(y, stride)
        _guess_prices(first, sampled, x_prices, second, y_prices, costs, stop)
        sampled = len(first.rows)
        for i in range(sampled):
            x_prices[i] = np.inf
        x_partners = unmatched(sampled)
        y_partners = unmatched(len(second.rows))
        _add_rows(first, x_partners, x_prices, second, y_partners, y_prices, costs, stop)
        _add_rows(second, y_partners, y_prices, first, x_partners, x_prices, costs, stop)
        if stride == 1:
            return x_partners, y_partners
        stride >>= 2


@subroutine
def _prefix(points: Points, stride: int) -> Points:
    count = (len(points.rows) + stride - 1) // stride
    return Points(
        points.rows[:count], points.births[:count], points.deaths[:count], points.heights[:count]
    )


@subroutine
def _guess_prices(
    x: Points,
    sampled: int,
    x_prices: Floats,
    y: Points,
    y_prices: Floats,
    costs: Costs,
    stop: StopFlag,
) -> None:
    """Give each bar of y the least price at which none of the first `sampled` of x would prefer it."""
    row = np.empty(len(y.rows))
    for j in range(len(row)):
        y_prices[j] = -cost_of(y.heights[j], costs) if sampled else 0.0
    for i in range(sampled):
        if stop_requested(stop):
            return
        _write_costs(x, i, y, costs, row)
        price = x_prices[i]
        for j in range(len(row)):
            y_prices[j] = max(y_prices[j], -price - row[j]) + 0.0  # See `lanes.overwrite`.


@subroutine
def _add_rows(
    x: Points,
    x_partners: Offsets,
    x_prices: Floats,
    y: Points,
    y_partners: Offsets,
    y_prices: Floats,
    costs: Costs,
    stop: StopFlag,
) -> None:
    """Add each bar of x that has no partner and too high a price. Then price the bars of x anew."""
    n = len(x.rows)
    m = len(y.rows)
    rows = _Rows(
        x_partners,
        np.empty(n),
        np.empty(n),
        np.empty((n, _KEPT), np.int64),
        np.empty((n, _KEPT)),
        np.empty(n),
        np.empty(n),
    )
    flag_words = np.zeros(m // 8 + 1, np.int64)
    columns = _Columns(
        y_partners,
        y_prices[:m],
        np.empty(m),
        unmatched(m),
        np.empty(m),
        unmatched(m + 1),
        np.empty(m),
        unmatched(m),
        flag_words.view(np.uint8),
        flag_words,
    )
    heap = Heap(np.empty(n + m), unmatched(n + m), unmatched(n + m))
    cheapest = np.empty(_KEPT)
    for j in range(m):
        columns.lengths[j] = np.inf
    for i in range(n):
        rows.exits[i] = cost_of(x.heights[i], costs)
        rows.bounds[i] = -np.inf
        rows.kept[i, 0] = NOBODY
        if x_partners[i] != NOBODY:
            rows.paid[i] = power(between(x, i, y, x_partners[i], costs.ground), costs)
            x_prices[i] = -np.inf  # It is in already, even if a search sends it to the diagonal.
    for i in range(n):
        if x_prices[i] > -rows.exits[i] and not stop_requested(stop):
            _add_row(x, y, costs, rows, columns, heap, cheapest, i)
    for i in range(n):
        j = x_partners[i]
        x_prices[i] = -rows.exits[i] if j == NOBODY else -rows.paid[i] - y_prices[j]


@inlined
def _add_row(
    x: Points,
    y: Points,
    costs: Costs,
    rows: _Rows,
    columns: _Columns,
    heap: Heap,
    cheapest: Floats,
    root: int,
) -> None:
    """Find the shortest path from a new row to a free column or to the diagonal, and shift along it.

    In the heap, node j is column j, and node m + i stands for the columns that row i does not keep.
    """
    m = len(columns.prices)
    size = signed(0)
    touched = 0
    # The best path so far ends at `last_row` and goes on to `last_column`, or to the diagonal.
    shortest = np.inf
    last_row = last_column = signed(NOBODY)
    rows.bases[root] = 0.0
    row = root
    length = -np.inf
    scan = True
    while True:
        base = rows.bases[unsigned(row)]
        if base + rows.exits[unsigned(row)] < shortest:
            shortest = base + rows.exits[unsigned(row)]
            last_row = row
            last_column = NOBODY
        listed = 0
        if scan:
            _write_costs(x, row, y, costs, columns.costs)
            listed = _shortlist(rows, row, columns, shortest)
            _keep_cheapest(rows, row, columns, listed, cheapest)
        # First the kept columns, which may shorten the best path. After a scan, then the others.
        for k in range(_KEPT + listed):
            if k < _KEPT:
                column = signed(rows.kept[unsigned(row), k])
                if column == NOBODY:
                    break
                cost = rows.kept_costs[unsigned(row), k]
            elif base + rows.bounds[unsigned(row)] < shortest:
                column = signed(columns.listed[unsigned(k - _KEPT)])
                cost = columns.costs[unsigned(column)]
            else:
                break
            j = unsigned(column)
            # Rounding must not reopen a column that is done, whose length is at most `length`.
            through = max(base + cost + columns.prices[j], length)
            if through >= min(shortest, columns.lengths[j]):
                continue
            columns.touched[unsigned(touched)] = column
            touched += columns.lengths[j] == np.inf
            columns.lengths[j] = through
            columns.sources[j] = row
            columns.steps[j] = cost
            if columns.partners[j] == NOBODY:
                shortest = through
                last_column = column
            else:
                size = push(heap, size, column, through)
        if not scan and base + rows.bounds[unsigned(row)] < shortest:
            size = push(heap, size, m + row, max(base + rows.bounds[unsigned(row)], length))

        if size == 0 or heap.keys[0] >= shortest or length >= shortest:
            break
        length = heap.keys[0]
        node = signed(heap.nodes[0])
        size = pop(heap, size)
        scan = node >= m
        if scan:
            row = node - m
        else:
            row = signed(columns.partners[unsigned(node)])
            rows.bases[row] = length - rows.paid[row] - columns.prices[unsigned(node)]

    for place in range(size):
        heap.places[unsigned(heap.nodes[place])] = NOBODY
    for i in range(touched):
        j = unsigned(columns.touched[i])
        columns.prices[j] += max(shortest - columns.lengths[j], 0.0)
        columns.lengths[j] = np.inf
    _shift(rows, columns, last_row, last_column)


@inlined
def _shift(rows: _Rows, columns: _Columns, last_row: int, last_column: int) -> None:
    """Give each row on the path the column after it."""
    column = last_column
    if column == NOBODY:
        column = signed(rows.partners[last_row])
        rows.partners[last_row] = NOBODY
    while column != NOBODY:
        row = columns.sources[column]
        columns.partners[column] = row
        rows.paid[row] = columns.steps[column]
        rows.partners[row], column = column, signed(rows.partners[row])


@subroutine
def _write_costs(x: Points, row: int, y: Points, costs: Costs, out: Floats) -> None:
    """The costs from a row to all columns. The loops are apart so that each is vectorised."""
    birth = x.births[row]
    death = x.deaths[row]
    for j in range(len(out)):
        length = norm(birth - y.births[j], death - y.deaths[j], costs.ground)
        out[j] = length * costs.per_unit
    if costs.p == 2:
        for j in range(len(out)):
            out[j] *= out[j]
    elif costs.p != 1:
        for j in range(len(out)):
            out[j] **= costs.p


@subroutine
def _shortlist(rows: _Rows, row: int, columns: _Columns, shortest: float) -> int:
    """List the columns that may be among a row's cheapest, or that it brings closer. Count them."""
    dearest = rows.exits[row]
    # If the row has all its columns, none that is dearer will replace one.
    if -np.inf < rows.bounds[row] < dearest:
        dearest = -np.inf
        for k in range(_KEPT):
            dearest = max(dearest, rows.kept_costs[row, k] + columns.prices[rows.kept[row, k]])
    base = rows.bases[row]
    for j in range(len(columns.costs)):
        total = columns.costs[j] + columns.prices[j]
        columns.flags[j] = (total <= dearest) | (base + total < min(shortest, columns.lengths[j]))
    count = 0
    for word in range(len(columns.flag_words)):
        flags = columns.flag_words[word]
        while flags:
            columns.listed[unsigned(count)] = 8 * word + (signed(trailing_zeros(flags)) >> 3)
            count += 1
            flags &= flags - 1
    return count


@subroutine
def _keep_cheapest(rows: _Rows, row: int, columns: _Columns, listed: int, cheapest: Floats) -> None:
    """Choose a row's columns anew. One that is dearer than the diagonal is never of use."""
    kept = rows.kept[row]
    bound = rows.exits[row]
    count = 0
    for i in range(listed):
        j = unsigned(columns.listed[i])
        total = columns.costs[j] + columns.prices[j]
        if total >= bound:
            continue
        place = min(count, _KEPT - 1)
        while place > 0 and cheapest[unsigned(place - 1)] > total:
            cheapest[unsigned(place)] = cheapest[unsigned(place - 1)]
            kept[unsigned(place)] = kept[unsigned(place - 1)]
            place -= 1
        cheapest[unsigned(place)] = total
        kept[unsigned(place)] = j
        count = min(count + 1, _KEPT)
        if count == _KEPT:
            bound = cheapest[_KEPT - 1]
    for k in range(count):
        rows.kept_costs[row, k] = columns.costs[unsigned(kept[k])]
    if count < _KEPT:
        kept[count] = NOBODY
    rows.bounds[row] = bound
