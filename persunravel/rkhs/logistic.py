"""Logistic regression with a ridge, on plain features, and its cross-validation."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from sklearn.model_selection import StratifiedKFold
from torch import Tensor

from persunravel import functional
from persunravel.rkhs.descent import Descent, minimise


def curvature(loss: float) -> float:
    """About the mean second derivative of a classifier's loss, from its mean value."""
    return min(0.25, max(loss / 2, 1e-12))


def principal_axes(gram: Tensor) -> tuple[Tensor, Tensor]:
    """The eigenvalues of a positive semidefinite matrix that exceed rounding, and their vectors."""
    values, vectors = torch.linalg.eigh(gram.double())
    kept = values > values[-1:].clamp(min=0) * torch.finfo(gram.dtype).eps
    return values[kept].to(gram.dtype), vectors[:, kept].to(gram.dtype)


def centred(gram: Tensor) -> Tensor:
    """The Gram matrix of the same samples less their mean."""
    means = gram.mean(0)
    return gram - means - means[:, None] + means.mean()


class Problem(NamedTuple):
    """Several models on the same samples, solved together so that they share each product."""

    #: (samples, features), centred and about uncorrelated.
    features: Tensor
    labels: Tensor
    classes: int
    #: (samples, models): each model minimises Σ_i shares_i · loss_i + ridge · ‖weight‖².
    shares: Tensor

    def zeros(self) -> Tensor:
        """Coefficients (features + 1, models, outputs) to start from. The last row is the bias."""
        outputs = self.classes if self.classes > 2 else 1
        shape = (self.features.shape[1] + 1, self.shares.shape[1], outputs)
        return self.features.new_zeros(shape, dtype=torch.float64)

    def scores(self, coefficients: Tensor) -> Tensor:
        """(samples, models, outputs)."""
        weight = coefficients[:-1].to(self.features.dtype)
        return torch.tensordot(self.features, weight, 1) + coefficients[-1]

    def losses(self, scores: Tensor) -> Tensor:
        """(samples, models)."""
        by_class = scores.transpose(1, 2)
        if self.classes == 2:
            by_class = torch.nn.functional.pad(by_class, (0, 0, 1, 0))
        return functional.logistic_loss(by_class, self.labels[:, None].expand_as(self.shares))

    def solve(self, ridge: float, start: Tensor, tolerance: float) -> tuple[Tensor, bool]:
        """The best coefficients, and whether the descent converged."""
        variances = torch.linalg.vector_norm(self.features, dim=0).square() / len(self.features)
        variances = torch.nn.functional.pad(variances.double(), (0, 1), value=1)[:, None]
        ridges = torch.full_like(variances, ridge)
        ridges[-1] = 0

        def objective(point: Tensor) -> tuple[float, Tensor]:
            rows = point.view(len(start), -1)
            with torch.enable_grad():
                scores = self.scores(point.view_as(start)).requires_grad_()
                loss = (self.losses(scores) * self.shares).sum()
                slopes = torch.autograd.grad(loss, scores)[0].flatten(1)
            pulled = (slopes.T.to(self.features.dtype) @ self.features).T
            gradient = torch.cat([pulled, slopes.sum(0, keepdim=True)]) + 2 * ridges * rows
            return loss.item() + float((ridges * rows.square()).sum()), gradient.flatten()

        def precondition(vector: Tensor) -> Tensor:
            diagonal = curvature(descent.value / start.shape[1]) * variances + 2 * ridges
            return (vector.view(len(start), -1) / diagonal).flatten()

        descent = Descent(precondition, tolerance, memory=10)
        point, converged = minimise(objective, start.flatten(), descent)
        return point.view_as(start), converged


def fold_masks(labels: Tensor, folds: int) -> Tensor:
    """(samples, folds): which samples each of some stratified folds holds out."""
    sizes = labels.bincount()
    if (rarest := int(sizes[sizes > 0].min())) < 2:
        raise ValueError(
            "Validation needs at least 2 samples of each class, but one class has 1 sample. "
            "Add samples, or give the penalties yourself."
        )
    splitter = StratifiedKFold(min(folds, rarest), shuffle=True, random_state=0)
    held = torch.zeros(len(labels), splitter.n_splits, dtype=torch.bool)
    for fold, (_, rows) in enumerate(splitter.split(held, labels.cpu())):
        held[rows, fold] = True
    return held.to(labels.device)


def ridge_path(
    gram: Tensor, labels: Tensor, classes: int, weights: Tensor, held: Tensor
) -> Iterator[tuple[float, float]]:
    """The held-out cross-entropy of ever weaker ridges, as (loss, ridge), until it stops falling."""
    values, vectors = principal_axes(centred(gram))
    shares = weights[:, None] * ~held
    problem = Problem(vectors * values.sqrt(), labels, classes, shares / shares.sum(0))
    variance = float(values.sum()) / len(gram) or 1.0
    coefficients, previous = problem.zeros(), math.inf
    for half_decades in range(20):
        ridge = variance * 0.1 ** (1 + half_decades / 2)
        coefficients, _ = problem.solve(ridge, coefficients, 1e-4)
        loss = float(problem.losses(problem.scores(coefficients))[held] @ weights / weights.sum())
        yield loss, ridge
        if loss > previous - 1e-3 and half_decades >= 3:
            return
        previous = loss
