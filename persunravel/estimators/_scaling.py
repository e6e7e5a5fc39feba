"""Balancing, whitening and projecting: fitted, linear changes of the features."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from persunravel._solvers.axes import Spread
from persunravel.diagrams import Diagrams
from persunravel.rkhs import Points, Whitening
from persunravel.rkhs.points import column_variances, moments


class Grouping(NamedTuple):
    """Each feature's group, and the `power` with which `balancing` scales the groups."""

    groups: Tensor
    power: float = 1.0


class Scaling(NamedTuple):
    """Multiplies each feature by its scale, and then whitens. Either part may be missing."""

    scales: Tensor | None = None
    whitening: Whitening | None = None

    @classmethod
    def fit(cls, vectors: Tensor, groupings: Sequence[Grouping], axes: int) -> Self:
        """Balance the groups of each grouping in turn, and whiten some axes.

        After any balancing, the variances of the result add up to 1.
        """
        if not groupings:
            return cls(None, Whitening.fit(vectors, axes) if axes else None)
        means = vectors.mean(0)
        variances = column_variances(vectors, means)
        scales = torch.ones_like(means)
        for groups, power in groupings:
            of_groups = groups.bincount(variances * scales**2)
            scales *= balancing(of_groups, groups.bincount((means * scales) ** 2), power)[groups]
        total = float(variances @ scales**2)
        whitening = None
        if axes:
            vectors = vectors * scales
            whitening = Whitening.fit(vectors, axes)
            along = (vectors @ whitening.directions.T).var(0, correction=0)
            total -= float(along @ (1 - (1 - whitening.shrinkage) ** 2))
        return cls(scales / (total**0.5 or 1), whitening)

    def __call__(self, vectors: Tensor) -> Tensor:
        if self.scales is not None:
            vectors = vectors * self.scales.to(vectors)
        return vectors if self.whitening is None else self.whitening(vectors)

    def transposed(self, normals: Tensor) -> Tensor:
        """The n′ for which ⟨vector, n′⟩ = ⟨self(vector), normal⟩."""
        if self.whitening is not None:
            normals = self.whitening(normals)
        return normals if self.scales is None else normals * self.scales


@dataclasses.dataclass(frozen=True)
class Projection:
    """The coordinates of vectors along their leading principal axes, after whitening."""

    #: (components, features).
    directions: Tensor
    #: The coordinates of the mean, which are taken off.
    centre: Tensor

    @classmethod
    def fit(cls, vectors: Tensor, components: int, axes: int) -> Self:
        """Shrink some axes as `Whitening` does. The variances of the result add up to 1."""
        # The last axes of a sketch are the least exact, so it has a few to spare.
        spread = Spread.of(vectors, components + 20)
        directions, lengths = spread.leading(components)
        if len(lengths) == 0:
            raise ValueError("components needs training samples that differ, but all are equal.")
        shrunk = lengths.clamp(max=lengths[min(axes, len(lengths) - 1)])
        factors = shrunk / lengths / torch.linalg.vector_norm(shrunk)
        directions = directions * factors[:, None]
        return cls(directions, directions @ spread.mean)

    def __call__(self, vectors: Points) -> Tensor:
        assert isinstance(vectors, Tensor)
        return vectors @ self.directions.to(vectors).T - self.centre.to(vectors)


class DegreeWeights(torch.nn.Module):
    """Multiplies each bar's weight by a factor for its degree, which balances the exact kernel."""

    factors: Tensor

    def __init__(self, factors: Tensor) -> None:
        super().__init__()
        self.register_buffer("factors", factors)

    @classmethod
    def fit(cls, x: Diagrams, power: float) -> Self:
        """Balance the variances that the degrees of rescaled diagrams have on their own."""
        parts = [moments(x.select(degree=degree)) for degree in range(x.degrees)]
        variances = torch.tensor([part.variance for part in parts], dtype=torch.float64)
        squared_means = torch.tensor([part.squared_mean for part in parts], dtype=torch.float64)
        return cls(balancing(variances, squared_means, power))

    def forward(self, x: Diagrams, /) -> Diagrams:
        x = x.with_degrees(len(self.factors))
        return x.replace(weights=x.weights_or_ones() * self.factors[x.places().degree])


def balancing(variances: Tensor, squared_means: Tensor, power: float) -> Tensor:
    """Each group's factor, 1 / spread^power. The power 1 gives all groups the same variance.

    The group that varies most keeps the factor 1. So does one that varies by rounding alone: it is
    not blown up, and yet a new sample that differs there is seen to differ.
    """
    varying = variances > 1e-10 * squared_means
    return torch.where(varying, variances / (variances * varying).max(), 1) ** (-power / 2)
