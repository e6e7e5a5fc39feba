"""An estimate of a strip classifier's inverse Hessian, which makes its descent quick."""

import torch
from torch import Tensor

from persunravel import functional
from persunravel.rkhs.logistic import principal_axes


class Preconditioner:
    """Inverts twice the penalty's operator A, plus h times the covariance of some samples.

    The penalty is inverted in its waves, the covariance by Woodbury's identity in its principal
    axes, and the bias is uncoupled from the weight by centring the samples.

    Args:
        features: (samples, [channels,] rows, columns): bitmaps times the pixel area.
        mass: With `stiffness`, the penalty's coefficients, as `StripWaves.solve` takes them.
    """

    def __init__(self, features: Tensor, mass: float, stiffness: float) -> None:
        self.waves, self.penalty = functional.StripWaves(features), (2 * mass, 2 * stiffness)
        self.mean = features.mean(0)
        spread = (features - self.mean) / len(features) ** 0.5
        solved = torch.cat([self._solve(part) for part in spread.split(4)])
        self.variances, vectors = principal_axes(spread.flatten(1) @ solved.T)
        self.axes = vectors.T @ solved

    def _solve(self, images: Tensor) -> Tensor:
        return self.waves.solve(images.view(-1, *self.mean.shape), *self.penalty).flatten(1)

    def __call__(self, vector: Tensor, curvature: float) -> Tensor:
        """Apply it to a flat weight followed by its bias, where the loss has this curvature h."""
        mean = self.mean.flatten()
        outputs = len(vector) // (len(mean) + 1)
        bias = vector[-outputs:]
        weight = vector[:-outputs].view(outputs, -1) - bias[:, None] * mean
        explained = (weight @ self.axes.T / (1 / curvature + self.variances)) @ self.axes
        weight = self._solve(weight) - explained
        return torch.cat([weight.flatten(), bias / curvature - weight @ mean])
