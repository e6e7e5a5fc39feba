"""`two_sample_test`: a permutation test of the maximum mean discrepancy, on one Gram matrix."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from persunravel._runtime.checks import check_count
from persunravel._runtime.memory import check_memory
from persunravel._solvers.modes import default_modes
from persunravel.diagrams import Diagrams
from persunravel.estimators._kernel_estimator import KernelEstimator
from persunravel.estimators._keywords import Features
from persunravel.estimators._vectorisers import PIXEL_COLUMNS
from persunravel.nn import Rescale
from persunravel.stats._samples import read_group

#: The statistics of this many splits come from one matrix product.
_BLOCK = 512

#: The triangle of the Gram matrix is multiplied in panels of this many columns.
_PANEL = 256


class TwoSampleResult(NamedTuple):
    """What `two_sample_test` returns.

    Attributes:
        statistic: The unbiased estimate of the squared MMD. Between alike groups its mean is 0.
        pvalue: The part of the splits, the given one included, whose statistic is at least that.
    """

    statistic: float
    pvalue: float


@default_modes()
def two_sample_test(
    x: Diagrams,
    y: Diagrams,
    *,
    permutations: int = 9999,
    kernel: str | Callable[[Any, Any], Any] = "rbf",
    features: Features | None = None,
    pixel_columns: int | None = PIXEL_COLUMNS,
    rescale: Rescale | None = None,
    seed: int | None = 0,
) -> TwoSampleResult:
    """Test whether two groups of independent, raw diagrams come from one distribution.

    The range and the kernel are fitted on the pooled diagrams, without their groups, and the degrees
    are balanced. So the p-value is valid for groups of any size. For n diagrams in all, it costs
    one Gram matrix and O(permutations · n²).

    Args:
        x: One group, of at least two diagrams.
        y: The other.
        permutations: The number of random splits of the pooled diagrams. If there are no more splits
            than that, all are taken. The least p-value is 1 / (permutations + 1).
        kernel: A kind of `persunravel.rkhs.Kernel`, or a function from two batches of raw diagrams
            to their matrix. "linear" compares only the groups' mean diagrams.
        features: What stands for a diagram: "bitmap", "image", "landscape", "silhouette", "betti"
            or "perslay"; any torch layer on rescaled diagrams; or a list of these, side by side.
        pixel_columns: The bitmap's pixels across the range. Without `features`, None gives the
            exact Hilbert kernel.
        rescale: The map into the range. By default `Rescale.fit` makes one.
        seed: For the random splits. None draws new ones at each call.

    Example:
        >>> short = Diagrams.from_arrays([[[(0, death)]] for death in (1, 1.2, 1.4, 1.6, 1.8)])
        >>> long = Diagrams.from_arrays([[[(0, death)]] for death in (3, 3.2, 3.4, 3.6, 3.8)])
        >>> round(two_sample_test(short, long).pvalue, 4)
        0.0079
    """
    check_count("permutations", permutations)
    pooled = Diagrams.cat([read_group(x, "x", 2), read_group(y, "y", 2)])
    samples = len(pooled)
    check_memory(
        "The Gram matrix and its scratch", (3, samples, samples), pooled.dtype, pooled.device
    )
    if kernel == "precomputed":
        raise ValueError('The test takes diagrams, so its kernel cannot be "precomputed".')
    # Whitening would shrink the very axis along which the groups differ.
    model = KernelEstimator(
        kernel=kernel, features=features, pixel_columns=pixel_columns, rescale=rescale, whiten=0
    )
    known = model._fit_kernel(pooled, torch.arange(samples))
    pairs = _Pairs(model.kernel_.gram(known))

    given = torch.arange(len(x))[None]
    statistic = float(pairs.squared_mmd(given))
    # Splits that tie with the given one must count, whatever their rounding.
    least = statistic - 1e-10 * float(pairs.values.abs().max())
    others = _other_splits(samples, len(x), permutations, np.random.default_rng(seed))
    reached = torch.cat([pairs.squared_mmd(rows) >= least for rows in others])
    return TwoSampleResult(statistic, (1 + int(reached.sum())) / (1 + len(reached)))


def _other_splits(
    samples: int, size: int, permutations: int, random: np.random.Generator
) -> Iterator[Tensor]:
    """Blocks of (splits, size) rows for the first group: all but the given ones, or random ones."""
    if math.comb(samples, size) <= permutations + 1:
        splits = itertools.combinations(range(samples), size)
        yield from torch.tensor(list(splits)[1:]).split(_BLOCK)
        return
    for start in range(0, permutations, _BLOCK):
        ordered = np.tile(np.arange(samples), (min(_BLOCK, permutations - start), 1))
        yield torch.from_numpy(random.permuted(ordered, axis=1)[:, :size])


class _Pairs:
    """The kernel's value for each pair of different samples, once, in the upper triangle."""

    def __init__(self, gram: Tensor) -> None:
        self.values = gram.triu(1)
        self.by_sample = self.values.sum(0) + self.values.sum(1)

    def squared_mmd(self, rows: Tensor) -> Tensor:
        """The statistic of each split, from the (splits, size) rows of its first group."""
        samples = len(self.values)
        members = self.values.new_zeros(len(rows), samples).scatter_(1, rows, 1)
        within_first = members.new_zeros(len(rows))
        for start in range(0, samples, _PANEL):  # Skipping the zeros halves the work.
            stop = start + _PANEL
            sums = members[:, :stop] @ self.values[:stop, start:stop]
            within_first += torch.linalg.vecdot(sums, members[:, start:stop])
        between = members @ self.by_sample - 2 * within_first
        within_second = self.by_sample.sum() / 2 - within_first - between

        first = rows.shape[1]
        second = samples - first
        return (
            within_first / math.comb(first, 2)
            + within_second / math.comb(second, 2)
            - 2 * between / (first * second)
        )
