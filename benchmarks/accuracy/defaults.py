"""Each classifier as it comes, on small versions of the sets."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from sklearn.model_selection import StratifiedKFold

from benchmarks.accuracy.protocol import Split, accuracies, mean_and_spread
from benchmarks.accuracy.sets import GRAPH_SETS
from benchmarks.timing import heading, row
from benchmarks.workloads import read_mnist
from persunravel import Diagrams, datasets, estimators, persistence

MODELS = (
    estimators.HilbertSVC(),
    estimators.LandmarkClassifier(),
    estimators.HilbertGPClassifier(),
    estimators.HilbertLogisticRegression(),
)


class Task(NamedTuple):
    name: str
    x: Diagrams
    y: np.ndarray
    splits: list[Split]


def _folds(y: np.ndarray) -> list[Split]:
    return list(StratifiedKFold(3, shuffle=True, random_state=0).split(y, y))


def _orbits() -> Iterator[Task]:
    """The first orbit always trains: as it is, and then with one of its points far away."""
    clouds, labels = datasets.orbits(300)
    y = labels.numpy()
    splits = [(np.r_[0, train + 1], test + 1) for train, test in _folds(y[1:])]
    yield Task("1,500 orbits", persistence.AlphaPersistence()(clouds), y, splits)
    clouds[0, 0] = 100
    name = "The same, with one point moved to (100, 100)"
    yield Task(name, persistence.AlphaPersistence()(clouds), y, splits)


def _spheres() -> Task:
    """The demo's 20 + 60 clouds, for each of five seeds."""
    parts = []
    labels = []
    for seed in range(5):
        clouds, y = datasets.sphere_torus(seed=seed)
        subsamples = persistence.subsample(clouds, count=25, size=30, seed=seed)
        parts.append(persistence.AlphaPersistence(max_degree=2)(subsamples).merge(25))
        labels.append(y)
    splits = [(rows[:20], rows[20:]) for rows in np.arange(5 * 80).reshape(5, 80)]
    return Task("Spheres and tori", Diagrams.cat(parts), torch.cat(labels).numpy(), splits)


def _digits(data: Path) -> Task:
    """Each third of 900 digits trains in turn, and the rest tests."""
    images, y = read_mnist(data, "train")
    x = persistence.CubicalPersistence()(persistence.HeightFiltration(directions=4)(images[:900]))
    splits = [(third, rest) for rest, third in _folds(y[:900])]
    return Task("MNIST, 300 to train, 4 directions", x, y[:900], splits)


def _graphs(data: Path, name: str) -> Task:
    """Extended persistence of the heat kernel signatures at t = 0.1 and 10."""
    found = datasets.read_tu(data / "TU" / f"{name}.zip")
    heat = persistence.HeatKernelSignature(times=(0.1, 10))(found.edge_index, batch=found.batch)
    x = persistence.GraphPersistence(extended=True)(found.edge_index, heat, batch=found.batch)
    y = found.labels.numpy()
    return Task(name, x, y, _folds(y))


def table(data: Path) -> None:
    """Each cell has the accuracy, and the mean wall time of a fit with its score."""
    heading("defaults", "Set", *(f"`{model}`" for model in MODELS))
    tasks = [*_orbits(), _spheres(), _digits(data), *(_graphs(data, name) for name in GRAPH_SETS)]
    for name, x, y, splits in tasks:
        cells = []
        for model in MODELS:
            start = time.perf_counter()
            scores = accuracies(model, x, y, splits)
            seconds = (time.perf_counter() - start) / len(splits)
            cells.append(f"{mean_and_spread(scores, 1)}, {seconds:.2g} s")
        row(name, *cells)
