"""Principal axes, and the whitening that rests on them."""

from typing import NamedTuple, Self

import torch
from torch import Tensor


def eigenpairs(gram: Tensor) -> tuple[Tensor, Tensor]:
    """The eigenvalues of a positive semidefinite matrix that exceed rounding, and their vectors."""
    values, vectors = torch.linalg.eigh(gram)
    kept = values > values[-1:].clamp(min=0) * len(gram) * torch.finfo(gram.dtype).eps
    return values[kept], vectors[:, kept]


class Spread(NamedTuple):
    """Vectors as mean + coordinates · axes, along their leading principal axes."""

    mean: Tensor
    #: (samples, rank), with mean square 1.
    coordinates: Tensor
    #: (rank, features), orthogonal. Their lengths are the standard deviations, which descend.
    axes: Tensor

    @classmethod
    def of(cls, vectors: Tensor, rank: int) -> Self:
        """Find at most `rank` axes by a seeded sketch, in O(samples · features · rank)."""
        mean, root = vectors.mean(0), len(vectors) ** 0.5
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(0)
            sketch = torch.randn(len(vectors), min(rank, *vectors.shape)).to(vectors)
        centred = vectors - mean
        if rank >= len(vectors):
            basis = torch.eye(len(vectors)).to(vectors)
        else:
            basis = sketch
            for _ in range(2):
                basis = torch.linalg.qr(centred @ torch.linalg.qr(centred.T @ basis).Q).Q
        left, lengths, right = torch.linalg.svd(basis.T @ centred, full_matrices=False)
        return cls(mean, basis @ left * root, lengths[:, None] / root * right)


class Whitening(NamedTuple):
    """A symmetric linear map that shrinks the leading principal axes to the spread of the next.

    A few directions, such as the number of short bars, often hold nearly all the variance and
    little of the signal, and distances see nothing else. The map costs O(features · axes) a vector.

    Example:
        >>> x = torch.tensor([[10.0, 0], [-10, 0], [0, 1], [0, -1]])
        >>> Whitening.fit(x, 1)(x).std(0)
        tensor([0.8165, 0.8165])
    """

    directions: Tensor
    #: The part of each direction that is taken away.
    shrinkage: Tensor

    @classmethod
    def fit(cls, vectors: Tensor, axes: int) -> Self:
        """Shrink the first `axes` axes of (samples, features) vectors, or as many as they have."""
        leading = Spread.of(vectors, 2 * axes + 10).axes[: axes + 1]
        lengths = torch.linalg.vector_norm(leading, dim=1)
        kept = lengths > lengths[0] * torch.finfo(vectors.dtype).eps ** 0.5
        leading, lengths = leading[kept], lengths[kept]
        return cls(leading / lengths[:, None], 1 - lengths[-1:] / lengths)

    def __call__(self, vectors: Tensor) -> Tensor:
        directions, shrinkage = (part.to(vectors) for part in self)
        return vectors - (vectors @ directions.T * shrinkage) @ directions
