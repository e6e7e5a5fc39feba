"""Logistic regression and the primal SVM on the strip."""

from typing import Any, Self

from torch import Tensor

from persunravel import functional
from persunravel.rkhs.penalties import choose_penalties
from persunravel.training._classifier import Inputs, StripClassifier
from persunravel.training._data import labelled


class StripLogisticRegression(StripClassifier):
    """Minimises mean cross-entropy + energy · ‖w‖² + variational · ‖∇w‖² over a strip weight w."""

    def loss(self, scores: Tensor, labels: Tensor) -> Tensor:
        """Each sample's cross-entropy."""
        return functional.logistic_loss(scores, labels)

    def choose_penalties(self, x: Inputs, labels: Any) -> Self:
        """Take the penalties with the least cross-entropy in five-fold validation on these data."""
        x, labels = labelled(x, labels)
        bitmaps = self._bitmaps(x)
        weights, area = bitmaps.new_ones(len(labels)), self.linear.pixel_area
        labels = labels.to(self.device)
        self.set_penalties(*choose_penalties(bitmaps, labels, self.classes, weights, area))
        return self


class StripSVM(StripClassifier):
    """Minimises mean hinge loss + energy · ‖w‖² + variational · ‖∇w‖² over a strip weight w."""

    def loss(self, scores: Tensor, labels: Tensor) -> Tensor:
        """Each sample's hinge loss."""
        return functional.hinge_loss(scores, labels)

    def on_train_start(self) -> None:
        super().on_train_start()
        self._rounding = 1.0

    def _descended_loss(self, scores: Tensor, labels: Tensor) -> Tensor:
        return functional.hinge_loss(scores, labels, rounding=self._rounding)

    def _is_final(self, objective: float, descended: float) -> bool:
        """The rounded minimum lies below the true one, so their gap bounds the error."""
        self._rounding /= 5
        return objective - descended <= 5e-4 * objective
