"""From point clouds, images, series and graphs to diagrams, with gradients."""

from persunravel.persistence._alpha import AlphaPersistence
from persunravel.persistence._clouds import Subsamples
from persunravel.persistence._cubical import CubicalPersistence
from persunravel.persistence._delay import DelayEmbedding
from persunravel.persistence._density import DistanceToMeasure
from persunravel.persistence._graph import GraphPersistence
from persunravel.persistence._heat_kernel import HeatKernelSignature
from persunravel.persistence._image_filtrations import HeightFiltration, RadialFiltration
from persunravel.persistence._rips import RipsPersistence
from persunravel.persistence._subsample import Subsample, subsample

__all__ = [
    "AlphaPersistence",
    "CubicalPersistence",
    "DelayEmbedding",
    "DistanceToMeasure",
    "GraphPersistence",
    "HeatKernelSignature",
    "HeightFiltration",
    "RadialFiltration",
    "RipsPersistence",
    "Subsample",
    "Subsamples",
    "subsample",
]
