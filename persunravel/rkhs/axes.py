"""Whitening along the leading principal axes."""

from typing import NamedTuple, Self

from torch import Tensor

from persunravel._solvers.axes import Spread


class Whitening(NamedTuple):
    """A symmetric linear map that shrinks the leading principal axes to the spread of the next.

    A few directions, such as the number of short bars, often hold nearly all the variance and
    little of the signal, and distances see nothing else. The map costs O(features · axes) a vector.

    Example:
        >>> import torch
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
        directions, lengths = Spread.of(vectors, 2 * axes + 10).leading(axes + 1)
        return cls(directions, 1 - lengths[-1:] / lengths)

    def __call__(self, vectors: Tensor) -> Tensor:
        directions, shrinkage = (part.to(vectors) for part in self)
        return vectors - (vectors @ directions.T * shrinkage) @ directions
