"""The bars of series, images and volumes."""

from collections.abc import Sequence

import numpy as np

from persunravel._engines.cubical.bars import grid_bars
from persunravel._engines.cubical.series import series_bars
from persunravel._engines.cubical.stars import star_of
from persunravel._engines.pairs import Array, Pairs
from persunravel._runtime.stopping import call_stoppable

#: Sites are numbered in 32 bits.
MOST_SITES = 2**31 - 1


def find_bars(
    images: Array | Sequence[Array],
    *,
    degrees: int,
    paired: bool,
    dtype: type,
    superlevel: bool,
    top: bool,
) -> Pairs:
    """The bars of images of 1 to 3 dimensions, whose pixels are `top` cells or else vertices."""
    pixels: Array
    if isinstance(images, np.ndarray):
        pixels = np.require(images, dtype, ["C", "W"]).reshape(-1)
        shapes = np.full((len(images), images.ndim - 1), images.shape[1:])
    else:
        pixels = np.concatenate(images, axis=None, dtype=dtype)
        shapes = np.array([image.shape for image in images])
    ndim = shapes.shape[1]
    sizes = np.zeros((len(images), degrees), np.int64)
    if ndim == 1:
        counts = np.zeros(len(images), np.int64)
        bars, places = series_bars(pixels, shapes.ravel(), counts, superlevel)
        sizes[:, 0] = counts
    else:
        padded = np.ones((len(shapes), 3), np.int64)
        padded[:, -ndim:] = shapes
        arguments = pixels, padded, star_of(ndim), sizes, superlevel, top, paired
        bars, places = call_stoppable(grid_bars, *arguments)
    return Pairs(bars.reshape(-1, 2), sizes.ravel(), places.reshape(-1, 2, 1) if paired else None)
