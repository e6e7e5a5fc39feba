"""Logistic regression and the primal SVM on the strip."""

from typing import Any, Self

import torch
from torch import Tensor

from persunravel import functional
from persunravel.rkhs.logistic import Labels, choose_penalties
from persunravel.training._classifier import Inputs, StripClassifier
from persunravel.training._data import labelled

_WIDER = 1 + 1e-4


class StripLogisticRegression(StripClassifier):
    """Minimises mean cross-entropy + energy · ‖w‖² + variational · ‖∇w‖² over a strip weight w.

    It takes rescaled diagrams or their `HilbertBitmap`s, and labels from 0 to `classes` − 1. Any
    `Trainer` runs it until it converges, and so does `fit`. An epoch costs O(bars), O(pixels) for each
    minibatch, and a few Fourier transforms of the weight. It logs `objective`, `train_loss` and
    `train_accuracy`, and the last two for `val` and `test` as well.

    Args:
        pixel_columns: As for `HilbertLinear`, like `degrees`, `padding`, `range_intervals` and
            `channels`.
        classes: Two classes share one strip, and more get one each.
        energy: The factor on `HilbertLinear.energy`, which must be positive.
        variational: The factor on `HilbertLinear.variational_energy`.
        tolerance: Training stops once it expects to gain less than this part of the objective.

    Attributes:
        linear: The `HilbertLinear` that is trained, in float64.
        converged: Whether the last training reached the optimum.

    Example:
        >>> from persunravel import Diagrams
        >>> x = Diagrams.from_arrays([[[(0, death)]] for death in (0.2, 0.3, 0.9, 1.0)])
        >>> model = StripLogisticRegression(pixel_columns=16, degrees=1, energy=1e-3)
        >>> model.fit(x, [0, 0, 1, 1])(x) > 0
        tensor([False, False,  True,  True])
    """

    def loss(self, scores: Tensor, labels: Tensor) -> Tensor:
        """Each sample's cross-entropy."""
        return functional.logistic_loss(scores, labels)

    def choose_penalties(self, x: Inputs, labels: Any) -> Self:
        """Set the penalties with the least Brier score in five-fold validation on a training set.

        It looks at no more than 4,000 samples, and holds their bitmaps in memory.
        """
        x, indices = labelled(x, labels)
        self._check_labels(indices := indices.to(self.device))
        every = Labels(indices, torch.ones_like(indices, dtype=torch.float64), self.classes)
        rows = every.thinned()
        images = self._images(x[rows.to(x.device)].to(self.device))
        chosen = choose_penalties(images.spread(), every.at(rows), images.area, samples=len(x))
        self.set_penalties(*chosen)
        return self


class StripSVM(StripClassifier):
    """Minimises mean hinge loss + energy · ‖w‖² + variational · ‖∇w‖² over a strip weight w.

    For two classes and no variational penalty, that is the SVM with C = 1 / (2 · energy · samples) on
    the bitmaps' kernel, and its margin turns hard as `energy` falls. The hinge's kink is rounded ever
    less, until the objective is within 0.05% of its minimum. The rest is as for
    `StripLogisticRegression`.

    Example:
        >>> from persunravel import Diagrams
        >>> x = Diagrams.from_arrays([[[(0, death)]] for death in (0.2, 0.3, 0.9, 1.0)])
        >>> model = StripSVM(pixel_columns=16, degrees=1, energy=1e-4).fit(x, [0, 0, 1, 1])
        >>> model(x[1:3]).detach().round(decimals=2)
        tensor([-1.,  1.], dtype=torch.float64)
    """

    _rounding = 1.0

    def loss(self, scores: Tensor, labels: Tensor) -> Tensor:
        """Each sample's hinge loss."""
        return functional.hinge_loss(scores, labels)

    def on_train_start(self) -> None:
        super().on_train_start()
        self._rounding = 1.0

    def _descended_loss(self, scores: Tensor, labels: Tensor) -> Tensor:
        """Rounding lets samples a little into the margin, so this one is a little wider."""
        return functional.hinge_loss(scores / _WIDER, labels, rounding=self._rounding)

    def _is_final(self, objective: float, descended: float) -> bool:
        """The rounded minimum lies below the true one, so their gap bounds the error."""
        self._rounding /= 5
        return objective - descended / _WIDER**2 <= 5e-4 * objective
