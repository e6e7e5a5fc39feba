"""The primitives in plain torch: the reference, and the back end for devices without their own."""

from persunravel._ops.plain.intervals import within
from persunravel._ops.plain.netting import net_weights
from persunravel._ops.plain.pairs import overlap_slopes, overlaps
from persunravel._ops.plain.raster import measure, paint, paint_slopes

__all__ = [
    "measure",
    "net_weights",
    "overlap_slopes",
    "overlaps",
    "paint",
    "paint_slopes",
    "within",
]
