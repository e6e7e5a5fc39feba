"""From point clouds, images, series and graphs to diagrams, with gradients."""

from persunravel.persistence._alpha import AlphaPersistence
from persunravel.persistence._subsample import Subsamples, subsample

__all__ = ["AlphaPersistence", "Subsamples", "subsample"]
