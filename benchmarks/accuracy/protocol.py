"""How a method is tuned, scored and reported. Test labels are read for the final score alone."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import sklearn
import torch
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC

from benchmarks.timing import row
from persunravel import Diagrams
from persunravel.estimators import HilbertFeatures
from persunravel.rkhs import Kernel, Whitening

METHODS = ("ours", "images", "landscapes", "wasserstein")

Split = tuple[np.ndarray, np.ndarray]


class Run(NamedTuple):
    """The command line: where the data are, and which of `METHODS` to run."""

    data: Path
    methods: Sequence[str]


class Clock:
    """Prints a row of the table, with the time since the last."""

    def __init__(self) -> None:
        self.start = (time.perf_counter(), time.process_time())

    def report(self, method: str, scores: Sequence[float] = (), note: str = "") -> None:
        """The spread is the standard deviation over `scores`."""
        before, self.start = self.start, (time.perf_counter(), time.process_time())
        accuracy = f"{100 * np.mean(scores):.2f}" if len(scores) else ""
        if len(scores) > 1:
            accuracy += f" ± {100 * np.std(scores, ddof=1):.2f}"
        times = (f"{now - then:,.1f} s" for now, then in zip(self.start, before, strict=True))
        row(method, accuracy, len(scores) or "", *times, note)


def scores_of(model: Any, x: Diagrams, y: np.ndarray, splits: Iterable[Split]) -> list[float]:
    return [clone(model).fit(x[a], y[a]).score(x[b], y[b]) for a, b in splits]


class Search(NamedTuple):
    """An SVM's settings to try, on top of two representations of the diagrams for every method."""

    kernels: Sequence[Kernel]
    costs: Sequence[float]
    whiten: int
    #: How many folds of a three-fold split of the training set validate.
    folds: int

    def grams(self, views: Iterable[torch.Tensor], train: np.ndarray) -> Iterator[torch.Tensor]:
        """For each view's vectors and each kernel, the (all samples, training samples) matrix."""
        for view in views:
            vectors = view[:, view.amax(0) > view.amin(0)]  # Constants change no distance.
            if self.whiten:
                vectors = Whitening.fit(vectors[train], self.whiten)(vectors)
            units = Kernel().fit(vectors[train])
            products = units.products(vectors, vectors[train])
            for kernel in self.kernels:
                yield kernel.of_products(*(part / units.variance for part in products))

    def score(self, grams: Iterable[torch.Tensor], y: np.ndarray, split: Split) -> float:
        """The test accuracy of the matrix and cost that validate best on the training set."""
        train, test = split
        folds = list(StratifiedKFold(3, shuffle=True, random_state=0).split(train, y[train]))

        def accuracy(gram: np.ndarray, cost: float, fitted: Any, judged: np.ndarray) -> float:
            svm = SVC(kernel="precomputed", C=cost).fit(
                gram[train[fitted]][:, fitted], y[train[fitted]]
            )
            return float(np.mean(svm.predict(gram[judged][:, fitted]) == y[judged]))

        best: tuple[float, Any, float] = (-1, None, 0)
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            for gram in map(torch.Tensor.numpy, grams):
                for cost in self.costs:
                    hits = sum(accuracy(gram, cost, a, train[b]) for a, b in folds[: self.folds])
                    best = max(best, (hits, gram, cost), key=lambda candidate: candidate[0])
            return accuracy(*best[1:], slice(None), test)


#: From the training rows to the candidate Gram matrices.
Candidates = Callable[[np.ndarray], Iterable[torch.Tensor]]


def hilbert(x: Diagrams, features: Sequence[HilbertFeatures], search: Search) -> Candidates:
    """What `HilbertSVC` computes, with the features and Gram matrices shared among its settings."""

    def grams(train: np.ndarray) -> Iterable[torch.Tensor]:
        views = (torch.from_numpy(clone(each).fit(x[train]).transform(x)) for each in features)
        return search.grams(views, train)

    return grams
