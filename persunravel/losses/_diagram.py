"""Any loss between diagrams as a segmentation loss."""

import copy
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from persunravel._runtime.checks import check_count
from persunravel.diagrams import Diagrams
from persunravel.losses._segmentation import SegmentationLoss
from persunravel.persistence._cubical import Cells, CubicalPersistence

Distance = Callable[[Diagrams, Diagrams], Tensor]


class DiagramLoss(SegmentationLoss):
    """A loss between the diagrams of a segmentation's tiles, called on `(probabilities, target)`.

    Each class of each tile gives a diagram, whose bars run from 1 − p at which a feature appears
    to 1 − p at which it vanishes. The distance compares them degree by degree. Like a mean
    cross-entropy, the sum over the tiles is divided by the number of pixels, so a weight carries
    over to other patch sizes. A diagram does not say where in its tile a feature is.

    Both batches are (samples, classes, *space).

    Args:
        distance: Such as `nn.WassersteinLoss()`, `nn.HilbertLoss()`, or a function of two batches
            of diagrams that gives one value a pair. If it has a `range_intervals`, the bars are
            stretched over that. If it gives one value for a whole batch, as `nn.MMDLoss()` does,
            that stands for each tile of one image and class.
        tile: The side of a tile, or None for the whole image.
        ndim: 2 for images, 3 for volumes.
        cells: With "top", pixels of a class that share a corner are connected. With "vertices",
            they must share a side.
        class_weights: A factor for each class that counts.
        degree_weights: A factor for components, for loops and, in volumes, for cavities.
        include_background: With False, class 0 does not count, unless it is the only one.
        channel_axis: The axis of the classes, such as −1. By default it follows the samples, and
            a batch that looks as if it came last is refused.
        reduction: "mean" or "sum" over the samples and classes, or "none" for (samples, classes).

    Example:
        >>> from persunravel.nn import HilbertLoss
        >>> target = torch.tensor([[[[1.0, 0, 0, 0]]]])
        >>> loss = DiagramLoss(HilbertLoss(range_intervals=(0, 1)), tile=2)
        >>> loss(target, target), loss(target.flip(3), target)
        (tensor(0.), tensor(0.3750))
    """

    def __init__(
        self,
        distance: Distance,
        *,
        tile: int | None = 32,
        ndim: int = 2,
        cells: Cells = "top",
        class_weights: Sequence[float] | None = None,
        degree_weights: Sequence[float] | None = None,
        include_background: bool = True,
        channel_axis: int | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(
            ndim, cells, class_weights, degree_weights, include_background, channel_axis, reduction
        )
        if isinstance(distance, type) or not callable(distance):
            raise TypeError(
                f"distance must be a loss between diagrams, such as nn.HilbertLoss(), but got "
                f"{distance!r}."
            )
        self.distance = distance
        self.tile = None if tile is None else check_count("tile", tile, 2)

    def _by_degree(self, predicted: Tensor, truth: Tensor) -> Tensor:
        samples, classes = predicted.shape[:2]
        if predicted.numel() == 0:
            return predicted.sum().expand(samples, classes, self.ndim)
        distance = self.distance
        if hasattr(distance, "reduction"):
            distance = copy.copy(distance)
            vars(distance)["reduction"] = "none"
        ours = self._diagrams(predicted)
        theirs = self._diagrams(truth)
        values = distance(ours, theirs)
        numbers = torch.arange(len(ours)).view(samples * classes, -1, self.ndim)
        if values.ndim == 0:
            groups = numbers.mT.flatten(0, 1)  # The tiles of one image, in one degree.
            values = torch.stack([distance(ours[group], theirs[group]) for group in groups])
            return numbers.shape[1] * values.view(samples, classes, self.ndim)
        if values.shape != (len(ours),):
            raise ValueError(
                f"distance must give one value for each of the {len(ours)} pairs of diagrams, but "
                f"gave shape {tuple(values.shape)}."
            )
        return values.reshape(samples, classes, -1, self.ndim).sum(2)

    def _diagrams(self, batch: Tensor) -> Diagrams:
        """A diagram for each degree of each tile of each class of each sample. No death is infinite."""
        layer = CubicalPersistence(
            ndim=self.ndim, superlevel=True, cells=self.cells, channel_axis=1, progress=False
        )
        negated = layer(_tiles(batch.flatten(0, 1), self.tile).unsqueeze(1))
        bars = 1 + negated.bars.masked_fill(negated.bars > 0, 0)
        low, high = getattr(self.distance, "range_intervals", (0, 1))
        # The bars stay where they are, and so one call of the distance serves all degrees.
        sizes = negated.sizes * np.eye(self.ndim, dtype=np.int64)
        return Diagrams(low + (high - low) * bars, sizes.reshape(-1, self.ndim))


def _tiles(images: Tensor, side: int | None) -> Tensor:
    """Cut (images, *space) into tiles, image after image. The last ones are filled up with 0.

    Background along an edge changes no bar.
    """
    if side is None:
        return images
    for axis, length in enumerate(images.shape[1:], start=1):
        step = min(side, length)
        if length % step:
            padding = [0, 0] * (images.ndim - 1 - axis) + [0, -length % step]
            images = torch.nn.functional.pad(images, padding)
        images = images.unfold(axis, step, step)
    return images.flatten(0, images.ndim // 2)
