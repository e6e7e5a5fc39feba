"""What the layers share that evaluate a function of a cloud at the nodes of a grid."""

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from persunravel._engines.arrays import Floats
from persunravel._runtime.arrays import as_tensor
from persunravel._runtime.checks import check_count
from persunravel._runtime.floats import FAR
from persunravel._runtime.module import Step
from persunravel.persistence._inputs.clouds import Clouds, is_one_cloud


class OnGrid(Step):
    """A layer from clouds to (samples, channels, resolution, …, resolution) values."""

    def __init__(self, bounds: ArrayLike, resolution: int, progress: bool) -> None:
        super().__init__()
        box = np.array(bounds, np.float64, ndmin=2)
        if box.shape[1:] != (2,) or not ((np.abs(box) < FAR).all() and (np.diff(box) > 0).all()):
            raise ValueError(
                f"bounds must be a finite (low, high) with low < high, or a list with one for each "
                f"coordinate, but got {bounds!r}."
            )
        self.bounds = box.tolist()
        self.resolution = check_count("resolution", resolution)
        self.progress = progress

    def forward(self, clouds: object) -> Tensor:
        if is_one_cloud(clouds):
            return self._values(Clouds(as_tensor(clouds)[None]))[0]
        return self._values(Clouds(clouds))

    def _values(self, given: Clouds) -> Tensor:
        raise NotImplementedError

    def _axes(self, dimension: int) -> Floats:
        """The (dimension, resolution) coordinates of the nodes."""
        if len(self.bounds) not in (1, dimension):
            raise ValueError(
                f"The points have {dimension} coordinates, but bounds lists {len(self.bounds)}."
            )
        low, high = np.broadcast_to(self.bounds, (dimension, 2)).T[..., None]
        return np.asarray(low + (high - low) * (np.arange(self.resolution) + 0.5) / self.resolution)
