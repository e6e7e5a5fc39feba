"""Linear models on images under the strip's penalty: their samples, and their preconditioner."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from persunravel import functional
from persunravel.rkhs.axes import Spread, eigenpairs

#: The most principal axes that stand for the samples, and the pixels that they may have in all.
_MOST_AXES, _MOST_PIXELS = 400, 2**24


def curvature(loss: float) -> float:
    """About the mean second derivative of a classifier's loss, from its mean value."""
    return min(0.25, max(loss / 2, 1e-12))


class Images(NamedTuple):
    """Images that are zero outside a mask. A weight w gives them the scores area · Σ w · image."""

    #: (samples, pixels in the mask).
    values: Tensor
    #: ([channels,] rows, columns).
    mask: Tensor
    area: float

    @classmethod
    def of(cls, images: Tensor, area: float) -> Self:
        """From whole (samples, [channels,] rows, columns) images."""
        if not (finite := images.flatten(1).isfinite().all(1)).all():
            raise ValueError(
                f"{int((~finite).sum())} of the bitmaps hold NaN or ∞. Leave them out."
            )
        return cls(images.flatten(1), torch.ones_like(images[0], dtype=torch.bool), area).compact()

    def compact(self) -> Self:
        """Drop the pixels that no image touches, if they are the greater part and not all."""
        touched = self.values.any(0)
        if not 0 < touched.sum() < len(touched) / 2:
            return self
        mask = self.mask.masked_scatter(self.mask, touched)
        return self._replace(values=self.values[:, touched], mask=mask)

    def unfold(self, values: Tensor) -> Tensor:
        """From (n, pixels in the mask) to whole images, in float64."""
        images = values.new_zeros(len(values), *self.mask.shape, dtype=torch.float64)
        images[:, self.mask] = values.double()
        return images

    def spread(self) -> Spread:
        """The leading principal axes of area · image, as whole images."""
        rank = min(_MOST_AXES, max(32, _MOST_PIXELS // self.mask.numel()))
        mean, coordinates, axes = Spread.of(self.values, rank)
        mean, axes = (self.unfold(part) * self.area for part in (mean[None], axes))
        return Spread(mean[0], coordinates.double(), axes)


class Preconditioner:
    """Inverts twice the penalty's operator plus h times the covariance of the samples.

    That is nearly the Hessian, where the loss has curvature h. The penalty is inverted in its waves
    and the covariance by Woodbury's identity, and centring uncouples the bias from the weight.
    """

    def __init__(self, spread: Spread, area: float, energy: float, variational: float) -> None:
        self.mean, self.waves = spread.mean, functional.StripWaves(spread.mean)
        self.penalty = (2 * energy * area, 2 * variational)
        solved = torch.cat([self._solve(part) for part in spread.axes.split(4)])
        self.variances, vectors = eigenpairs(spread.axes.flatten(1) @ solved.T)
        # Outside the pixels that the samples touch, the axes are zero.
        self.touched = spread.axes.flatten(1).any(0).nonzero()[:, 0]
        self.axes = vectors.T @ spread.axes.flatten(1)[:, self.touched]
        self.solved = vectors.T @ solved

    def _solve(self, images: Tensor) -> Tensor:
        return self.waves.solve(images.view(-1, *self.mean.shape), *self.penalty).flatten(1)

    def __call__(self, vector: Tensor, curvature: float) -> Tensor:
        """Apply it to a flat weight followed by its bias."""
        mean = self.mean.flatten()
        outputs = len(vector) // (len(mean) + 1)
        bias = vector[-outputs:]
        weight = self._solve(vector[:-outputs].view(outputs, -1) - bias[:, None] * mean)
        along = weight[:, self.touched] @ self.axes.T
        weight -= (along / (1 / curvature + self.variances)) @ self.solved
        return torch.cat([weight.flatten(), bias / curvature - weight @ mean])
