"""Diagrams as points: in the plane of birth and death, and unravelled on the strip."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from numpy.typing import NDArray

from persunravel._runtime.arrays import on_host
from persunravel.diagrams import Diagrams
from persunravel.functional import Intervals
from persunravel.functional._batch import Range, as_diagrams
from persunravel.nn import Rescale
from persunravel.nn._rescale import recorded_map
from persunravel.plot._canvas import (
    GUIDE,
    Floats,
    as_floats,
    axes,
    key,
    legend,
    marker_area,
    one_each,
    pick,
    shape,
)
from persunravel.plot._frame import Frame
from persunravel.plot._scale import Scale

#: So many colours are told apart at a glance, and matplotlib's cycle has no more.
_COLOURS = 10


def diagram(
    x: Intervals,
    *,
    ax: Axes | None = None,
    labels: Any = None,
    channel: int | None = None,
    window: Range | None = None,
) -> Axes:
    """Draw persistence diagrams, overlaid. Infinite ends lie on a dashed line of their own.

    A marker's shape shows the bar's degree, and its area the size of its weight.

    Args:
        x: `Diagrams`, or one padded tensor for each degree.
        ax: The axes to draw on, by default those of a new figure.
        labels: A name or class for each sample, which sets its colour. By default two to ten
            samples get a colour each, and otherwise the degrees do.
        channel: Which channel to draw, if there are several.
        window: (least, greatest) values to make room for in any case, so that panels can agree.

    Example:
        >>> ax = diagram(Diagrams.from_arrays([[[(0, 1), (0, np.inf)], [(1, 2)]]]))
        >>> [text.get_text() for text in ax.get_legend().get_texts()]
        ['degree 0', 'degree 1']
    """
    x = as_diagrams(x)
    shown = drawn(x, channel)
    bars = as_floats(x.bars)
    scale = Scale.of(bars[shown], window)
    ax = axes(ax)
    _scatter(ax, x, scale.clip(bars), shown, labels, loc="lower right")
    scale.draw_plane(ax)
    return ax


def unravelled(
    x: Intervals,
    *,
    ax: Axes | None = None,
    labels: Any = None,
    channel: int | None = None,
    rescale: Rescale | None = None,
    range_intervals: Range | None = None,
) -> Axes:
    """Draw the points that `Unravel` makes of diagrams, overlaid on their strip.

    Args:
        x: `Diagrams`, or one padded tensor for each degree.
        ax: The axes to draw on, by default those of a new figure.
        labels: A name or class for each sample, which sets its colour.
        channel: Which channel to draw, if there are several.
        rescale: Maps x into the range, unless x is `Diagrams` that went through it already. The
            ticks get the units from before it.
        range_intervals: By default that of `rescale` or of x, or else (0, π/2).

    Example:
        >>> x = Diagrams.from_arrays([[[(0, 10)], [(20, 30)]]])
        >>> [text.get_text() for text in unravelled(x, rescale=Rescale.fit(x)).texts]
        ['degree 0', 'degree 1']
    """
    x = as_diagrams(x)
    rescale = rescale or recorded_map(x.rescaling)
    frame = Frame.of(x.range_intervals, range_intervals, rescale=rescale, channel=channel)
    points, shown = frame.points(x), drawn(x, channel)
    ax = axes(ax)
    _scatter(ax, x, points, shown, labels, loc="upper left", bbox_to_anchor=(1, 1))
    frame.draw(ax, set(range(x.degrees)), x.degrees)
    return ax


class Places(NamedTuple):
    """Each bar's sample, channel and degree, on the host."""

    sample: NDArray[np.intp]
    channel: NDArray[np.intp]
    degree: NDArray[np.intp]


def places(x: Diagrams) -> Places:
    return Places(*map(on_host, x.places()))


def drawn(x: Diagrams, channel: int | None) -> NDArray[np.bool_]:
    """Mark the bars of one channel, without the padding."""
    births, deaths = as_floats(x.bars).T
    chosen = places(x).channel == pick("channel", channel, x.channel_count)
    return np.asarray(chosen & (births < deaths))


def _scatter(
    ax: Axes, x: Diagrams, points: Floats, shown: NDArray[np.bool_], labels: Any, **place: Any
) -> None:
    """Draw one marker for each bar that is shown, and their legend."""
    samples, _, degrees = places(x)
    if labels is None and 1 < len(x) <= _COLOURS:
        labels = [f"sample {i}" for i in range(len(x))]
    keys: dict[Artist, str] = {}
    hues = degrees
    if labels is not None:
        names = one_each("labels", labels, len(x)).tolist()
        order = {name: i for i, name in enumerate(dict.fromkeys(names))}
        hues = np.array([order[name] for name in names], np.intp)[samples]
        keys = {key("o", f"C{i}"): str(name) for name, i in order.items()}
    palette = to_rgba_array([f"C{i}" for i in range(_COLOURS)])
    weights = np.abs(as_floats(x.weights_or_ones()))
    areas = marker_area(int(shown.sum())) * weights / (weights[shown].max(initial=0) or 1)
    for degree in np.unique(degrees[shown]):
        rows = shown & (degrees == degree)
        marker = shape(degree)
        colours = palette[hues[rows] % _COLOURS]
        across, up = points[rows].T
        ax.scatter(across, up, areas[rows], colours, marker=marker, alpha=0.7, linewidths=0)
        keys[key(marker, f"C{degree}" if labels is None else GUIDE)] = f"degree {degree}"
    if keys:
        legend(ax, keys, **place)
