"""How a method is scored and reported. Test labels are read for the final score alone."""

import re
import resource
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from sklearn.base import BaseEstimator, clone

from benchmarks.timing import row
from persunravel import Diagrams

#: The rows that train, and those that test.
Split = tuple[np.ndarray, np.ndarray]

RECIPES = Path(__file__).parents[2] / "docs" / "recipes.md"


def read_recipes() -> SimpleNamespace:
    """Run the manual's page of recipes, which also loads the kernels, and return its names."""
    blocks = re.findall(r"(?ms)^```python\n(.*?)^```", RECIPES.read_text(encoding="utf-8"))
    names: dict[str, object] = {}
    exec(compile("\n".join(blocks), RECIPES, "exec"), names)
    return SimpleNamespace(**names)


class Clock:
    """Prints a row of the table, with the wall time since the last."""

    def __init__(self) -> None:
        self.start = time.perf_counter()

    def report(self, method: str, scores: Sequence[float] = (), note: str = "") -> None:
        seconds = time.perf_counter() - self.start
        row(method, mean_and_spread(scores) if len(scores) else "", f"{seconds:,.1f} s", note)
        self.start = time.perf_counter()


def mean_and_spread(scores: Sequence[float], digits: int = 2) -> str:
    """The mean, and for several scores their standard deviation."""
    mean = f"{np.mean(scores):.{digits}f}"
    return mean if len(scores) == 1 else f"{mean} ± {np.std(scores, ddof=1):.{digits}f}"


def peak_memory() -> str:
    """The most memory that this process has held so far."""
    return f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.1f} GB"


def accuracies(
    model: BaseEstimator, x: Diagrams, y: np.ndarray, splits: Iterable[Split]
) -> list[float]:
    """The percentage of each split's test samples that a fresh fit gets right."""
    return [
        100 * clone(model).fit(x[train], y[train]).score(x[test], y[test]) for train, test in splits
    ]
