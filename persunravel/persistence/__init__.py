"""From point clouds, images, series and graphs to diagrams, with gradients."""

import importlib
import sys

from persunravel.persistence._alpha import AlphaPersistence
from persunravel.persistence._cubical import CubicalPersistence
from persunravel.persistence._graph import GraphPersistence
from persunravel.persistence._inputs.clouds import Subsamples
from persunravel.persistence._inputs.steps import Graph, split_graphs
from persunravel.persistence._rips import RipsPersistence
from persunravel.persistence.filtrations import (
    DelayEmbedding,
    DistanceToMeasure,
    FarthestPoints,
    HeatKernelSignature,
    HeightFiltration,
    KernelDensity,
    RadialFiltration,
    Subsample,
    farthest_points,
    subsample,
)

__all__ = [
    "AlphaPersistence",
    "CubicalPersistence",
    "DelayEmbedding",
    "DistanceToMeasure",
    "FarthestPoints",
    "Graph",
    "GraphPersistence",
    "HeatKernelSignature",
    "HeightFiltration",
    "KernelDensity",
    "RadialFiltration",
    "RipsPersistence",
    "Subsample",
    "Subsamples",
    "farthest_points",
    "split_graphs",
    "subsample",
]

# Pickles of release 0.1 name their classes by these modules.
for _stored, _home in {
    "_clouds": "_inputs.clouds",
    "_delay": "filtrations",
    "_density": "filtrations",
    "_heat_kernel": "filtrations",
    "_image_filtrations": "filtrations",
    "_subsample": "filtrations",
}.items():
    sys.modules[f"{__name__}.{_stored}"] = importlib.import_module(f"{__name__}.{_home}")
