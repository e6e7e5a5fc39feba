"""The bars of a batch of images or volumes, in one call."""

import numpy as np

from persunravel._engines.arrays import Offsets, Values, grown, scratch
from persunravel._engines.cubical.grid import (
    CELL_BITS,
    Grid,
    framed,
    grid_of,
    in_type_of,
    pixel_from,
)
from persunravel._engines.cubical.pairing import pair_cells, pairs_of_degree
from persunravel._engines.cubical.sheets import Windows, next_sheet
from persunravel._engines.cubical.stars import Star
from persunravel._runtime.floats import FAR
from persunravel._runtime.jit import compiled, inlined, signed, stop_requested, unsigned
from persunravel._runtime.stopping import StopFlag


@compiled
def grid_bars(
    pixels: Values,
    shapes: Offsets,
    star: Star,
    sizes: Offsets,
    superlevel: bool,
    top: bool,
    paired: bool,
    stop: StopFlag,
) -> tuple[Values, Offsets]:
    """Return the bars and their pixels, both flat, and count them in `sizes`.

    Args:
        pixels: The images, flattened one after another.
        shapes: (images, 3) planes, rows and columns.
        star: The tables for their dimension.
        sizes: (images, degrees) zeros.
        superlevel: Negate the pixels.
        top: Pixels are top cells, and not vertices.
        paired: Find the pixels too. Otherwise there are none.
        stop: Once it is set, the result means nothing.
    """
    degrees = min(sizes.shape[1], star.ndim)
    wanted = ((1 << degrees) - 1) << (star.ndim - degrees if top else 0)
    images = len(shapes)
    starts = np.empty(images + 1, np.int64)
    starts[0] = 0
    for item in range(images):
        starts[item + 1] = starts[item] + shapes[item, 0] * shapes[item, 1] * shapes[item, 2]
    table = np.empty((4, images), np.int64)
    windows = Windows(table[0], table[1], table[2], table[3])
    bars = scratch(len(pixels) // 16, pixels.dtype)
    cells = scratch(len(bars) * paired, np.int64)
    used = signed(0)
    taken = np.empty(degrees, np.int64)

    end = signed(0)
    while end < images and not stop_requested(stop):
        first = end
        if starts[first] == starts[first + 1]:
            end += 1
            continue
        if star.ndim == 2:
            grid, values, end = next_sheet(
                pixels, starts, shapes, first, windows, star.offsets, superlevel, top
            )
        else:
            end += 1
            grid = grid_of(shapes[first, 0], shapes[first, 1], shapes[first, 2], star.offsets)
            values = framed(grid, pixels[starts[first] : starts[end]], superlevel, top)
            windows.first_pixels[first] = 0
            windows.first_sites[first] = grid.margin
        pairing = pair_cells(grid, star, values, wanted, stop)

        room = used + 2 * (len(pairing.components) + len(pairing.loops) + len(pairing.cavities))
        if room > len(bars):
            # The other images are likely to have as many bars a pixel.
            room = max(room, signed(1.1 * room * len(pixels) / starts[end]))
            bars = grown(bars[:used], room)
            cells = grown(cells[:used], len(bars)) if paired else cells
        for degree in range(degrees):
            taken[degree] = 0
        by_degree = (
            pairs_of_degree(pairing, star.ndim, signed(0), top),
            pairs_of_degree(pairing, star.ndim, signed(1), top),
            pairs_of_degree(pairing, star.ndim, signed(2), top),
        )
        used = _write_sheet(
            grid,
            values,
            by_degree,
            windows,
            shapes,
            first,
            end,
            top,
            taken,
            sizes,
            bars,
            cells,
            used,
        )
    return bars[:used], cells[:used]


@inlined
def _write_sheet(
    grid: Grid,
    values: Values,
    by_degree: tuple[Offsets, Offsets, Offsets],
    windows: Windows,
    shapes: Offsets,
    first: int,
    end: int,
    top: bool,
    taken: Offsets,
    sizes: Offsets,
    bars: Values,
    cells: Offsets,
    used: int,
) -> int:
    """Write the pairs that have a length, image after image. Return how much of `bars` is used.

    On a sheet, pairs come in the order of their basins' sites, so each image has a run of them.
    """
    far = in_type_of(values, FAR)
    sign = in_type_of(values, -1.0 if top else 1.0)
    zero = in_type_of(values, 0.0)
    for item in range(first, end):
        next_image = windows.first_sites[item + 1] if item + 1 < end else grid.size
        origin = windows.first_sites[item]
        corner = windows.first_pixels[item]
        columns = shapes[item, 2]
        for degree in range(len(taken)):
            pairs = by_degree[degree]
            before = used
            i = taken[degree]
            while i < len(pairs):
                born = pairs[unsigned(i), unsigned(top)] >> CELL_BITS
                # Site 0 is in the frame, so a bar that has no death dies at ∞.
                dies = max(pairs[unsigned(i), unsigned(not top)] >> CELL_BITS, 0)
                birth = sign * values[unsigned(born)] + zero  # −0 becomes 0.
                death = min(sign * values[unsigned(dies)], far) + zero
                if birth < death:
                    if born >= next_image:
                        break
                    bars[unsigned(used)] = birth if birth > -far else -np.inf
                    bars[unsigned(used + 1)] = death if death < far else np.inf
                    if len(cells):
                        killer = corner + pixel_from(grid, dies - origin, columns)
                        cells[unsigned(used)] = corner + pixel_from(grid, born - origin, columns)
                        cells[unsigned(used + 1)] = killer if death < far else -1
                    used += 2
                i += 1
            taken[degree] = i
            sizes[item, degree] = (used - before) // 2
    return used
