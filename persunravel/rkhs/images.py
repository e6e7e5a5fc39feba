"""Linear models on images under the strip's penalty: their samples, and their preconditioner."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from persunravel import functional
from persunravel.rkhs.axes import Spread, eigenpairs

#: The most principal axes that stand for the samples, and the pixels that they may have in all.
_MOST_AXES, _MOST_PIXELS = 400, 2**24

#: The most coefficients, over all outputs, whose Hessian is formed.
_MOST_EXACT = 800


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
        """Drop the pixels that no image touches, if that repays the copy and leaves some."""
        touched = self.values.any(0)
        if not 0 < touched.sum() < 0.8 * len(touched):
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
        explained, bias = self._explain(along, bias, curvature)
        weight -= explained @ self.solved
        return torch.cat([weight.flatten(), bias - weight @ mean])

    def _explain(self, along: Tensor, bias: Tensor, curvature: float) -> tuple[Tensor, Tensor]:
        """What the loss's curvature takes off the step along each axis, and the bias's step."""
        return along / (1 / curvature + self.variances), bias / curvature


class LogisticPreconditioner(Preconditioner):
    """Inverts the exact Hessian of the cross-entropy along the leading axes, at given scores.

    Near the optimum only the samples at the classes' borders have curvature, and their covariance
    is not that of all. An `update` costs O(samples · 800²).
    """

    def __init__(self, images: Images, spread: Spread, outputs: int, *penalties: float) -> None:
        super().__init__(spread, images.area, *penalties)
        self.leading = slice(max(0, len(self.variances) - _MOST_EXACT // outputs), None)
        self.lengths, pixels = self.variances[self.leading].sqrt(), images.mask.flatten()
        directions = self.solved[self.leading][:, pixels].T / self.lengths
        mean = self.mean.flatten()[pixels]
        parts = [
            (block.double() * images.area - mean) @ directions
            for block in images.values.split(1024)
        ]
        self.coordinates = torch.nn.functional.pad(torch.cat(parts), (0, 1), value=1)

    def update(self, scores: Tensor, shares: Tensor) -> None:
        """Take the Hessian at (samples, outputs) scores, for the loss Σ shares · cross-entropy."""
        every = functional.class_scores(scores.squeeze(1)).softmax(1)
        outputs, size = scores.shape[1], self.coordinates.shape[1]
        ridge = torch.nn.functional.pad(torch.ones_like(self.lengths), (0, 1), value=1e-6)
        hessian = ridge.repeat(outputs).diag()
        for rows in (every.amax(1) < 1 - 1e-9).nonzero()[:, 0].split(1024):
            weighted = self.coordinates[rows] * shares[rows].sqrt()
            by_class = every[rows, -outputs:, None] * weighted[:, None]
            hessian.addmm_(by_class.flatten(1).T, by_class.flatten(1), alpha=-1)
            blocks = hessian.view(outputs, size, outputs, size).diagonal(0, 0, 2)
            blocks += torch.einsum("nci,nj->ijc", by_class, weighted)
        hessian.diagonal().mul_(1 + 1e-9)  # Rounding must not make it indefinite.
        self.factor = torch.linalg.cholesky(hessian)

    def _explain(self, along: Tensor, bias: Tensor, curvature: float) -> tuple[Tensor, Tensor]:
        explained, _ = super()._explain(along, bias, curvature)
        slopes = torch.column_stack([along[:, self.leading] / self.lengths, bias])
        steps = torch.cholesky_solve(slopes.view(-1, 1), self.factor).view_as(slopes)
        explained[:, self.leading] = (slopes - steps)[:, :-1] / self.lengths
        return explained, steps[:, -1]
