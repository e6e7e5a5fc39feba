"""The primitives on the CPU: serial Numba kernels, run from a pool of threads."""

from persunravel._ops.cpu.arrays import within
from persunravel._ops.cpu.lookup import measure, paint_slopes
from persunravel._ops.cpu.netting import net_weights
from persunravel._ops.cpu.routes import overlap_slopes, overlaps
from persunravel._ops.cpu.splat import paint

__all__ = [
    "measure",
    "net_weights",
    "overlap_slopes",
    "overlaps",
    "paint",
    "paint_slopes",
    "within",
]
