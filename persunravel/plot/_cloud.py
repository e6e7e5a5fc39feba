"""Point clouds."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from persunravel.plot._canvas import Floats, as_floats, axes


def cloud(points: Any, *, ax: Axes | None = None, **style: Any) -> Axes:
    """Draw a cloud in the plane or in space, on equal scales.

    Args:
        points: (points, 2) or (points, 3) coordinates.
        ax: The axes to draw on, by default those of a new figure. A cloud in space needs axes with
            `projection="3d"`.
        style: Arguments of matplotlib's `scatter`.

    Example:
        >>> import torch
        >>> cloud(torch.rand(100, 3)).name
        '3d'
    """
    ax, coordinates = space(points, ax)
    ax.scatter(*coordinates.T, **{"s": 12, "linewidths": 0, **style})
    ax.set_aspect("equal")
    return ax


def space(points: Any, ax: Axes | None) -> tuple[Axes, Floats]:
    """Axes with the dimension of a cloud, and its coordinates."""
    coordinates = as_floats(points)
    if coordinates.shape[1:] not in ((2,), (3,)):
        raise ValueError(
            f"Expected one cloud of shape (points, 2) or (points, 3), but got {coordinates.shape}. "
            "Index a batch, and project a cloud of higher dimension."
        )
    if not np.isfinite(coordinates).all():
        raise ValueError("The cloud holds a NaN or an infinity. Remove those points.")
    projection = "3d" if coordinates.shape[1] == 3 else None
    ax = axes(ax, projection)
    if (ax.name == "3d") != (projection == "3d"):
        raise ValueError(
            f"A cloud of dimension {coordinates.shape[1]} cannot go on {ax.name} axes. "
            f"Make them with figure.add_subplot(projection={projection!r})."
        )
    ax.locator_params(nbins=5)
    return ax, coordinates
