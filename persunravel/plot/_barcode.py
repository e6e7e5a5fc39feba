"""A diagram as a barcode."""

import numpy as np
from matplotlib.axes import Axes

from persunravel.functional import Intervals
from persunravel.functional._batch import Range, as_diagrams
from persunravel.plot._canvas import as_floats, axes, pick
from persunravel.plot._diagram import drawn, places
from persunravel.plot._scale import Scale


def barcode(
    x: Intervals,
    *,
    ax: Axes | None = None,
    sample: int | None = None,
    channel: int | None = None,
    window: Range | None = None,
) -> Axes:
    """Draw a sample's bars as lines from birth to death, degree above degree, the longest on top.

    An infinite end is an arrow on a dashed line of its own. A bar's thickness shows its weight's size.

    Args:
        x: `Diagrams`, or one padded tensor for each degree.
        ax: The axes to draw on, by default those of a new figure.
        sample: Which sample to draw, if there are several.
        channel: Which channel to draw, if there are several.
        window: (least, greatest) values to make room for in any case, so that panels can agree.

    Example:
        >>> from persunravel import Diagrams
        >>> ax = barcode(Diagrams.from_arrays([[[(0, 1), (0, np.inf)], [(1, 2)]]]))
        >>> [label.get_text() for label in ax.get_yticklabels()]
        ['degree 0', 'degree 1']
    """
    x = as_diagrams(x)
    x = x[pick("sample", sample, len(x))]
    shown = drawn(x, channel)
    bars = as_floats(x.bars)[shown]
    degrees = places(x).degree[shown]
    weights = np.abs(as_floats(x.weights_or_ones()))[shown]
    scale = Scale.of(bars, window)
    counts = np.bincount(degrees, minlength=x.degrees)
    # Bands grow as the root of their counts, so that a few loops stay clear of many components.
    heights = np.sqrt(counts + 1)
    bottoms = heights.cumsum() - heights

    ax = axes(ax)
    # The lines of a band fill about 60% of its height, within bounds on their thickness.
    points_per_unit = 72 * ax.bbox.height / ax.figure.dpi / heights.sum()
    for degree, count in enumerate(counts):
        rows = np.flatnonzero(degrees == degree)
        rows = rows[np.lexsort([-bars[rows, 0], bars[rows, 1] - bars[rows, 0]])]
        spacing = heights[degree] / max(count, 1)
        levels = (
            bottoms[degree] + 0.06 * heights[degree] + 0.88 * spacing * (np.arange(count) + 0.5)
        )
        full = np.clip(0.6 * points_per_unit * spacing, 0.8, 4)
        widths = full * weights[rows] / (weights.max(initial=0) or 1)
        births, deaths = scale.clip(bars[rows]).T
        ax.hlines(levels, births, deaths, colors=f"C{degree}", linewidths=widths)
        for end, place, arrow in ((0, scale.low, "<"), (1, scale.high, ">")):
            endless = levels[np.isinf(bars[rows, end])]
            ax.plot(np.full(len(endless), place), endless, arrow, color=f"C{degree}")
        if degree:
            ax.axhline(bottoms[degree], color="0.85", linewidth=0.8)
    scale.draw_line(ax)
    ax.set_yticks(bottoms + heights / 2, [f"degree {degree}" for degree in range(x.degrees)])
    ax.tick_params("y", length=0)
    ax.set_ylim(0, heights.sum())
    return ax
