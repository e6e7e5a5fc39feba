"""Orbits of the linked twist map, by default from seed 0, in stratified 70/30 splits.

The fixed settings were chosen on orbits from the seeds 100 to 102.
"""

import numpy as np
import torch
from sklearn.model_selection import StratifiedShuffleSplit

from benchmarks.accuracy import network, peers
from benchmarks.accuracy.comparisons import NAMES, Comparison
from benchmarks.accuracy.models import Search, reduced_svm
from benchmarks.accuracy.protocol import Clock, Run, Split, scores_of
from persunravel import Diagrams
from persunravel.datasets import orbits
from persunravel.estimators import (
    HilbertFeatures,
    HilbertLogisticRegression,
    HilbertSVC,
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


def _alpha_models(run: Run, seed: int, splits: int) -> Comparison:
    """The default estimators, and the headline: the mean of trees, a linear model and a network."""
    clock, (clouds, labels) = Clock(), orbits(seed=seed)
    x, y = AlphaPersistence()(clouds), labels.numpy()
    both = Comparison(run, x, y, _splits(y, splits))
    clock.report(f"Diagrams, seed {seed}")
    rescale = Rescale.arctan(0.1)
    means = both.votes([HilbertFeatures(rescale=rescale, sqrt=sqrt) for sqrt in (False, True)])
    if "ours" in run.methods:
        clock = Clock()
        found = [network.probabilities(Rescale.arctan(0.06)(x), y, split) for split in both.splits]
        clock.report("ConvBiplane network", both.scores(found))
        found = [2 * pair + one for pair, one in zip(means[NAMES["ours"]], found, strict=True)]
        clock.report("Our vote, with the network as a third", both.scores(found))
        for model in (HilbertLogisticRegression(), HilbertSVC()):
            clock.report(repr(model), scores_of(model, x, y, both.splits))
    return both


def alpha_alone(run: Run) -> None:
    features = [HilbertFeatures(pixel_columns=size) for size in (24, 40)]
    _alpha_models(run, seed=0, splits=10).svms(features, SEARCH, references=200)


def other_draws(run: Run) -> None:
    """Four more sets, with one split each. The splits of one set share its luck."""
    for seed in range(1, 5):
        _alpha_models(run, seed, splits=1)


def _density(run: Run, per_class: int, splits: int) -> Comparison:
    clock, (clouds, labels) = Clock(), orbits(per_class)
    x, y = _alpha_and_density(clouds), labels.numpy()
    clock.report("Diagrams")
    return Comparison(run, x, y, _splits(y, splits))


def with_density(run: Run) -> None:
    features = [HilbertFeatures(**DENSITY), HilbertFeatures(pixel_columns=24, sqrt=True)]
    _density(run, 1000, splits=10).svms(features, SEARCH, references=50)


def hundred_thousand(run: Run) -> None:
    """The time from points to score is that of the diagrams plus that of one row."""
    _density(run, 20_000, splits=1).at_scale(
        HilbertFeatures(**DENSITY, whiten=30),
        reduced_svm(200, cost=30, gamma=0.25),
        images=peers.images(),
        landscapes=peers.landscapes(10, 50),
    )
