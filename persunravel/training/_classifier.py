"""What all the classifiers share: the strip weight, its objective, and their metrics."""

from typing import Any

import torch
from torch import Tensor

from persunravel import functional
from persunravel._runtime.checks import check_count
from persunravel._runtime.devices import without_autocast
from persunravel._solvers.images import Penalty
from persunravel.diagrams import Diagrams
from persunravel.functional import Intervals
from persunravel.functional._batch import Range
from persunravel.nn import HilbertLinear, Rescale
from persunravel.nn._rescale import recorded_map
from persunravel.training._bases import Module
from persunravel.training._batches import class_indices, narrowed

#: Diagrams in the model's range, or their bitmaps.
Inputs = Intervals | Tensor


class StripClassifier(Module):
    """A model that ends in a `HilbertLinear`, with mean loss + energy · ‖w‖² + variational · ‖∇w‖²."""

    energy: float | None
    variational: float | None

    def __init__(
        self,
        *,
        degrees: int,
        pixel_columns: int,
        classes: int,
        energy: float | None,
        variational: float | None,
        padding: int,
        range_intervals: Range,
        channels: int | None,
    ) -> None:
        super().__init__()
        self.classes = check_count("classes", classes, 2)
        self.linear = HilbertLinear(
            pixel_columns=pixel_columns,
            degrees=degrees,
            padding=padding,
            range_intervals=range_intervals,
            channels=channels,
            outputs=classes if classes > 2 else None,
        )
        # A checkpoint loads weights-only, which takes plain Python values alone.
        self.save_hyperparameters(ignore="front")
        self.hparams.update(self.linear.settings(), classes=self.classes)
        self.set_penalties(energy, variational)

    @property
    def rescale(self) -> Rescale | None:
        """The map that made the training inputs, which new ones need too. Checkpoints hold it.

        It is None before training, if no fixed `Rescale` made the inputs, and if the model has its own.
        """
        if any(isinstance(layer, Rescale) for layer in self.modules()):
            return None
        return recorded_map(self.linear.rescaling)

    def set_penalties(self, energy: float | None, variational: float | None) -> None:
        """Change the two penalties for the next fit. The weight stays, as its start."""
        self.energy, self.variational = Penalty.given(energy, variational) or (None, None)
        self.hparams.update(energy=self.energy, variational=self.variational)

    def forward(self, x: Inputs, /) -> Tensor:
        """The scores: (samples,) for two classes, positive for class 1, or (samples, classes)."""
        return strip_scores(self.linear, x)

    def loss(self, scores: Tensor, labels: Tensor) -> Tensor:
        """Each sample's cross-entropy."""
        return functional.logistic_loss(scores, labels)

    def penalty(self) -> Tensor:
        """energy · ‖w‖² + variational · ‖∇w‖², which is 0 until the two have been chosen."""
        factors = Penalty(self.energy or 0, self.variational or 0)
        return factors.of(self.linear.weight, self.linear.pixel_area)

    def objective(self, x: Any, labels: Tensor) -> Tensor:
        """The mean loss plus the penalty, which training minimises."""
        return self.loss(self(x), labels).mean() + self.penalty()

    def setup(self, stage: str) -> None:
        """Refuse half-precision weights, before the `Trainer` has rounded them."""
        precision = self.trainer.precision
        if precision in ("16-true", "bf16-true"):
            raise ValueError(
                f"{type(self).__name__} cannot run with precision={precision!r}: a strip weight "
                f"changes by steps that half precision rounds away. Use "
                f"{precision.replace('true', 'mixed')!r}, which keeps the weights' type."
            )

    def transfer_batch_to_device(
        self, batch: Any, device: torch.device, dataloader_idx: int
    ) -> Any:
        """Move a batch to where the weight is, in a float type that exists there."""
        batch = narrowed(batch, self._place)
        return super().transfer_batch_to_device(batch, self._place, dataloader_idx)

    def validation_step(self, batch: tuple[Any, Tensor], batch_idx: int) -> None:
        self._evaluate("val", *batch)

    def test_step(self, batch: tuple[Any, Tensor], batch_idx: int) -> None:
        self._evaluate("test", *batch)

    def predict_step(self, batch: Any, batch_idx: int = 0) -> Tensor:
        """The scores of a minibatch, with or without its labels."""
        scores: Tensor = self(batch[0] if _has_labels(batch) else batch)
        return scores

    @property
    def _place(self) -> torch.device:
        """Where the weight is. Lightning's `device` misses a move by a parent that is a plain module."""
        return self.linear.weight.device

    def _evaluate(self, stage: str, x: Any, labels: Tensor) -> Tensor:
        """Return a minibatch's mean loss, and add it and the accuracy to the epoch's."""
        scores = self(x)
        labels = self._checked_labels(labels, len(scores))
        loss = self.loss(scores, labels).mean()
        accuracy = hits(scores, labels).mean()
        self._log_means({f"{stage}_loss": loss, f"{stage}_accuracy": accuracy}, len(labels))
        return loss

    def _log_means(self, means: dict[str, Tensor], samples: int) -> None:
        self.log_dict(means, on_step=False, on_epoch=True, batch_size=samples, sync_dist=True)

    def _checked_labels(self, labels: Any, samples: int) -> Tensor:
        indices = class_indices(labels, samples)
        if (wrong := (indices < 0) | (indices >= self.classes)).any():
            raise ValueError(
                f"Labels must be class indices from 0 to {self.classes - 1}, but one is "
                f"{int(indices[wrong][0])}. Pass the number of classes as classes=."
            )
        return indices

    def _remember_map(self, x: Inputs) -> None:
        """The layer notes a `Rescale` by itself. A model trained on raw diagrams refuses those too."""
        if self.linear.rescaling is None and isinstance(x, Diagrams) and not x.rescaling.is_blank:
            self.linear.rescaling = x.rescaling


def strip_scores(linear: HilbertLinear, x: Inputs) -> Tensor:
    """Apply a layer to diagrams, or its weight to their bitmaps."""
    # A score is a sum of large terms of both signs, which half precision would not resolve.
    with without_autocast(linear.weight.device.type):
        if not isinstance(x, Tensor):
            return linear.forward(x)
        return functional.strip_affine(
            x, linear.weight, linear.bias, pixel_area=linear.pixel_area, channels=linear.channels
        )


def _has_labels(batch: Any) -> bool:
    """Two clouds, two series and two padded degrees are pairs too, but of arrays of one kind."""
    if not isinstance(batch, list | tuple) or len(batch) != 2:
        return False
    is_vector = [isinstance(part, Tensor) and part.ndim == 1 for part in batch]
    return is_vector == [False, True]


def hits(scores: Tensor, labels: Tensor) -> Tensor:
    """1 for each sample whose class has the highest score, and 0 for the others."""
    return (functional.class_scores(scores).argmax(1) == labels).to(scores.dtype)
