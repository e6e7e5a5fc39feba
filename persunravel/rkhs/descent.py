"""Preconditioned L-BFGS for convex objectives, one evaluation at a time.

`torch.optim.LBFGS` takes no preconditioner, and calls the objective itself. This one is told each
value, so that an evaluation can be a whole epoch of somebody else's training loop.
"""

import collections
import math
from collections.abc import Callable

import torch
from torch import Tensor


class Descent:
    """Proposes the next point from the value and gradient at the last one, all in flat vectors.

    Args:
        precondition: Applies an estimate of the inverse Hessian. It may change between calls.
        tolerance: Stop once the decrease that is still expected is below this part of the value.
        memory: The number of steps whose curvature is remembered.

    Attributes:
        point: The best point so far. Set its `value` to ∞ when the objective changes.
    """

    def __init__(
        self, precondition: Callable[[Tensor], Tensor], tolerance: float, memory: int = 20
    ) -> None:
        self.precondition, self.tolerance = precondition, tolerance
        self.history: collections.deque[tuple[Tensor, Tensor, float]]
        self.history = collections.deque(maxlen=memory)
        self.value = self._expected = math.inf
        self.point = self.gradient = torch.empty(0)

    def tell(self, point: Tensor, value: float, gradient: Tensor) -> Tensor | None:
        """Return the next point to evaluate, or None if none would be better than `self.point`."""
        if self.value < math.inf:
            step = point - self.point
            slope = float(step @ self.gradient)
            if not value <= self.value + 1e-4 * slope:
                if -slope <= 1e-14 * abs(self.value):  # What is left is rounding.
                    return None
                parabola = -slope / (2 * (value - self.value - slope))
                return self.point + step * min(0.5, max(0.1, parabola))
            change = gradient - self.gradient
            if (curvature := float(step @ change)) > 0:
                self.history.append((step, change, curvature))
        self.point, self.value, self.gradient = point, value, gradient
        newton = self._inverse_hessian(gradient)
        self._expected = float(newton @ gradient) / 2
        return None if self._expected <= self.tolerance * abs(value) else point - newton

    @property
    def converged(self) -> bool:
        """Whether little is left to gain. A noisy objective can end the descent before that."""
        return self._expected <= max(self.tolerance, 1e-6) * abs(self.value)

    def _inverse_hessian(self, vector: Tensor) -> Tensor:
        vector, shares = vector.clone(), []
        for step, change, curvature in reversed(self.history):
            shares.append(float(step @ vector) / curvature)
            vector.sub_(change, alpha=shares[-1])
        vector = self.precondition(vector)
        if self.history:
            _, change, curvature = self.history[-1]
            vector *= curvature / float(change @ self.precondition(change))
        for step, change, curvature in self.history:
            vector.add_(step, alpha=shares.pop() - float(change @ vector) / curvature)
        return vector


def minimise(
    objective: Callable[[Tensor], tuple[float, Tensor]],
    start: Tensor,
    descent: Descent,
    *,
    evaluations: int,
) -> Tensor:
    """Run a descent on a function that gives its value and gradient, and return the best point."""
    point = start
    for _ in range(evaluations):
        if (proposal := descent.tell(point, *objective(point))) is None:
            break
        point = proposal
    return descent.point
