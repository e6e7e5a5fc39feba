"""The classifiers for `pytorch_lightning`, with the manual of each."""

from typing import ClassVar

import pytorch_lightning as pl

from persunravel.training._convex import ConvexTraining, HingeTraining
from persunravel.training._data import DiagramDataModule
from persunravel.training._network import MinibatchTraining


class _Module(pl.LightningModule):
    _trainer_class: ClassVar[type] = pl.Trainer
    _data_class: ClassVar[type] = DiagramDataModule


class StripLogisticRegression(ConvexTraining, _Module):
    """Minimises mean cross-entropy + energy · ‖w‖² + variational · ‖∇w‖² over a strip weight w.

    It takes rescaled diagrams or their `HilbertBitmap`s, and labels from 0 to `classes` − 1. Any
    `Trainer` runs it until it converges, and so does `fit`. An epoch costs O(bars), O(pixels) for each
    minibatch, and a few Fourier transforms of the weight. It logs `objective`, `train_loss` and
    `train_accuracy`, and the last two for `val` and `test` as well.

    Args:
        degrees: The number of degrees of the diagrams.
        pixel_columns: The number of pixels across the range.
        classes: Two classes share one strip, and more get one each.
        energy: The factor on ‖w‖², which must be positive. By default the first training chooses
            both penalties, as `choose_penalties` does.
        variational: The factor on ‖∇w‖². It needs `energy`, and is then 0 by default.
        padding: The columns on each side of the strip, at least 1.
        range_intervals: The range that the diagrams were rescaled into.
        channels: The number of channels, if the diagrams have any.
        tolerance: Training stops once it expects to gain less than this part of the objective.

    Attributes:
        linear: The `HilbertLinear` that is trained. It is float64 on every device that has that type.
        rescale: The map that made the training diagrams, which new ones need too.
        converged: Whether the last training reached the optimum.

    Example:
        >>> from persunravel import Diagrams
        >>> x = Diagrams.from_arrays([[[(0, death)]] for death in (0.2, 0.3, 0.9, 1.0)])
        >>> model = StripLogisticRegression(pixel_columns=16, degrees=1, energy=1e-3)
        >>> model.fit(x, [0, 0, 1, 1])(x) > 0
        tensor([False, False,  True,  True])
    """


class StripSVM(HingeTraining, _Module):
    """Minimises mean hinge loss + energy · ‖w‖² + variational · ‖∇w‖² over a strip weight w.

    For two classes and no variational penalty, that is the SVM with C = 1 / (2 · energy · samples) on
    the bitmaps' kernel, and its margin turns hard as `energy` falls. The hinge's kink is rounded ever
    less, until the objective is within 0.05% of its minimum. It takes rescaled diagrams or their
    `HilbertBitmap`s, and labels from 0 to `classes` − 1, under any `Trainer` or through `fit`.

    Args:
        degrees: The number of degrees of the diagrams.
        pixel_columns: The number of pixels across the range.
        classes: Two classes share one strip, and more get one each.
        energy: The factor on ‖w‖², which must be positive. By default the first training chooses
            both penalties, as `choose_penalties` does.
        variational: The factor on ‖∇w‖². It needs `energy`, and is then 0 by default.
        padding: The columns on each side of the strip, at least 1.
        range_intervals: The range that the diagrams were rescaled into.
        channels: The number of channels, if the diagrams have any.
        tolerance: Training stops once it expects to gain less than this part of the objective.

    Attributes:
        linear: The `HilbertLinear` that is trained. It is float64 on every device that has that type.
        rescale: The map that made the training diagrams, which new ones need too.
        converged: Whether the last training reached the optimum.

    Example:
        >>> from persunravel import Diagrams
        >>> x = Diagrams.from_arrays([[[(0, death)]] for death in (0.2, 0.3, 0.9, 1.0)])
        >>> model = StripSVM(pixel_columns=16, degrees=1, energy=1e-4).fit(x, [0, 0, 1, 1])
        >>> model(x[1:3]).detach().round(decimals=2)
        tensor([-1.,  1.], dtype=torch.float64)
    """


class StripNetwork(MinibatchTraining, pl.LightningModule):
    """Any module followed by a strip weight w, trained together by ordinary minibatch steps.

    It minimises mean cross-entropy + energy · ‖w‖² + variational · ‖∇w‖² with Adam, whose learning
    rates fall to 0 along a cosine by the end of the run. So the `Trainer` needs `max_epochs` or
    `max_steps`. A batch is (inputs, labels from 0 to `classes` − 1). It logs `objective`,
    `train_loss` and `train_accuracy`, and the last two for `val` and `test` as well.

    Args:
        front: From a batch's inputs to rescaled diagrams or their `HilbertBitmap`s. It may augment,
            and learn a filtration. A checkpoint holds its state but not its code, so give
            `load_from_checkpoint` a module of the same build as `front=`.
        degrees: The number of degrees of the diagrams.
        pixel_columns: The number of pixels across the range.
        classes: Two classes share one strip, and more get one each.
        energy: The factor on ‖w‖², which must be positive.
        variational: The factor on ‖∇w‖².
        padding: The columns on each side of the strip, at least 1.
        range_intervals: The range that the diagrams are rescaled into.
        channels: The number of channels, if the diagrams have any.
        learning_rate: The first learning rate of `front`.
        strip_learning_rate: That of w and its bias. A score is w's integral over small rectangles,
            so w must grow far larger than a network's weights do.

    Attributes:
        front: The module in front.
        linear: The `HilbertLinear` after it.
        rescale: The map that made the training inputs, if `front` has none of its own.

    Example:
        >>> import torch
        >>> from persunravel.nn import Rescale
        >>> from persunravel.persistence import AlphaPersistence
        >>> front = torch.nn.Sequential(torch.nn.Linear(3, 2), AlphaPersistence(), Rescale.arctan())
        >>> StripNetwork(front, degrees=2, classes=4)(torch.rand(5, 20, 3)).shape
        torch.Size([5, 4])
    """
