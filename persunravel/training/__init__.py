"""Strip classifiers and their data for `pytorch_lightning`, which `lightning.pytorch` cannot run."""

from persunravel.training._data import DiagramDataModule
from persunravel.training._models import StripLogisticRegression, StripSVM

__all__ = ["DiagramDataModule", "StripLogisticRegression", "StripSVM"]
