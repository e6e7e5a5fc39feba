"""The table of `paint` and `measure`: the box that each slot's intervals leave on an image."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from persunravel._ops.links import Table

#: The bytes of scratch memory that `paint` may use, unless its caller says otherwise.
BUDGET = 2**28

#: A side of a box lies at `shift + sign * interval[end]`, given as (end, sign, shift), where the
#: range is scaled to [0, cells].
Side = tuple[int, int, int]


class Stamp(NamedTuple):
    """Each interval of a slot covers the box (left, right, top, bottom) on one layer."""

    slot: int
    layer: int
    box: tuple[Side, Side, Side, Side]


class Canvas(NamedTuple):
    """Images that show a slanted band of the plane, sheared upright.

    Pixel [row, padding + j], for 0 ≤ j ≤ cells, holds the mean over the unit square whose upper
    left corner is (x, y) = (j − row, row). The padding is zero. No box touches the last row.
    """

    slots: int
    layers: int
    height: int
    cells: int
    padding: int
    #: For each layer, the factor on the pixels j = 0 and j = cells: 1 or ½.
    rims: NDArray[np.float64]
    #: One row a stamp, sorted by layer: slot, layer, and (end, sign, shift) for each side.
    stamps: NDArray[np.int64]
    #: The most pixels by which a box sticks out of the band.
    reach: int


def encode(
    slots: int,
    height: int,
    cells: int,
    padding: int,
    halved_rims: Sequence[bool],
    stamps: Sequence[Stamp],
) -> Table:
    """Flatten a canvas with one layer for each entry of `halved_rims`, for an op's argument."""
    table = [slots, len(halved_rims), height, cells, padding, *[int(h) for h in halved_rims]]
    for stamp in stamps:
        table += [stamp.slot, stamp.layer, *[value for side in stamp.box for value in side]]
    return tuple(table)


def image_shape(table: Sequence[int]) -> tuple[int, int, int]:
    """The layers, rows and columns of one image."""
    _, layers, height, cells, padding = table[:5]
    return layers, height, cells + 2 * padding


@functools.lru_cache(256)
def decode(table: Table) -> Canvas:
    """The canvas of a table."""
    slots, layers, height, cells, padding = table[:5]
    rims = 1 - np.array(table[5 : 5 + layers]) / 2
    stamps = np.array(table[5 + layers :], np.int64).reshape(-1, 14)
    stamps = stamps[np.argsort(stamps[:, 1], kind="stable")]
    ends, signs, shifts = stamps[:, 2::3], stamps[:, 3::3], stamps[:, 4::3]
    extremes = np.array([[0, 0], [0, cells], [cells, cells]])
    left, right, top, bottom = np.moveaxis(shifts + signs * extremes[:, ends], -1, 0)
    reach = max(1 - (left + top).min(initial=1), (right + bottom).max(initial=0) - cells - 1, 0)
    return Canvas(slots, layers, height, cells, padding, rims, stamps, int(reach))
