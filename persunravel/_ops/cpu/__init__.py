"""The primitives on the CPU: serial Numba kernels, run from a pool of threads."""

from persunravel._ops.cpu.arrays import within
from persunravel._ops.cpu.netting import net_weights
from persunravel._ops.cpu.raster import measure, paint, paint_gradient
from persunravel._ops.cpu.routes import overlaps, overlaps_gradient
from persunravel._ops.cpu.stretching import extents, stretch
from persunravel._ops.cpu.vectors import (
    bump_sums,
    bump_sums_gradient,
    gaussian_images,
    gaussian_images_gradient,
    highest_tents,
    highest_tents_gradient,
    trapezoids,
    trapezoids_gradient,
)

__all__ = [
    "bump_sums",
    "bump_sums_gradient",
    "extents",
    "gaussian_images",
    "gaussian_images_gradient",
    "highest_tents",
    "highest_tents_gradient",
    "measure",
    "net_weights",
    "overlaps",
    "overlaps_gradient",
    "paint",
    "paint_gradient",
    "stretch",
    "trapezoids",
    "trapezoids_gradient",
    "within",
]
