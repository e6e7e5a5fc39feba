"""The optimal matching between two diagrams."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from persunravel import functional
from persunravel._runtime.arrays import on_host
from persunravel.diagrams import Diagrams
from persunravel.functional import Intervals
from persunravel.functional._batch import Range, as_diagrams
from persunravel.plot._canvas import (
    GUIDE,
    Floats,
    as_floats,
    axes,
    caption,
    key,
    legend,
    one_each,
    pick,
    shape,
)
from persunravel.plot._diagram import places
from persunravel.plot._scale import Scale


def matching(
    x: Intervals,
    y: Intervals,
    *,
    ax: Axes | None = None,
    p: float = 1,
    ground: float = math.inf,
    degree: int | None = None,
    channel: int | None = None,
    labels: Sequence[str] = ("x", "y"),
    window: Range | None = None,
) -> Axes:
    """Draw two diagrams and the moves that turn one into the other at the least cost.

    A solid line joins two matched bars, and a dotted one leads to the diagonal. The longest move
    is bold. The distance between what is drawn stands below.

    Args:
        x: One sample, without weights.
        y: The other sample.
        ax: The axes to draw on, by default those of a new figure.
        p: The exponent of the Wasserstein distance, or ∞ for the bottleneck distance.
        ground: The norm that measures a move: 1, 2 or ∞.
        degree: The degree to draw. By default all are drawn, each with its own marker.
        channel: Which channel to draw, if there are several.
        labels: The names of x and y.
        window: (least, greatest) values to make room for in any case, so that panels can agree.

    Example:
        >>> x = Diagrams.from_arrays([[[(0, 4), (1, 2)]], [[(0, 5)]]])
        >>> matching(x[0], x[1]).texts[-1].get_text()
        '1-Wasserstein distance 1.5'
    """
    sides = [_chosen(side, degree, channel) for side in (x, y)]
    names = one_each("labels", labels, 2)
    if p == math.inf:
        name = "bottleneck"
        found = functional.bottleneck_matching(*sides, ground=ground)
    else:
        name = f"{p:g}-Wasserstein"
        found = functional.wasserstein_matching(*sides, p=p, ground=ground)
    bars = [as_floats(side.bars) for side in sides]
    scale = Scale.of(np.vstack(bars), window)
    points = [scale.clip(ends) for ends in bars]

    ax = axes(ax)
    _moves(ax, points, on_host(found.pairs), as_floats(found.lengths))
    degrees = [places(side).degree for side in sides]
    present = np.unique(np.concatenate(degrees))
    # The second diagram is hollow and larger, so that it hides no bar that stays in place.
    styles: tuple[dict[str, Any], ...] = (
        {"s": 16, "color": "C0"},
        {"s": 48, "facecolors": "none", "edgecolors": "C1"},
    )
    for own, own_degrees, style in zip(points, degrees, styles, strict=True):
        for shown in present:
            across, up = own[own_degrees == shown].T
            ax.scatter(across, up, marker=shape(shown), zorder=3, **style)
    keys: dict[Artist, str] = {
        key("o", "C0", markersize=4): str(names[0]),
        key("o", "C1", markerfacecolor="none"): str(names[1]),
    }
    for shown in present:
        keys[key(shape(shown), GUIDE)] = f"degree {shown}"
    legend(ax, keys, loc="lower right")
    scale.draw_plane(ax)
    distance = float(found.distance[0])
    amount = (
        "∞: the numbers of essential bars differ" if distance == math.inf else f"{distance:.4g}"
    )
    caption(ax, f"{name} distance {amount}")
    return ax


def _chosen(side: Intervals, degree: int | None, channel: int | None) -> Diagrams:
    x = as_diagrams(side).detach().to("cpu")
    if len(x) != 1:
        raise ValueError(f"A matching joins two samples, but one side has {len(x)}. Index it.")
    if degree is not None and degree >= x.degrees:
        x = x.with_degrees(degree + 1)
    return x.select(degree=degree, channel=pick("channel", channel, x.channel_count))


def _moves(ax: Axes, points: list[Floats], pairs: np.ndarray, lengths: Floats) -> None:
    """An essential bar without a partner has no finite move to draw."""
    pairs, lengths = pairs[np.isfinite(lengths)], lengths[np.isfinite(lengths)]
    ends = np.empty((len(pairs), 2, 2))
    for side in (0, 1):
        real = pairs[:, side] >= 0
        ends[real, side] = points[side][pairs[real, side]]
    for side in (0, 1):
        diagonal = pairs[:, side] < 0
        ends[diagonal, side] = ends[diagonal, 1 - side].mean(1, keepdims=True)
    styles = ["dotted" if row.min() < 0 else "solid" for row in pairs]
    widths = np.where(lengths == lengths.max(initial=0), 2, 0.8).tolist()
    ax.add_collection(
        LineCollection(list(ends), colors="0.25", linewidths=widths, linestyles=styles or "solid")
    )
