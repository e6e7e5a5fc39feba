"""Training any module and a strip weight together, by ordinary minibatch steps."""

import math
from typing import Any

import torch
from torch import Tensor

from persunravel._runtime.checks import check_scale
from persunravel.diagrams import Diagrams
from persunravel.functional import DEFAULT_RANGE
from persunravel.functional._batch import Range
from persunravel.nn import HilbertLinear
from persunravel.training._classifier import Inputs, StripClassifier, strip_scores
from persunravel.training._graphs import call


class MinibatchTraining(StripClassifier):
    """All that a `StripNetwork` does."""

    def __init__(
        self,
        front: torch.nn.Module,
        *,
        degrees: int,
        pixel_columns: int = 32,
        classes: int = 2,
        energy: float = 1e-5,
        variational: float = 1e-7,
        padding: int = 1,
        range_intervals: Range = DEFAULT_RANGE,
        channels: int | None = None,
        learning_rate: float = 1e-3,
        strip_learning_rate: float = 1.0,
    ) -> None:
        super().__init__(
            degrees=degrees,
            pixel_columns=pixel_columns,
            classes=classes,
            energy=check_scale(energy, "energy"),
            variational=variational,
            padding=padding,
            range_intervals=range_intervals,
            channels=channels,
        )
        if not isinstance(front, torch.nn.Module):
            raise TypeError(f"front must be a torch module, but got {front!r}.")
        self.front = front
        self.hparams.update(
            learning_rate=check_scale(learning_rate, "learning_rate"),
            strip_learning_rate=check_scale(strip_learning_rate, "strip_learning_rate"),
        )

    def forward(self, inputs: Any, /) -> Tensor:
        """The scores: (samples,) for two classes, positive for class 1, or (samples, classes)."""
        x = call(self.front, inputs)
        if not isinstance(x, Diagrams | Tensor | list | tuple):
            raise TypeError(
                f"front must return diagrams or bitmaps, but returned {type(x).__name__}. "
                "End it with a persistence layer and a Rescale."
            )
        scores = super().forward(x)
        if self.training and torch.is_grad_enabled():
            self._remember_map(x)
        return scores

    def training_step(self, batch: tuple[Any, Tensor], batch_idx: int) -> Tensor:
        inputs, labels = batch
        objective = self._evaluate("train", inputs, labels) + self.penalty()
        self._log_means({"objective": objective}, len(labels))
        return objective

    def configure_optimizers(self) -> Any:
        """Adam, with one learning rate for the front and one for the strip, on a cosine schedule."""
        rate = self.hparams["strip_learning_rate"]
        # Where the samples agree, only the penalty acts on the weight, and Adam would blow rounding
        # errors up to whole steps. An eps of the penalty's greatest curvature makes them die away.
        mass = 2 * self.hparams["energy"] * self.linear.pixel_area
        curvature = mass + 16 * self.hparams["variational"]
        groups = [
            {"params": self.front.parameters(), "lr": self.hparams["learning_rate"]},
            {"params": self.linear.parameters(), "lr": rate, "eps": rate * curvature},
        ]
        optimizer = torch.optim.Adam(groups)
        steps = self.trainer.estimated_stepping_batches
        if not 0 < steps < math.inf:  # The run's length is unknown.
            return optimizer
        # Unlike torch's cosine schedule, this one follows the new length of a run that is resumed.
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: (1 + math.cos(math.pi * step / steps)) / 2
        )
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]

    def _parts(self) -> list[torch.nn.Module] | None:
        """The modules that `forward` applies in a row, between which an explanation can cut."""
        if type(self).forward is not MinibatchTraining.forward:
            return None
        return [self.front, _Strip(self.linear)]


class _Strip(torch.nn.Module):
    """A `HilbertLinear` that takes bitmaps too."""

    def __init__(self, linear: HilbertLinear) -> None:
        super().__init__()
        self.linear = linear

    def forward(self, x: Inputs) -> Tensor:
        return strip_scores(self.linear, x)
