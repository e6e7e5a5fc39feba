"""The table of `overlaps`: which slots meet, and the boxes that their intervals stand for."""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

#: What a side of a box is: an endpoint of its interval, ∓∞, or the upper end of the range.
START, STOP, BELOW, ABOVE, HIGH = range(5)

#: Which rows meet: each with each, each with its own, or each with each when x is y.
ALL, PAIRED, SYMMETRIC = range(3)

Table = tuple[int, ...]


class Link(NamedTuple):
    """Add the area in which two boxes overlap, for each interval of x and each of y in two slots.

    A box is (left, right, bottom, top). If the link `wraps`, the second axis is the range closed to
    a circle: a box runs from its bottom through high = low to its top, so any two boxes meet there.
    """

    x_slot: int
    y_slot: int
    x_box: tuple[int, ...]
    y_box: tuple[int, ...]
    wraps: bool = False


def encode(x_slots: int, y_slots: int, links: Sequence[Link]) -> Table:
    """Flatten links between rows of `x_slots` and of `y_slots` slots, for an op's argument."""
    table = [x_slots, y_slots]
    for link in links:
        table += [link.x_slot, link.y_slot, *link.x_box, *link.y_box, int(link.wraps)]
    return tuple(table)


def rows_of(table: Sequence[int]) -> NDArray[np.int64]:
    """One row a link: its two slots, the sides of its two boxes, and whether it wraps."""
    return np.array(table[2:], np.int64).reshape(-1, 11)


@functools.lru_cache(256)
def decode(table: Table) -> list[Link]:
    """The links of a table."""
    rows = rows_of(table).tolist()
    return [Link(r[0], r[1], tuple(r[2:6]), tuple(r[6:10]), bool(r[10])) for r in rows]


@functools.lru_cache(256)
def transpose(table: Table) -> Table:
    """The table with x and y exchanged."""
    links = [Link(k.y_slot, k.x_slot, k.y_box, k.x_box, k.wraps) for k in decode(table)]
    return encode(table[1], table[0], links)


#: The steps of a link, for intervals (a, b) of x and (c, d) of y. Step 2i + j, for i, j < 2, is
#: taken where endpoint j of x lies below endpoint i of y: a < c, b < c, a < d and b < d.
#: Step BOTH is taken where a < c and b < d, and step ALWAYS everywhere.
BOTH, ALWAYS = 4, 5


@functools.lru_cache(256)
def steps(link: Link) -> NDArray[np.float64]:
    """Write a link's area, on the range [0, 1], as a sum over the steps that are taken.

    Step s adds (1, a, b, ab) · steps[s] · (1, c, d, cd). While the four endpoints keep their order,
    the area is one such form, so its integer coefficients follow from 16 samples in each of the
    six orders. Sums of these forms are running sums, which is what lets a sweep skip the pairs.
    """
    orders = np.array([p for p in itertools.permutations(range(4)) if p[0] < p[1] and p[2] < p[3]])
    nudges = np.array(list(itertools.product((0.1, 0.9), repeat=4)))
    a, b, c, d = ((orders[:, None] + nudges).reshape(-1, 4) / 4).T
    one = np.ones_like(a)
    x = np.stack([a, b, -np.inf * one, np.inf * one, one])[list(link.x_box)]
    y = np.stack([c, d, -np.inf * one, np.inf * one, one])[list(link.y_box)]
    width, height = np.minimum(x, y)[1::2] - np.maximum(x, y)[::2]
    area = width.clip(0) * (height + 1 if link.wraps else height.clip(0))
    taken = [a < c, b < c, a < d, b < d, (a < c) & (b < d), one]
    terms = np.einsum("sn,in,jn->nsij", taken, [one, a, b, a * b], [one, c, d, c * d])
    return np.linalg.solve(terms.reshape(len(a), -1), area).round().reshape(6, 4, 4) + 0.0
