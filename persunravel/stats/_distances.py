"""`pairwise_distances`: the matrix that clustering, embeddings and outlier detection start from."""

import functools
import math
import warnings
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from persunravel import functional
from persunravel._runtime.memory import check_memory
from persunravel._runtime.progress import progress_bar, ticker
from persunravel._solvers.modes import default_modes
from persunravel.diagrams import Diagrams
from persunravel.nn import Rescale
from persunravel.rkhs import Kernel
from persunravel.stats._samples import read_group

_METRICS = ("hilbert", "wasserstein", "bottleneck")

#: About so many bars are matched in one call. They stay in cache, and repay the call's fixed cost.
_BLOCK = 2**15


@default_modes()
def pairwise_distances(
    x: Diagrams,
    y: Diagrams | None = None,
    *,
    metric: str = "hilbert",
    p: float = 1,
    ground: float = math.inf,
    rescale: Rescale | None = None,
    progress: bool = True,
) -> NDArray[np.float64]:
    """The (len(x), len(y)) distances between raw diagrams, for scikit-learn's `metric="precomputed"`.

    Without y the matrix is exactly symmetric, with zeros on its diagonal. For diagrams of k bars, an
    entry costs O(k log k) under "hilbert", and about O(k²) under the two matchings.

    Args:
        x: The diagrams of the rows.
        y: Those of the columns, by default x.
        metric: "hilbert", the distance under the Hilbert kernel after rescaling; "wasserstein"; or
            "bottleneck". The last two are in the diagrams' own units, and take no weighted diagrams.
        p: The exponent of "wasserstein", at least 1.
        ground: The norm in which the matchings measure a move: 1, 2 or ∞.
        rescale: A map for both sides. For "hilbert" the default is fitted on the columns, so
            `pairwise_distances(new, train)` has the units of `pairwise_distances(train)`.
        progress: Show a bar in the terminal when the matchings take long.

    Example:
        >>> x = Diagrams.from_arrays([[[(0, 4)]], [[(0, 5), (1, 2)]]])
        >>> pairwise_distances(x, metric="wasserstein")
        array([[0. , 1.5],
               [1.5, 0. ]])
    """
    if metric not in _METRICS:
        raise ValueError(f"metric must be one of {_METRICS}, but got {metric!r}.")
    if (p != 1 and metric != "wasserstein") or (ground != math.inf and metric == "hilbert"):
        raise ValueError(
            f'p is for "wasserstein", and ground for the two matchings, but metric is {metric!r}.'
        )
    x = read_group(x, "x")
    y = None if y is None else read_group(y, "y")
    columns = x if y is None else y
    check_memory("The distances and their scratch", (3, len(x), len(columns)), x.dtype, x.device)
    if rescale is None and metric == "hilbert":
        rescale = Rescale.fit(columns)
    if rescale is not None:
        x = rescale(x)
        y = None if y is None else rescale(y)

    if metric == "hilbert":
        both, of_rows, of_columns = Kernel("linear").products(x, y)
        matrix = (of_rows + of_columns - 2 * both).clamp_(min=0).sqrt_()
    else:
        distance: Callable[..., Tensor] = functional.bottleneck_distance
        if metric == "wasserstein":
            distance = functools.partial(functional.wasserstein_distance, p=p)
        with progress_bar("Distances" if progress else None):
            matrix = _by_pairs(functools.partial(distance, ground=ground, progress=False), x, y)
        _warn_if_infinite(matrix)
    if y is None:
        matrix = matrix.triu_(1) + matrix.T
    return matrix.numpy()


def _by_pairs(
    distance: Callable[[Diagrams, Diagrams], Tensor], x: Diagrams, y: Diagrams | None
) -> Tensor:
    """A block of pairs at a time, which the threads share. Without y, only the upper triangle."""
    if y is None:
        y = x
        entries = torch.ones(len(x), len(x), dtype=torch.bool).triu_(1).flatten().nonzero()[:, 0]
    else:
        entries = torch.arange(len(x) * len(y))
    bars_of_pair = x.bar_count / len(x) + y.bar_count / len(y)
    pairs = max(16 * torch.get_num_threads(), int(_BLOCK / (1 + bars_of_pair)))
    matrix = torch.zeros(len(x), len(y), dtype=torch.float64)
    tick = ticker(len(entries))
    for start in range(0, len(entries), pairs):
        block = entries[start : start + pairs]
        rows = block // len(y)
        columns = block % len(y)
        matrix[rows, columns] = distance(x[rows], y[columns])
        tick(len(block))
    return matrix


def _warn_if_infinite(matrix: Tensor) -> None:
    if matrix.isinf().any():
        row, column = matrix.isinf().nonzero()[0].tolist()
        warnings.warn(
            f"The distance in row {row} and column {column} is infinite, because those diagrams "
            'have unlike numbers of essential bars. For finite distances take metric="hilbert", '
            "or leave those bars out with x.select(bars=x.lengths().isfinite()).",
            stacklevel=4,
        )
