"""The manual's recipes on whole sets, each beside the alternatives that a user would weigh."""

from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedShuffleSplit

from benchmarks.accuracy.protocol import Clock, Split, accuracies, peak_memory
from benchmarks.workloads import read_mnist
from examples.molecules import COVALENT_RADII
from persunravel import Diagrams, datasets
from persunravel.estimators import HilbertLogisticRegression, HilbertSVC
from persunravel.persistence import AlphaPersistence

GRAPH_SETS = ("MUTAG", "PROTEINS", "COX2", "IMDB-BINARY")


def _orbits(per_class: int, splits: int) -> tuple[torch.Tensor, np.ndarray, list[Split]]:
    clouds, labels = datasets.orbits(per_class, seed=0)
    y = labels.numpy()
    splitter = StratifiedShuffleSplit(splits, test_size=0.3, random_state=0)
    return clouds, y, list(splitter.split(y, y))


def orbit5k(recipes: SimpleNamespace, data: Path) -> None:
    """Alpha diagrams alone."""
    clouds, y, splits = _orbits(1000, splits=10)
    clock = Clock()
    x = AlphaPersistence()(clouds)
    clock.report("Diagrams")
    clock.report("Recipe: the vote", accuracies(recipes.vote(0.1), x, y, splits))
    for model in (HilbertSVC(), HilbertLogisticRegression()):
        clock.report(f"`{model}`", accuracies(model, x, y, splits))


def orbit5k_density(recipes: SimpleNamespace, data: Path) -> None:
    """With the channels of the density."""
    clouds, y, splits = _orbits(1000, splits=10)
    clock = Clock()
    x = recipes.cloud_diagrams(clouds)
    clock.report("Diagrams")
    clock.report("Recipe", accuracies(recipes.cloud_model, x, y, splits))
    bitmaps = clone(recipes.cloud_model).set_params(features="bitmap", pixel_columns=20)
    clock.report("The same on bitmaps of 20 columns", accuracies(bitmaps, x, y, splits))
    clock.report("`HilbertSVC()`", accuracies(HilbertSVC(), x, y, splits))


def _large_set(
    recipes: SimpleNamespace,
    diagrams_of: Callable[[torch.Tensor], Diagrams],
    features: BaseEstimator,
    parts: tuple[torch.Tensor, ...],
    y: np.ndarray,
    split: Split,
) -> np.ndarray:
    """Report each stage from raw data to the score, and return the features."""
    train, _ = split
    whole = Clock()
    clock = Clock()
    x = Diagrams.cat([diagrams_of(part) for part in parts])
    clock.report("Diagrams")
    vectors = clone(features).fit(x[train]).transform(x)
    clock.report("Features")
    score = _perceptron(recipes, vectors, y, split)
    clock.report("Perceptron")
    whole.report("Recipe, from raw data to the score", [score], peak_memory())
    return vectors


def _perceptron(
    recipes: SimpleNamespace, vectors: np.ndarray, y: np.ndarray, split: Split
) -> float:
    train, test = split
    predict = recipes.fit_perceptron(vectors[train], y[train])
    return 100 * np.mean(predict(vectors[test]).numpy() == y[test])


def orbit100k(recipes: SimpleNamespace, data: Path) -> None:
    clouds, y, [split] = _orbits(20_000, splits=1)
    parts = clouds.split(1000)
    _large_set(recipes, recipes.cloud_diagrams, recipes.cloud_features, parts, y, split)


def mnist(recipes: SimpleNamespace, data: Path) -> None:
    """The official split."""
    train_images, train_labels = read_mnist(data, "train")
    test_images, test_labels = read_mnist(data, "t10k")
    parts = torch.cat([train_images, test_images]).split(250)
    y = np.concatenate([train_labels, test_labels])
    split = tuple(np.split(np.arange(len(y)), [len(train_labels)]))
    vectors = _large_set(recipes, recipes.image_diagrams, recipes.image_features, parts, y, split)
    clock = Clock()
    for name, half in zip(("bitmaps", "images"), np.hsplit(vectors, 2), strict=True):
        clock.report(f"The perceptron on the {name} alone", [_perceptron(recipes, half, y, split)])


def graphs(recipes: SimpleNamespace, data: Path) -> None:
    """Ten repeats of ten-fold validation. The spread is over the repeats."""
    for name in GRAPH_SETS:
        found = datasets.read_tu(data / "TU" / f"{name}.zip")
        clock = Clock()
        x = recipes.graph_diagrams(found.edge_index, found.batch)
        y = found.labels.numpy()
        splits = RepeatedStratifiedKFold(n_splits=10, n_repeats=10, random_state=0).split(y, y)
        folds = accuracies(recipes.graph_model, x, y, splits)
        clock.report(name, np.reshape(folds, (10, 10)).mean(1))


def qm7(recipes: SimpleNamespace, data: Path) -> None:
    """Mean absolute errors in kcal/mol, over five splits with 1,000 molecules to train."""
    with np.load(data / "QM7" / "qm7.npz") as file:
        cuts = np.cumsum(file["sizes"])[:-1]
        positions = np.split(file["positions"], cuts)
        elements = np.split(file["elements"], cuts)
        energies = file["energies"]
    weights = [np.array([COVALENT_RADII[name] ** 2 for name in names]) for names in elements]
    alpha = AlphaPersistence(max_degree=2)
    kinds = {
        "Recipe: pairs of elements": lambda: recipes.molecule_diagrams(positions, elements),
        "One alpha diagram, weighted by covalent radii": lambda: alpha(positions, weights=weights),
        "One alpha diagram": lambda: alpha(positions),
    }
    for name, diagrams in kinds.items():
        clock = Clock()
        x = diagrams()
        errors = []
        for seed in range(5):
            train, test = np.split(np.random.default_rng(seed).permutation(len(x)), [1000])
            model = clone(recipes.molecule_model).fit(x[train], energies[train])
            errors.append(np.abs(model.predict(x[test]) - energies[test]).mean())
        clock.report(name, errors)
