"""Logistic regression on images under the strip's penalty, and the choice of that penalty."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from persunravel import functional
from persunravel.rkhs.axes import Spread, eigenpairs
from persunravel.rkhs.descent import Descent, minimise
from persunravel.rkhs.images import Images, LogisticPreconditioner, curvature

#: The distances over which the weight may be smoothed, √(variational / energy), in image widths.
_REACHES = (0, 1 / 32, 1 / 8, 1 / 2)

_FOLDS = 5

#: How often the final fit may renew its Hessian.
_STAGES = 30

#: Validation, and the preconditioner, see about this many samples at most.
_MOST_SAMPLES = 4000


class Labels(NamedTuple):
    """Class indices, with a weight for each sample."""

    indices: Tensor
    weights: Tensor
    classes: int

    @property
    def outputs(self) -> int:
        """A model's scores for each sample."""
        return self.classes if self.classes > 2 else 1

    def one_hot(self) -> Tensor:
        """(samples, outputs): whether each output stands for the sample's class."""
        return self.indices[:, None] == torch.arange(self.classes)[-self.outputs :]

    def at(self, rows: Tensor | slice) -> "Labels":
        return Labels(self.indices[rows], self.weights[rows], self.classes)

    def by_class(self) -> Tensor:
        """All rows, class after class, in a seeded order within each."""
        order = torch.randperm(len(self.indices), generator=torch.Generator().manual_seed(0))
        order = order.to(self.indices.device)
        return order[self.indices[order].argsort(stable=True)]

    def thinned(self) -> Tensor:
        """At most `_MOST_SAMPLES` rows, with the classes in their proportions."""
        kept = min(len(self.indices), _MOST_SAMPLES)
        return self.by_class()[torch.arange(kept) * len(self.indices) // kept]

    def losses(self, scores: Tensor) -> Tensor:
        """From (samples, models, outputs) scores to (samples, models) cross-entropies."""
        indices = self.indices.repeat_interleave(scores.shape[1])
        return functional.logistic_loss(scores.flatten(0, 1).squeeze(1), indices).view(
            len(scores), -1
        )

    def loss_and_slopes(self, scores: Tensor, shares: Tensor) -> tuple[float, Tensor]:
        """Σ shares · losses, and its gradient by the scores, as (samples, models · outputs)."""
        with torch.enable_grad():
            loss = (self.losses(scores.requires_grad_()) * shares).sum()
        return loss.item(), torch.autograd.grad(loss, scores)[0].flatten(1)


def fit_logistic(
    images: Images, labels: Labels, spread: Spread, energy: float, variational: float
) -> tuple[Tensor, Tensor, bool]:
    """The weight and bias of least mean cross-entropy + `strip_penalty`, and whether it converged.

    An evaluation is one pass over the images, in blocks that stay in cache.
    """
    outputs, shares = labels.outputs, (labels.weights / labels.weights.sum())[:, None]
    penalties = {"energy": energy, "variational": variational, "pixel_area": images.area}
    shape, step = (outputs, *images.mask.shape), max(16, 2**19 // images.values.shape[1])
    pixels = images.mask.flatten().nonzero()[:, 0]
    all_scores = shares.new_empty(len(shares), outputs)  # At the last point evaluated.

    def objective(point: Tensor) -> tuple[float, Tensor]:
        with torch.enable_grad():
            weight = point[:-outputs].view(shape).requires_grad_()
            penalty = functional.strip_penalty(weight, **penalties)
        value, gradient = penalty.item(), torch.autograd.grad(penalty, weight)[0].flatten(1)
        live = weight.detach().flatten(1)[:, pixels] * images.area
        pulled, bias_gradient = torch.zeros_like(live), point.new_zeros(outputs)
        for start in range(0, len(shares), step):
            rows = slice(start, start + step)
            block = images.values[rows].double()
            all_scores[rows] = scores = (live @ block.T).T + point[-outputs:]
            loss, slopes = labels.at(rows).loss_and_slopes(scores[:, None], shares[rows])
            value, bias_gradient = value + loss, bias_gradient + slopes.sum(0)
            pulled.addmm_(slopes.T, block)
        gradient[:, pixels] += pulled * images.area
        return value, torch.cat([gradient.flatten(), bias_gradient])

    inverse = LogisticPreconditioner(images, spread, outputs, energy, variational)
    point = spread.mean.new_zeros(math.prod(shape) + outputs)
    for stage in range(_STAGES):
        objective(point)
        inverse.update(all_scores, shares)
        descent = Descent(lambda v: inverse(v, curvature(descent.value)), 1e-7)  # noqa: B023
        point = minimise(objective, point, descent, evaluations=8 + 4 * stage)
        if descent.converged:
            break
    return point[:-outputs].view(shape), point[-outputs:], descent.converged


def choose_penalties(
    spread: Spread, labels: Labels, area: float, *, samples: int
) -> tuple[float, float]:
    """The (energy, variational) with the least Brier score on held-out folds.

    For one ratio of the two, the penalty is a plain ridge in the right coordinates, and the samples'
    principal axes keep those few. The result is for a training set of `samples` samples, of which
    these may be a part: the penalties fall with the square root of that number.
    """
    waves = functional.StripWaves(spread.mean)
    spectra, held, candidates = waves.spectrum(spread.axes), _held_out(labels), []
    for reach in _REACHES:
        stiffness = (reach * spread.mean.shape[-1]) ** 2 * area
        whitened = (spectra * (area + stiffness * waves.eigenvalues).rsqrt()).flatten(1)
        variances, vectors = eigenpairs(whitened @ whitened.T)
        features = spread.coordinates @ vectors * variances.sqrt()
        for error, ridge in _ridge_path(features, variances, labels, held):
            candidates.append((error, ridge, ridge * stiffness))
    _, energy, variational = min(candidates)
    weakening = math.sqrt(len(held) / samples)
    return energy * weakening, variational * weakening


def _held_out(labels: Labels) -> Tensor:
    """(samples, folds): which samples each fold holds out. A class's only sample stays in."""
    folds = torch.empty_like(labels.indices)
    folds[labels.by_class()] = torch.arange(len(folds), device=folds.device) % _FOLDS
    held: Tensor = torch.nn.functional.one_hot(folds, _FOLDS).bool()
    return held & (labels.indices.bincount()[labels.indices, None] > 1)


def _ridge_path(
    features: Tensor, variances: Tensor, labels: Labels, held: Tensor
) -> Iterator[tuple[float, float]]:
    """The held-out Brier score of ever weaker ridges, as (score, ridge), until it stops falling.

    That score is bounded, so that a few outlying diagrams cannot decide, as under cross-entropy.
    """
    shares = labels.weights[:, None] * ~held
    features = torch.nn.functional.pad(features, (0, 1), value=1).float()
    coefficients = variances.new_zeros(features.shape[1], _FOLDS, labels.outputs)
    truth = torch.nn.functional.one_hot(labels.indices, labels.classes)
    ridge, errors = (float(variances.sum()) or 1.0) / 10, []
    for _ in range(20):
        coefficients = _fit_folds(features, variances, labels, shares, ridge, coefficients)
        scores = (torch.tensordot(features, coefficients.float(), 1) * held[..., None]).sum(1)
        squares = (functional.class_scores(scores.squeeze(1)).softmax(1) - truth).square().sum(1)
        errors.append(float((squares * held.any(1) * labels.weights).sum() / labels.weights.sum()))
        yield errors[-1], ridge
        # A flat start is no reason to stop: the signal may lie along the shortest axes.
        if errors[-1] < 1e-3 or errors[-1] > min(errors) * 1.03:
            return
        if len(errors) > 2 and errors[0] / 2 > errors[-1] > errors[-3] - 1e-3:
            return
        ridge /= 4


def _fit_folds(
    features: Tensor, variances: Tensor, labels: Labels, shares: Tensor, ridge: float, start: Tensor
) -> Tensor:
    """Solve all folds roughly, as one problem, so that they share each product with the features.

    The coefficients are (features, folds, outputs), and the last feature is 1, for the bias.
    """
    ridges = torch.nn.functional.pad(torch.full_like(variances, ridge), (0, 1))[:, None]
    variances = torch.nn.functional.pad(variances, (0, 1), value=1)[:, None]
    shares = (shares / shares.sum(0)).float()

    def objective(point: Tensor) -> tuple[float, Tensor]:
        rows = point.view(len(start), -1)
        scores = torch.tensordot(features, point.view_as(start).float(), 1)
        loss, slopes = labels.loss_and_slopes(scores, shares)
        gradient = (slopes.T @ features).T + 2 * ridges * rows
        return loss + float((ridges * rows.square()).sum()), gradient.flatten()

    def precondition(vector: Tensor) -> Tensor:
        diagonal = curvature(descent.value / _FOLDS) * variances + 2 * ridges
        return (vector.view(len(start), -1) / diagonal).flatten()

    descent = Descent(precondition, 1e-4, memory=10)
    return minimise(objective, start.flatten(), descent, evaluations=2000).view_as(start)
