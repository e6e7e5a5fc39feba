"""How a method is scored and reported. Test labels are read for the final score alone."""

import resource
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from benchmarks.timing import row
from persunravel import Diagrams

METHODS = ("ours", "images", "landscapes", "wasserstein")

Split = tuple[np.ndarray, np.ndarray]


class Run(NamedTuple):
    """The command line: where the data are, and which of `METHODS` to run."""

    data: Path
    methods: Sequence[str]


class Clock:
    """Prints a row of the table, with the wall time since the last."""

    def __init__(self) -> None:
        self.start = time.perf_counter()

    def report(self, method: str, scores: Sequence[float] = (), note: str = "") -> None:
        """The spread is the standard deviation over `scores`."""
        before, self.start = self.start, time.perf_counter()
        percent = f"{100 * np.mean(scores):.2f}" if len(scores) else ""
        if len(scores) > 1:
            percent += f" ± {100 * np.std(scores, ddof=1):.2f}"
        row(method, percent, len(scores) or "", f"{self.start - before:,.1f} s", note)

    @staticmethod
    def peak() -> str:
        """A note on the most memory that this process has held so far."""
        return f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.1f} GB"


def accuracy(probabilities: np.ndarray, labels: np.ndarray) -> float:
    return float(np.mean(probabilities.argmax(1) == labels))


def scores_of(model: Any, x: Diagrams, y: np.ndarray, splits: Iterable[Split]) -> list[float]:
    return [clone(model).fit(x[a], y[a]).score(x[b], y[b]) for a, b in splits]
