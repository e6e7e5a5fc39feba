"""Adam for a strip weight, as if the bitmaps had been centred."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from persunravel.nn import HilbertLinear

#: How far the centre moves towards the mean of each step's samples.
_MOMENTUM = 0.1


class CentredAdam(torch.optim.Adam):
    """Steps in the coordinates w and c of score = ⟨w, x − centre⟩ + c, and stores w and the bias.

    Bitmaps are positive and much alike. So a plain step on w moves all scores by far more than it
    moves them apart, and the weight zigzags. The objective and its minimum stay the same.

    Args:
        groups: As for Adam. The last one holds the parameters of `linear`.
        linear: The layer whose inputs are centred.
    """

    def __init__(self, groups: list[dict[str, Any]], linear: HilbertLinear) -> None:
        super().__init__(groups)
        self._weight = linear.weight
        self._bias = linear.bias
        self._means: list[Tensor] = []

    def observe(self, mean: Tensor) -> None:
        """Take the gradient of a minibatch's mean scores by the weight, which is its mean input."""
        self._means.append(mean)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None if closure is None else closure()
        weight = self._weight
        bias = self._bias
        centre = self._moved_centre()
        if centre is None or weight.grad is None or bias.grad is None:
            super().step()
            return loss
        image_axes = tuple(range(bias.ndim, weight.ndim))
        with torch.no_grad():
            weight.grad.sub_(centre * bias.grad.view(*bias.shape, *[1] * len(image_axes)))
            before = weight.clone()
            super().step()
            bias.sub_(((weight - before) * centre).sum(image_axes))
        return loss

    def _moved_centre(self) -> Tensor | None:
        """The running mean. It is kept among the group's settings, so that checkpoints hold it."""
        if not self._means:
            return None
        group = self.param_groups[-1]
        mean = torch.stack(self._means).mean(0)
        self._means.clear()
        centre: Tensor = group.get("centre", mean).to(mean).lerp(mean, _MOMENTUM)
        group["centre"] = centre
        return centre
