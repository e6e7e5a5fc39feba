"""Orbits of the linked twist map, by default from seed 0, in stratified 70/30 splits.

The fixed settings were chosen on orbits from the seeds 100 and 101.
"""

import resource

import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.decomposition import PCA
from sklearn.model_selection import StratifiedShuffleSplit
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import SVC

from benchmarks.accuracy.peers import compare
from benchmarks.accuracy.protocol import Clock, Run, Search, Split, scores_of
from persunravel import Diagrams
from persunravel.datasets import orbits
from persunravel.estimators import (
    HilbertFeatures,
    HilbertLogisticRegression,
    HilbertSVC,
    LandmarkClassifier,
    join_channels,
)
from persunravel.nn import Rescale
from persunravel.persistence import AlphaPersistence, CubicalPersistence, DistanceToMeasure
from persunravel.rkhs import Kernel

SEARCH = Search([Kernel("rbf"), Kernel("laplace")], costs=(10, 30), whiten=30, folds=1)
DENSITY = {"pixel_columns": 24, "sqrt": True, "balance": True}


def _splits(y: np.ndarray, count: int) -> list[Split]:
    return list(StratifiedShuffleSplit(count, test_size=0.3, random_state=0).split(y, y))


def _alpha_and_density(clouds: torch.Tensor) -> Diagrams:
    """Alpha, sublevels of five distances to the measure, and superlevels of the smoothest two."""
    density = DistanceToMeasure(bounds=(0, 1), neighbours=[1, 3, 10, 30, 100], resolution=48)

    def channels(part: torch.Tensor) -> Diagrams:
        grids = density(part)
        hollows = CubicalPersistence(superlevel=True)(grids[:, 3:])
        return join_channels(AlphaPersistence()(part), CubicalPersistence()(grids), hollows)

    return Diagrams.cat([channels(part) for part in clouds.split(2500)])


def _alpha_models() -> dict[str, BaseEstimator]:
    # The second scale spreads out the short bars, which a linear range puts in a few pixels.
    two_scales = make_union(
        HilbertFeatures(balance=True, whiten=40),
        HilbertFeatures(balance=True, whiten=20, sqrt=True, rescale=Rescale.arctan(0.03)),
    )
    return {
        "HilbertLogisticRegression()": HilbertLogisticRegression(),
        "HilbertSVC()": HilbertSVC(),
        "HilbertFeatures at two scales, PCA, SVC": make_pipeline(
            two_scales, PCA(150, svd_solver="randomized", random_state=0), SVC(C=10, gamma=0.125)
        ),
    }


def alpha_alone(run: Run) -> None:
    clock, (clouds, labels) = Clock(), orbits()
    x, y = AlphaPersistence()(clouds), labels.numpy()
    clock.report("Diagrams")
    for name, model in _alpha_models().items() if "ours" in run.methods else ():
        clock.report(name, scores_of(model, x, y, _splits(y, 10)))
    features = [HilbertFeatures(pixel_columns=size) for size in (24, 40)]
    compare(run, x, y, _splits(y, 10), features, SEARCH, references=200)


def other_draws(run: Run) -> None:
    """Four more sets, with two splits each. The splits of one set share its luck."""
    clock, draws = Clock(), [orbits(seed=seed) for seed in range(1, 5)]
    sets = [(AlphaPersistence()(clouds), labels.numpy()) for clouds, labels in draws]
    clock.report("Diagrams")
    for name, model in _alpha_models().items():
        clock.report(
            name, [score for x, y in sets for score in scores_of(model, x, y, _splits(y, 2))]
        )


def with_density(run: Run) -> None:
    clock, (clouds, labels) = Clock(), orbits()
    x, y = _alpha_and_density(clouds), labels.numpy()
    clock.report("Diagrams")
    features = [HilbertFeatures(**DENSITY), HilbertFeatures(pixel_columns=24, sqrt=True)]
    compare(run, x, y, _splits(y, 10), features, SEARCH, references=50)


def hundred_thousand(run: Run) -> None:
    """The first model is the headline. Its time from points to score includes the diagrams'."""
    clock, (clouds, labels) = Clock(), orbits(20_000)
    x, y = _alpha_and_density(clouds), labels.numpy()
    clock.report("Diagrams")
    models = {
        "HilbertFeatures, PCA, SVC": make_pipeline(
            HilbertFeatures(**DENSITY, whiten=30),
            PCA(200, copy=False, iterated_power=1, random_state=0),
            SVC(C=30, gamma=0.25, cache_size=1000),
        ),
        "LandmarkClassifier, 2,000 landmarks": LandmarkClassifier(
            **DENSITY, n_landmarks=2000, selection="random", alpha=0.03
        ),
    }
    for name, model in models.items():
        scores = scores_of(model, x, y, _splits(y, 1))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        clock.report(name, scores, f"peak of the process {peak:.1f} GB")
