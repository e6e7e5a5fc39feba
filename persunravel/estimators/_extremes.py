"""`ExtremeBars`: the coordinates of the few bars that stand out."""

import itertools
import math
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from persunravel._runtime.checks import check_count
from persunravel._runtime.memory import check_memory
from persunravel._runtime.ragged import Sizes, starts_of
from persunravel._solvers.modes import default_modes
from persunravel.diagrams import Diagrams
from persunravel.estimators._base import Array, DiagramEstimator, settings
from persunravel.estimators._keywords import fit_embedding
from persunravel.rkhs import Points

_RANKINGS = ("longest", "last")
_VALUES = ("birth", "death", "length")


@settings
class ExtremeBars(TransformerMixin, DiagramEstimator):  # type: ignore[misc]
    """The birth, death and length of the longest bars, and of those that die last.

    A bitmap spreads one long bar over many pixels, and hardly shows a short one that dies late.
    Trees split on these coordinates directly, so give them both. Each channel and degree has
    6 · `count` features, in the units of the range. Of bars that tie in those units the first born
    ranks higher, and a missing bar is (m, m). Bars must have no weights. A diagram with k bars costs
    O(count · k).

    Args:
        count: How many bars of each kind.
        rescale: The map into the range. One without windows, such as `Rescale(margin=0.05)` or the
            default `Rescale()`, is fitted to the training set.

    Example:
        >>> from persunravel.nn import Rescale
        >>> x = Diagrams.from_arrays([[[(0, 5), (7, 8), (1, 2)]]])
        >>> same = Rescale(windows=[(0, 8)], range_intervals=(0, 8), margin=0)
        >>> ExtremeBars(count=1, rescale=same).fit_transform(x)
        array([[0., 5., 5., 7., 8., 1.]], dtype=float32)
    """

    count: int = 3

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the rescaling."""
        check_count("count", self.count)
        self.embedding_, _ = fit_embedding(self._read(X, fitting=True), rescale=self.rescale)
        return self

    @default_modes()
    def transform(self, X: Any) -> Array:
        """The (samples, features) matrix, in the float type of the diagrams."""
        x = self._read(X, fitting=False)
        slots = math.prod(self._slots())
        check_memory("The features", (len(x), slots, self.count, 6), torch.float64, x.device)
        dtype = torch.promote_types(x.dtype, torch.float32)
        blocks = self.embedding_.blocks(x)
        return torch.cat([_extremes(block, self.count).to(dtype) for _, block in blocks]).numpy()

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Names such as "c0_h1_longest2_death", with channels, degrees and ranks from 0."""
        check_is_fitted(self, "embedding_")
        channels, degrees = map(range, self._slots())
        names = itertools.product(channels, degrees, _RANKINGS, range(self.count), _VALUES)
        return np.array(["c{}_h{}_{}{}_{}".format(*name) for name in names], object)

    def _slots(self) -> tuple[int, int]:
        """The numbers of channels and of degrees."""
        domain = self.embedding_.domain
        assert domain is not None
        return domain.channel_count, domain.degrees


def _extremes(x: Points, count: int) -> Tensor:
    """The features of rescaled diagrams."""
    assert isinstance(x, Diagrams)
    assert x.range_intervals is not None
    if x.weights is not None:
        raise ValueError(
            "ExtremeBars ranks bars, which then can have no weights. Transform the diagrams "
            "before merge, and average their features."
        )
    births, deaths = (ends.clamp(*x.range_intervals).numpy() for ends in x.bars.unbind(1))
    lengths = deaths - births
    sizes = x.sizes.ravel()
    bars = np.full((len(sizes), len(_RANKINGS), count, 2), x.range_intervals[0])
    for ranking, keys in enumerate((lengths, deaths)):
        rows, slots = _contenders(np.where(lengths > 0, keys, -np.inf), sizes, count)
        rows = rows[np.lexsort([births[rows], -keys[rows], slots])]
        ranks = np.arange(len(rows)) - slots.searchsorted(slots)
        rows, slots, ranks = (values[ranks < count] for values in (rows, slots, ranks))
        bars[slots, ranking, ranks] = np.column_stack([births[rows], deaths[rows]])
    return torch.from_numpy(np.concatenate([bars, np.diff(bars)], -1)).view(len(x), -1)


def _contenders(keys: Array, sizes: Sizes, count: int) -> tuple[Sizes, Sizes]:
    """The rows with the `count` greatest finite keys of each slot, ties included, and their slots."""
    starts = starts_of(sizes)
    filled = sizes > 0
    chosen = np.zeros(len(keys), bool)
    for _ in range(min(count, sizes.max())):
        best = np.maximum.reduceat(keys, starts[:-1][filled])
        best = np.where(best > -np.inf, best, np.nan)  # No key equals that of a spent slot.
        rows = np.flatnonzero(keys == best.repeat(sizes[filled]))
        chosen[rows] = True
        keys[rows] = -np.inf
    rows = np.flatnonzero(chosen)
    return rows, starts.searchsorted(rows, "right") - 1
