"""An image or a volume in a frame.

With a frame one pixel wide, every pixel has all its neighbours, at fixed steps in one flat array.
Consecutive rows share a frame pixel, and consecutive planes a frame row.

The engine knows only pixels as vertices, for which the frame is +∞ and never enters. Pixels as top
cells are the dual (Garin et al., 2020): negate the values and let the frame enter first. Then a bar
(a, b) of degree k stands for the bar (−b, −a) of degree ndim − 1 − k.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from persunravel._engines.arrays import Offsets, Scalar, Values, scratch
from persunravel._runtime.floats import FAR
from persunravel._runtime.jit import inlined, signed, subroutine, unsigned

#: A cell is named by the site of its highest corner, shifted by these bits, and its number there.
CELL_BITS = 5
CELL_MASK = 2**CELL_BITS - 1


class Grid(NamedTuple):
    """Where the pixels lie in the flat array. A place in that array is a site.

    Attributes:
        planes: The image's shape, with `rows` and `columns`.
        row_step: The sites from one row to the next.
        plane_step: The sites from one plane to the next.
        margin: The site of the first pixel. As many sites follow the last plane.
        size: The number of sites.
        steps: From a site to the far corner of each cell of its star, and then a 0.
    """

    planes: int
    rows: int
    columns: int
    row_step: int
    plane_step: int
    margin: int
    size: int
    steps: Offsets


@subroutine
def grid_of(planes: int, rows: int, columns: int, offsets: Offsets) -> Grid:
    """The grid of a shape, for the `offsets` of a `Star`."""
    row_step = columns + 1
    plane_step = (rows + 1) * row_step
    steps = np.empty(len(offsets) + 1, np.int64)
    steps[len(offsets)] = 0
    for cell in range(len(offsets)):
        steps[cell] = offsets[cell, 0] * plane_step + offsets[cell, 1] * row_step + offsets[cell, 2]
    margin = steps[len(offsets) - 1]
    size = planes * plane_step + 2 * margin
    return Grid(planes, rows, columns, row_step, plane_step, margin, size, steps)


@inlined
def pixel_at(grid: Grid, site: int) -> int:
    """The index in the flattened image of the pixel at a site."""
    return pixel_from(grid, site - grid.margin, grid.columns)


@inlined
def pixel_from(grid: Grid, sites: int, columns: int) -> int:
    """How many pixels lie in so many sites from a first pixel, in an image of so many columns."""
    rows = signed(np.uint32(sites) // np.uint32(grid.row_step))
    pixels = sites + rows * (columns - grid.row_step)
    if grid.planes > 1:
        pixels -= signed(np.uint32(sites) // np.uint32(grid.plane_step)) * columns
    return pixels


@inlined
def lowest_bit(bits: int) -> int:
    return signed(trailing_zeros(signed(bits)))


@inlined
def append_cells(cells: Offsets, count: int, site: int, bits: int) -> int:
    """Append some cells of a site's star, and return the new count. `cells` needs 2 to spare."""
    # Whether there is a second cell is hard to predict, so two are written in any case.
    while True:
        for _ in range(2):
            cells[unsigned(count)] = site << CELL_BITS | lowest_bit(bits)
            count += bits != 0
            bits &= bits - 1
        if bits == 0:
            return count


@inlined
def fill_frame(grid: Grid, sites: NDArray[Scalar], value: float) -> None:
    """Set the entries of the frame's sites."""
    done = 0
    for plane in range(grid.planes):
        first = grid.margin + plane * grid.plane_step
        for site in range(done, first):
            sites[unsigned(site)] = value
        done = first + grid.rows * grid.row_step
        for row in range(grid.rows):
            sites[unsigned(first + row * grid.row_step + grid.columns)] = value
    for site in range(done, len(sites)):
        sites[unsigned(site)] = value


@inlined
def in_type_of(values: Values, number: float) -> float:
    """A constant that does not widen float32 arithmetic to float64."""
    return values.dtype.type(number)  # type: ignore[return-value]


@inlined
def level_of(pixel: float, sign: float, far: float) -> float:
    """When a pixel enters: at `sign` times its value, within ±`far`. A pixel of +∞ never does."""
    level = sign * pixel if pixel < far else far
    level = level if level < far else far
    return level if level > -far else -far


@inlined
def write_levels(
    pixels: Values, pixel: int, values: Values, site: int, count: int, superlevel: bool, dual: bool
) -> None:
    """Write the levels of `count` pixels, from `pixel` on, to their sites. The dual's are negated."""
    sign = in_type_of(pixels, -1.0 if superlevel else 1.0)
    flip = in_type_of(pixels, -1.0 if dual else 1.0)
    far = in_type_of(pixels, FAR)
    for i in range(count):
        values[unsigned(site + i)] = flip * level_of(pixels[unsigned(pixel + i)], sign, far)


@subroutine
def framed(grid: Grid, pixels: Values, superlevel: bool, dual: bool) -> Values:
    """The levels of the flat pixels at their sites, negated if `dual`. Only the frame is infinite."""
    values = scratch(grid.size, pixels.dtype)
    for plane in range(grid.planes):
        for row in range(grid.rows):
            pixel = (plane * grid.rows + row) * grid.columns
            site = grid.margin + plane * grid.plane_step + row * grid.row_step
            write_levels(pixels, pixel, values, site, grid.columns, superlevel, dual)
    fill_frame(grid, values, -np.inf if dual else np.inf)
    return values
