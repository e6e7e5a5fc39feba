"""Graph classification in ten repeats of ten-fold validation. Vertex labels are not used."""

import torch
from sklearn.model_selection import RepeatedStratifiedKFold

from benchmarks.accuracy.peers import compare
from benchmarks.accuracy.protocol import Run, Search
from persunravel import Diagrams
from persunravel.datasets import read_tu
from persunravel.estimators import HilbertFeatures
from persunravel.persistence import GraphPersistence, HeatKernelSignature
from persunravel.rkhs import Kernel

NAMES = ("MUTAG", "PROTEINS", "COX2", "IMDB-BINARY")
FEATURES = (HilbertFeatures(), HilbertFeatures(sqrt=True, balance=True))
SEARCH = Search([Kernel("linear"), Kernel("laplace", gamma=1)], costs=(1, 10), whiten=0, folds=3)


def published_diagrams(name: str, run: Run) -> None:
    """Extended persistence of the heat kernel signatures at t = 0.1 and 10."""
    graphs = read_tu(run.data / "TU" / f"{name}.zip")
    heat = HeatKernelSignature(times=(0.1, 10))(graphs.edge_index, batch=graphs.batch)
    x = GraphPersistence(extended=True)(graphs.edge_index, heat, batch=graphs.batch)
    _compare(run, x, graphs.labels)


def more_filtrations(name: str, run: Run) -> None:
    """Sublevel and superlevel persistence of four heat kernel signatures and the log-valence."""
    graphs = read_tu(run.data / "TU" / f"{name}.zip")
    heat = HeatKernelSignature(times=(0.1, 1, 10, 100))(graphs.edge_index, batch=graphs.batch)
    valences = graphs.edge_index[0].bincount(minlength=len(graphs.batch))
    values = torch.column_stack([heat, valences.log1p()])
    x = GraphPersistence()(graphs.edge_index, torch.hstack([values, -values]), batch=graphs.batch)
    _compare(run, x, graphs.labels)


def _compare(run: Run, x: Diagrams, labels: torch.Tensor) -> None:
    y = labels.numpy()
    splits = RepeatedStratifiedKFold(n_splits=10, n_repeats=10, random_state=0).split(y, y)
    compare(run, x, y, list(splits), FEATURES, SEARCH, group=10)
