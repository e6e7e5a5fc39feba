"""The primitives in Triton, for CUDA devices.

The host never reads the device: shapes alone choose an algorithm and size its grid. Sums are taken
in float64 in a fixed order, or in integers, so a result is the same from run to run.
"""

from persunravel._ops.cuda.gram import overlap_slopes, overlaps
from persunravel._ops.cuda.raster import measure, paint, paint_slopes
from persunravel._ops.plain import net_weights, within

__all__ = [
    "measure",
    "net_weights",
    "overlap_slopes",
    "overlaps",
    "paint",
    "paint_slopes",
    "within",
]
