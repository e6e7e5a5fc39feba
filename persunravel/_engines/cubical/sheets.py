"""Several small images in one frame, each cropped to the pixels that enter.

A small image takes less time than the allocations and the short loops round it. So images are laid
one below another on a sheet, with a row of frame between them, and the sheet is paired as one.
"""

from typing import NamedTuple

import numpy as np

from persunravel._engines.arrays import Offsets, Values, scratch
from persunravel._engines.cubical.grid import Grid, fill_frame, grid_of, in_type_of, write_levels
from persunravel._runtime.floats import FAR
from persunravel._runtime.jit import inlined, signed, subroutine, unsigned

#: A sheet of several images has at most this many sites, so that its arrays stay in the cache.
_MOST_SITES = 2**13


class Windows(NamedTuple):
    """For each image of a batch, the box round its pixels that enter, and its place on its sheet.

    Attributes:
        first_pixels: The box's first pixel, in the flattened image.
        rows: The box's height, with `columns` for its width.
        first_sites: The site of that pixel.
    """

    first_pixels: Offsets
    rows: Offsets
    columns: Offsets
    first_sites: Offsets


@subroutine
def next_sheet(
    pixels: Values,
    starts: Offsets,
    shapes: Offsets,
    first: int,
    windows: Windows,
    offsets: Offsets,
    superlevel: bool,
    dual: bool,
) -> tuple[Grid, Values, int]:
    """Frame the images from `first` on, as many as fit, and write their `windows`.

    Returns:
        What `grid_of` and `framed` give for one image, and the first image that is left.
    """
    height = 0
    width = 1
    end = first
    while end < len(shapes):
        _crop(pixels[starts[end] : starts[end + 1]], shapes[end, 2], windows, end)
        taller = height + windows.rows[end] + 1
        wider = max(width, windows.columns[end])
        if end > first and taller * (wider + 1) > _MOST_SITES:
            break
        height = taller
        width = wider
        end += 1

    grid = grid_of(signed(1), height - 1, width, offsets)
    values = scratch(grid.size, pixels.dtype)
    frame = in_type_of(pixels, -np.inf if dual else np.inf)
    if end - first > 1:
        for site in range(len(values)):
            values[site] = frame
    else:  # One image covers all the rest, and may be large.
        fill_frame(grid, values, frame)
    site = grid.margin
    for item in range(first, end):
        windows.first_sites[item] = site
        pixel = starts[item] + windows.first_pixels[item]
        for _ in range(windows.rows[item]):
            write_levels(pixels, pixel, values, site, windows.columns[item], superlevel, dual)
            pixel += shapes[item, 2]
            site += grid.row_step
        site += grid.row_step
    return grid, values, end


@inlined
def _crop(image: Values, columns: int, windows: Windows, item: int) -> None:
    """Find the box of a flattened image. It is empty if no pixel enters."""
    far = in_type_of(image, FAR)
    first = 0
    while first < len(image) and image[unsigned(first)] >= far:
        first += 1
    if first == len(image):
        windows.first_pixels[item] = windows.rows[item] = windows.columns[item] = 0
        return
    last = len(image) - 1
    while image[unsigned(last)] >= far:
        last -= 1
    top = first - first % columns
    rows = (last - top) // columns + 1
    left = signed(0)
    while not _any_enters(image, top + left, columns, rows):
        left += 1
    right = columns - 1
    while not _any_enters(image, top + right, columns, rows):
        right -= 1
    windows.first_pixels[item] = top + left
    windows.rows[item] = rows
    windows.columns[item] = right - left + 1


@inlined
def _any_enters(image: Values, first: int, step: int, count: int) -> bool:
    far = in_type_of(image, FAR)
    found = False
    for i in range(count):
        found |= image[unsigned(first + i * step)] < far
    return found
