"""What the two ways to compute overlaps are given."""

import functools
from typing import Any

from persunravel._ops import links
from persunravel._ops.cpu.arrays import Set
from persunravel._ops.links import Table

#: The first row of a run, and the one after its last.
Rows = tuple[int, int]

_link_rows = functools.lru_cache(256)(links.rows_of)


class Job:
    """Two sets, their table and their range."""

    def __init__(self, x: Set, y: Set, table: Table, low: float, high: float) -> None:
        self.x, self.y, self.table, self.limits = x, y, table, (low, high)
        self.links = _link_rows(table)
        self.shape = (len(x[2]) - 1) // table[0], (len(y[2]) - 1) // table[1]

    def flipped(self) -> "Job":
        """The job with x and y exchanged."""
        return Job(self.y, self.x, links.transpose(self.table), *self.limits)

    def settings(self) -> tuple[Any, ...]:
        """The links, the slots of x and of y, and the range, as a kernel takes them."""
        return self.links, *self.table[:2], *self.limits
