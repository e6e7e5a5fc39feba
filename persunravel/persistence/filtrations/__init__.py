"""What comes before a persistence layer: from raw data to the values or points that it filters."""

from persunravel.persistence.filtrations._delay import DelayEmbedding
from persunravel.persistence.filtrations._density import DistanceToMeasure
from persunravel.persistence.filtrations._heat_kernel import HeatKernelSignature
from persunravel.persistence.filtrations._images import HeightFiltration, RadialFiltration
from persunravel.persistence.filtrations._kernel_density import KernelDensity
from persunravel.persistence.filtrations._subsample import (
    FarthestPoints,
    Subsample,
    farthest_points,
    subsample,
)

__all__ = [
    "DelayEmbedding",
    "DistanceToMeasure",
    "FarthestPoints",
    "HeatKernelSignature",
    "HeightFiltration",
    "KernelDensity",
    "RadialFiltration",
    "Subsample",
    "farthest_points",
    "subsample",
]
