"""Our representations beside gudhi's, on the same diagrams and splits and under the same models."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.base import clone

from benchmarks.accuracy import models, peers
from benchmarks.accuracy.protocol import Clock, Run, Split, accuracy
from persunravel import Diagrams
from persunravel.estimators import ExtremeBars, HilbertFeatures
from persunravel.rkhs import Whitening

#: From the training rows to two representations of all samples.
Views = Callable[[np.ndarray], list[torch.Tensor]]

NAMES = {
    "ours": "Hilbert bitmaps",
    "images": "gudhi's persistence images",
    "landscapes": "gudhi's landscapes",
}


class Comparison(NamedTuple):
    """A labelled set and its splits. The scores of every `group` splits are averaged into one."""

    run: Run
    x: Diagrams
    y: np.ndarray
    splits: Sequence[Split]
    group: int = 1

    def svms(
        self, features: Sequence[HilbertFeatures], search: models.Search, references: int | None
    ) -> None:
        """Report each method's tuned SVM. Ours is `HilbertSVC`, sharing work among its settings."""
        clock, y = Clock(), self.y
        for name, views in self._views(features):
            scores = [search.score(search.grams(views(a), a), y, (a, b)) for a, b in self.splits]
            clock.report(f"{name}, SVM", self._grouped(scores))
        if "wasserstein" in self.run.methods:
            grams = peers.wasserstein(self.x, 2 * len(search.kernels), references)
            scores = [search.score((g[:, a] for g in grams), y, (a, b)) for a, b in self.splits]
            note = f"Nyström, {references} diagrams" if references else ""
            clock.report("gudhi's sliced Wasserstein kernel, SVM", self._grouped(scores), note)

    def votes(self, features: Sequence[HilbertFeatures]) -> dict[str, list[np.ndarray]]:
        """Report the mean of boosted trees and a linear model, and return its test probabilities."""
        clock, y, means = Clock(), self.y, {}
        for name, views in self._views(features):
            members = []
            for split in self.splits:
                both, extremes = views(split[0]), self._extremes(split[0])
                members.append(
                    (models.trees(both, extremes, y, split), models.logistic(both, y, split))
                )
            means[name] = [np.mean(pair, 0) for pair in members]
            alone = [100 * np.mean(self.scores(member)) for member in zip(*members, strict=True)]
            note = "alone: trees {:.2f}, linear {:.2f}".format(*alone)
            clock.report(f"{name} and extreme bars, vote", self.scores(means[name]), note)
        return means

    def forests(self, features: HilbertFeatures) -> None:
        """Report a random forest on one view of each method."""
        clock = Clock()
        for name, views in self._views([features]):
            found = [
                models.forest(views(a)[0], self._extremes(a), self.y, (a, b))
                for a, b in self.splits
            ]
            clock.report(f"{name} and extreme bars, forest", self.scores(found))

    def at_scale(self, features: HilbertFeatures, model: Any, **theirs: Any) -> None:
        """Report one split and fixed settings. gudhi's vectors are balanced and whitened too."""
        clock, x, y, [(train, test)] = Clock(), self.x, self.y, self.splits
        for method in (method for method in NAMES if method in self.run.methods):
            if method == "ours":
                fitted = clone(features).fit(x[train])
                parts = (fitted.transform(x[rows]) for rows in (train, test))
            else:
                parts = _whitened(peers.vectors(x, theirs[method]), (train, test), features.whiten)
            score = clone(model).fit(next(parts), y[train]).score(next(parts), y[test])
            del parts
            clock.report(f"{NAMES[method]}, PCA, SVC", [score], clock.peak())

    def scores(self, probabilities: Sequence[np.ndarray]) -> np.ndarray:
        """The accuracies, from the test probabilities of each split."""
        pairs = zip(probabilities, self.splits, strict=True)
        return self._grouped([accuracy(found, self.y[test]) for found, (_, test) in pairs])

    def _grouped(self, scores: Sequence[float]) -> np.ndarray:
        return np.reshape(scores, (-1, self.group)).mean(1)

    def _extremes(self, train: np.ndarray) -> np.ndarray:
        return ExtremeBars().fit(self.x[train]).transform(self.x)

    def _views(self, features: Sequence[HilbertFeatures]) -> Iterator[tuple[str, Views]]:
        """Each method's name and views. gudhi's have as many as ours, and are computed here."""
        x = self.x
        theirs = {
            "images": [peers.images(power=1), peers.images(power=2)],
            "landscapes": [peers.landscapes(20, 50), peers.landscapes(5, 100)],
        }

        def ours(train: np.ndarray) -> list[torch.Tensor]:
            return [torch.from_numpy(clone(each).fit(x[train]).transform(x)) for each in features]

        if "ours" in self.run.methods:
            yield NAMES["ours"], ours
        for method in (method for method in theirs if method in self.run.methods):
            fixed = [peers.vectors(x, each).flatten(1) for each in theirs[method][: len(features)]]
            yield NAMES[method], lambda _, fixed=fixed: fixed


def _whitened(vectors: torch.Tensor, split: Split, axes: int) -> Iterator[np.ndarray]:
    """The training and the test rows of (samples, slots, values), with slots of equal variance."""
    few = vectors[np.random.default_rng(0).permutation(split[0])[:5000]]
    variances = few.var(0).sum(1, keepdim=True)
    scales = torch.where(variances > 0, variances.rsqrt(), 0)
    whitening = Whitening.fit(few := (few * scales).flatten(1), axes)
    scales /= whitening(few).var(0).sum().sqrt()
    for rows in split:
        chosen = vectors[rows].mul_(scales).flatten(1)
        for block in chosen.split(1000):
            block.copy_(whitening(block))
        yield chosen.numpy()
