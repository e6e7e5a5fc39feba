"""From the samples that an estimator is given to the points that its learner works on."""

import dataclasses
from collections.abc import Iterator
from typing import Any, TypeVar, cast

import numpy as np
import torch
from torch import Tensor

from persunravel._runtime.memory import check_memory
from persunravel.diagrams import Diagrams
from persunravel.estimators._domain import Domain
from persunravel.estimators._scaling import DegreeWeights, Scaling
from persunravel.estimators._vectorisers import Pixels, SquareRoot, Vectoriser, weight_of
from persunravel.rkhs import Points

# Models that release 0.1 saved look for `SquareRoot` here.
__all__ = ["MOST_FITTED", "Embedding", "SquareRoot", "draw_rows"]

P = TypeVar("P", bound=Points)

#: An embedding is fitted on at most this many samples.
MOST_FITTED = 5000

#: A learner gets points of about this many values, or bars, at a time.
_BLOCK = 2**22

#: Features take several passes, so they are made in parts of this size, which stay in cache.
_CACHED = 2**19


def draw_rows(samples: int, count: int, random: np.random.RandomState | None = None) -> Tensor:
    """At most `count` distinct rows, ascending; by default always the same."""
    random = np.random.RandomState(0) if random is None else random
    return torch.from_numpy(np.sort(random.permutation(samples)[:count]))


@dataclasses.dataclass
class Embedding:
    """Three steps in a row, which give points of an inner product space.

    Args:
        domain: Checks and rescales diagrams. Without one, the samples are vectors already.
        vectoriser: Without one, the points are diagrams.
        scaling: Acts on vectors.
        degree_weights: Takes the place of the scaling where the points are diagrams.
    """

    domain: Domain | None = None
    vectoriser: Vectoriser | None = None
    scaling: Scaling = dataclasses.field(default_factory=Scaling)
    degree_weights: DegreeWeights | None = None

    def blocks(self, x: Points) -> Iterator[tuple[slice, Points]]:
        """Consecutive rows of x, and their points, so that the scratch memory is bounded."""
        x = self._checked(x)
        for rows in self._runs(x, _BLOCK):
            yield rows, self(x[rows])

    def __call__(self, x: Points) -> Points:
        if isinstance(x, Tensor) or self.vectoriser is not None:
            return self.vectors(x)
        assert self.domain is not None
        # The exact kernel's entries are large and close together.
        x = self.domain.map(self.domain.check(x), torch.float64)
        return x if self.degree_weights is None else self.degree_weights.forward(x)

    def vectors(self, x: Points) -> Tensor:
        """All the points in one matrix, which they must fit."""
        x = self._checked(x)
        shape = (len(x), self._width(x))
        dtype = torch.promote_types(x.dtype, torch.float32)
        check_memory("The features", shape, dtype, x.device)
        vectors = torch.empty(shape, dtype=dtype, device=x.device)
        for rows in self._runs(x, _CACHED):
            vectors[rows] = self.scaling(self._unscaled(x[rows]))
        return vectors

    def without_strays(self, points: P, x: Points) -> P:
        """The points of those samples x on which means and variances are taken."""
        rows = self.domain.typical(x) if self.domain and isinstance(x, Diagrams) else None
        return points if rows is None else cast(P, points[rows])

    def weight_of(self, normals: Tensor) -> Tensor:
        """The (outputs, *image) weight that gives the scores ⟨point, normal⟩."""
        assert self.vectoriser is not None
        return weight_of(self.vectoriser, self.scaling.transposed(normals))

    def to_torch(self, weight: Tensor, bias: Tensor) -> torch.nn.Sequential:
        """A module from raw diagrams to the scores of such a weight. A single score has no axis."""
        assert self.domain is not None
        assert self.vectoriser is not None
        layers = self.vectoriser.linear_layers(weight.squeeze(0), bias.squeeze(0))
        return self.domain.before(layers)

    def _width(self, x: Points) -> int:
        if isinstance(x, Tensor):
            return x.shape[1]
        return 0 if self.vectoriser is None else int(self.vectoriser.mask.sum())

    def _checked(self, x: Points) -> Points:
        if isinstance(x, Tensor):
            return x
        assert self.domain is not None
        return self.domain.check(x)

    def _runs(self, x: Points, values: int) -> Iterator[slice]:
        """Consecutive rows that hold about so many values, or bars."""
        bars = x.bar_count // len(x) if isinstance(x, Diagrams) else 0
        step = min(2048, max(1, values // max(self._width(x), bars, 1)))
        return (slice(start, start + step) for start in range(0, len(x), step))

    def _unscaled(self, x: Points) -> Tensor:
        if isinstance(x, Tensor):
            return x
        assert self.domain is not None
        assert self.vectoriser is not None
        return self.vectoriser(self.domain.map(x, torch.float32))

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "domain" in state:
            vars(self).update(state)
            return
        # Release 0.1 kept the settings of all three steps side by side.
        self.domain = self.vectoriser = None
        self.scaling = Scaling(state["scales"], state["whitening"])
        if state["rescale"] is not None:
            self.domain = Domain(state["rescale"], state["channels"], state["degrees"])
            if state["pixel_columns"] is not None:
                self.vectoriser = Pixels(self.domain, state["pixel_columns"], state["sqrt"])
