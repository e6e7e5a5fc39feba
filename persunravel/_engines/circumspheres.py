"""The gradient of a simplex's squared circumradius, in any dimension.

Let the centre be c = Σ λᵢ pᵢ, with shares λ that add up to 1. The squared radius |pᵢ − c|² − wᵢ is
stationary in λ, so its gradient is 2λᵢ(pᵢ − c) for the point pᵢ, and −λᵢ for its weight wᵢ.
"""

import math

import numpy as np
from numpy.typing import NDArray

from persunravel._engines.arrays import Floats
from persunravel._runtime.jit import compiled, inlined, unsigned

#: A vertex lies in the face before it if its squared height is this share of its squared distance.
FLAT = 1e-14


@compiled
def add_gradients(
    points: Floats,
    dimension: int,
    simplices: NDArray[np.int64],
    firsts: NDArray[np.int64],
    slopes: Floats,
    squared: bool,
    gradients: Floats,
) -> None:
    """Add the gradient of Σ slope · radius to `gradients`.

    Args:
        points: (points, columns) coordinates and, if there is one more column, weights.
        dimension: The number of coordinates.
        simplices: (bars, 2, width) vertices within their cloud, padded with −1.
        firsts: (bars,) the row at which each bar's cloud starts.
        slopes: (bars, 2) the factor of each radius.
        squared: Take the squared radii.
        gradients: Shaped as `points`.
    """
    width = simplices.shape[2]
    weighted = points.shape[1] > dimension
    rows = np.empty(width, np.uint64)
    gram = np.empty((width, width))
    shares = np.empty(width)
    for bar in range(len(simplices)):
        for end in range(2):
            size = 0
            while size < width and simplices[bar, end, size] >= 0:
                rows[size] = firsts[bar] + simplices[bar, end, size]
                size += 1
            slope = slopes[bar, end]
            if size == 0 or slope == 0 or (size == 1 and not weighted):
                continue
            squared_radius = _solve_shares(points, dimension, rows[:size], gram, shares)
            if not squared:
                slope = slope / (2 * math.sqrt(squared_radius)) if squared_radius > 0 else 0.0
            _spread(points, dimension, rows[:size], shares, slope, gradients)


@inlined
def _solve_shares(
    points: Floats, dimension: int, rows: NDArray[np.uint64], gram: Floats, shares: Floats
) -> float:
    """Write the shares of the centre, and return its squared distance from the first vertex.

    With edges from the first vertex, Gram · shares = (squared lengths − weights) / 2. We eliminate
    in the lower triangle. A vertex that lies in the face before it gets no share.
    """
    origin = rows[0]
    squared_distance = 0.0
    for i in range(1, len(rows)):
        for j in range(1, i + 1):
            product = 0.0
            for axis in range(dimension):
                start = points[origin, axis]
                product += (points[rows[i], axis] - start) * (points[rows[j], axis] - start)
            gram[i, j] = product
        length = gram[i, i]
        right = length / 2
        if points.shape[1] > dimension:
            right -= (points[rows[i], dimension] - points[origin, dimension]) / 2
        for j in range(1, i):
            ratio = gram[i, j] / gram[j, j]
            for k in range(j + 1, i + 1):
                gram[i, k] -= ratio * gram[k, j]
            right -= gram[i, j] * shares[j]
        if gram[i, i] <= FLAT * length:
            gram[i, i] = np.inf
        shares[i] = right / gram[i, i]
        squared_distance += shares[i] * right
    shares[0] = 1.0
    for i in range(len(rows) - 1, 0, -1):
        for k in range(i + 1, len(rows)):
            shares[i] -= gram[k, i] / gram[i, i] * shares[k]
        shares[0] -= shares[i]
    return squared_distance


@inlined
def _spread(
    points: Floats,
    dimension: int,
    rows: NDArray[np.uint64],
    shares: Floats,
    slope: float,
    gradients: Floats,
) -> None:
    """Each pair of vertices pulls on both, because pᵢ − c = Σⱼ λⱼ (pᵢ − pⱼ)."""
    for i in range(len(rows)):
        if points.shape[1] > dimension:
            gradients[rows[i], dimension] -= slope * shares[i]
        for j in range(i):
            factor = 2 * slope * shares[i] * shares[j]
            for axis in range(unsigned(dimension)):
                pull = factor * (points[rows[i], axis] - points[rows[j], axis])
                gradients[rows[i], axis] += pull
                gradients[rows[j], axis] -= pull
