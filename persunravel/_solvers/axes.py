"""Principal axes."""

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
        mean = vectors.mean(0)
        centred = vectors - mean
        if rank >= len(vectors):
            basis = torch.eye(len(vectors)).to(vectors)
        else:
            shape = (len(vectors), min(rank, vectors.shape[1]))
            basis = torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(vectors)
            for _ in range(2):  # Power iterations, which turn the basis towards the leading axes.
                basis = torch.linalg.qr(centred @ torch.linalg.qr(centred.T @ basis).Q).Q
        left, lengths, right = torch.linalg.svd(basis.T @ centred, full_matrices=False)
        root = len(vectors) ** 0.5
        return cls(mean, basis @ left * root, lengths[:, None] / root * right)

    def leading(self, count: int) -> tuple[Tensor, Tensor]:
        """The unit directions and the lengths of the first axes, without those of mere rounding."""
        axes = self.axes[:count]
        lengths = torch.linalg.vector_norm(axes, dim=1)
        eps = torch.finfo(axes.dtype).eps
        # The sketch rounds in proportion to its longest axis, and centring to the mean.
        kept = lengths > max(lengths[0] * eps**0.5, torch.linalg.vector_norm(self.mean) * 4 * eps)
        return axes[kept] / lengths[kept, None], lengths[kept]
