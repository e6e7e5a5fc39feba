"""The shares of a decision: on the diagram, on the strip, on a cloud and on an image."""

from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.patches import Rectangle
from numpy.typing import NDArray
from torch import Tensor

from persunravel._runtime.checks import check_count
from persunravel.explain import Shares
from persunravel.explain._contrast import default_contrast
from persunravel.functional._batch import Range
from persunravel.nn import Rescale
from persunravel.nn._rescale import recorded_map
from persunravel.plot._canvas import (
    DIVERGING,
    Floats,
    as_floats,
    axes,
    caption,
    centred,
    colour_bar,
    pick,
)
from persunravel.plot._cloud import space
from persunravel.plot._diagram import drawn, places
from persunravel.plot._frame import Frame
from persunravel.plot._scale import Scale
from persunravel.plot._strip import Plane, named


def diagram_shares(
    shares: Shares,
    *,
    ax: Any = None,
    sample: int | None = None,
    output: Any = None,
    classes: Any = None,
    channel: int | None = None,
    limit: float | None = None,
) -> list[Axes]:
    """Draw a sample's diagram, a panel for each degree, with its bars coloured by their shares.

    Args:
        shares: From `explain.contrast`. Those of `explain.bar_shares` get its default reference.
        ax: Axes for each degree, by default those of a new figure. They are returned.
        sample: Which sample to draw, if there are several.
        output: The class that red is to speak for, or a pair of classes for red and blue. Anything
            that is no class is the index of an output. Two classes need neither.
        classes: The names of the classes, for a model that does not know them.
        channel: Which channel to draw, if there are several.
        limit: The share with the deepest colour, by default the greatest in size.

    Example:
        >>> from persunravel import Diagrams, explain
        >>> x = Diagrams.from_arrays([[[(0, 1)], [(1, 3)]], [[(0, 1)], []]])
        >>> shares = explain.contrast(lambda x: x.sum_by_slot(x.lengths()).sum(1), x)
        >>> [panel.get_title() for panel in diagram_shares(shares, sample=0)]
        ['degree 0: +0.00', 'degree 1: +1.00']
    """
    one = _Explanation.of(shares, sample, output, classes)
    x = one.shares.diagrams
    shown = drawn(x, channel)
    degrees = places(x).degree
    bars = as_floats(x.bars)
    values = as_floats(one.shares.values)
    scale = Scale.of(bars[shown], None)
    limit = centred(values[shown], limit).vmax or 1
    totals = as_floats(one.shares.by_degree()).reshape(-1, x.degrees)[channel or 0]
    panels = _panels(ax, x.degrees)
    for degree, panel in enumerate(panels):
        rows = shown & (degrees == degree)
        dots = _dots(panel, scale.clip(bars[rows]), values[rows], limit)
        scale.draw_plane(panel)
        title = f"degree {degree}: {one.signed(totals[degree])}"
        lacking = totals[degree] - values[rows].sum()
        if abs(lacking) > 0.1 * limit:
            title += f"\n{one.signed(lacking)} of it from bars that it lacks"
        panel.set_title(title, fontsize="medium")
    colour_bar(panels[-1], dots, "share", ends=one.ends)
    caption(panels[(len(panels) - 1) // 2], one.account(values[shown].sum()))
    return panels


def bar_shares(
    shares: Shares,
    weight: Any = None,
    *,
    ax: Axes | None = None,
    sample: int | None = None,
    output: Any = None,
    classes: Any = None,
    channel: int | None = None,
    rescale: Rescale | None = None,
    padding: int = 1,
    range_intervals: Range | None = None,
    limit: float | None = None,
    outlined: int = 3,
) -> Axes:
    """Draw a sample's bars on the strip, coloured and sized by their shares, over the weight.

    Args:
        shares: From `explain.contrast`. Those of `explain.bar_shares` get its default reference.
        weight: The model that was explained, or its (rows, columns) weight.
        ax: The axes to draw on, by default those of a new figure.
        sample: Which sample to draw, if there are several.
        output: The class that red is to speak for, or a pair of classes for red and blue. Anything
            that is no class is the index of an output. Two classes need neither.
        classes: The names of the classes, for a model that does not know them.
        channel: Which channel to draw, if there are several.
        rescale: The map into the range, by default the model's own.
        padding: That of the weight, unless the model knows it.
        range_intervals: That of the weight, unless the model or the diagrams know it.
        limit: The share with the deepest colour, by default the greatest in size.
        outlined: So many bars, those of the greatest shares, show their rectangles.

    Example:
        >>> from persunravel import Diagrams, explain, nn
        >>> model = nn.HilbertLinear(pixel_columns=8, degrees=1)
        >>> shares = explain.bar_shares(model, Diagrams.from_arrays([[[(0.2, 1.0)]]]))
        >>> bar_shares(shares, model).collections[0].get_offsets().round(3).tolist()
        [[0.2, 1.0]]
    """
    one = _Explanation.of(shares, sample, output, classes)
    x = one.shares.diagrams
    shown = drawn(x, channel)
    values = as_floats(one.shares.values)[shown]
    degrees = places(x).degree[shown]
    plane = None
    ranges = [x.range_intervals, range_intervals]
    if weight is not None:
        plane = Plane.of(weight, output, channel, padding, classes)
        ranges.append(plane.range_intervals)
        rescale = rescale or plane.rescale
    frame = Frame.of(*ranges, rescale=rescale or recorded_map(x.rescaling), channel=channel)
    points = frame.points(x)[shown]
    # A bar's rectangle runs from the triangle of its degree into the next.
    needed = {*degrees.tolist(), *(degrees + 1).tolist()} or {0}

    ax = axes(ax)
    if plane is None:
        frame.draw(ax, needed, x.degrees)
    else:
        image = plane.draw(ax, frame, needed | plane.degrees(), None)
        colour_bar(ax, image, "weight", (0, 0.42))
    greatest = np.argsort(-np.abs(values))[: check_count("outlined", outlined, 0)]
    for right, top in points[greatest]:
        sides = (top - frame.width - right, right - top)
        ax.add_patch(Rectangle((right, top), *sides, fill=False, ec="0.15", lw=0.7, ls="--"))
    dots = _dots(ax, points, values, limit)
    colour_bar(ax, dots, "share", (0, 1) if plane is None else (0.56, 1), one.ends)
    caption(ax, one.account(values.sum()))
    return ax


def cloud_shares(
    shares: Shares,
    points: Any,
    *,
    ax: Axes | None = None,
    sample: int | None = None,
    output: Any = None,
    classes: Any = None,
    limit: float | None = None,
) -> Axes:
    """Draw a sample's points, coloured and sized by the shares that `Shares.on_data` gives them.

    Args:
        shares: From `explain.contrast`. Those of `explain.bar_shares` get its default reference.
            The diagrams need generators.
        points: That sample's (points, 2) or (points, 3) cloud, or the positions of its graph's vertices.
        ax: The axes to draw on, by default those of a new figure.
        sample: Which sample to draw, if there are several.
        output: The class that red is to speak for, or a pair of classes for red and blue. Anything
            that is no class is the index of an output. Two classes need neither.
        classes: The names of the classes, for a model that does not know them.
        limit: The share with the deepest colour, by default the greatest in size.

    Example:
        >>> import torch
        >>> from persunravel import explain, nn, persistence
        >>> points, model = torch.rand(20, 2), nn.HilbertLinear(pixel_columns=8, degrees=1)
        >>> x = persistence.AlphaPersistence(max_degree=0, generators=True)([points])
        >>> cloud_shares(explain.bar_shares(model, x), points).collections[0].get_array().shape
        (20,)
    """
    ax, coordinates = space(points, ax)
    one = _Explanation.of(shares, sample, output, classes)
    values = as_floats(one.shares.on_data(len(coordinates))[0])
    flat = {"depthshade": False} if ax.name == "3d" else {}  # Shading would change the colours.
    colour_bar(ax, _dots(ax, coordinates, values, limit, **flat), "share", ends=one.ends)
    caption(ax, one.account(values.sum()))
    ax.set_aspect("equal")
    return ax


def image_shares(
    shares: Shares,
    image: Any,
    *,
    ax: Axes | None = None,
    sample: int | None = None,
    output: Any = None,
    classes: Any = None,
    limit: float | None = None,
) -> Axes:
    """Draw a sample's image in grey, with a dot on each pixel that `Shares.on_data` gives a share.

    Args:
        shares: From `explain.contrast`. Those of `explain.bar_shares` get its default reference.
            The diagrams need generators.
        image: That sample's (rows, columns) image.
        ax: The axes to draw on, by default those of a new figure.
        sample: Which sample to draw, if there are several.
        output: The class that red is to speak for, or a pair of classes for red and blue. Anything
            that is no class is the index of an output. Two classes need neither.
        classes: The names of the classes, for a model that does not know them.
        limit: The share with the deepest colour, by default the greatest in size.

    Example:
        >>> import torch
        >>> from persunravel import explain, nn, persistence
        >>> image, model = torch.rand(9, 7), nn.HilbertLinear(pixel_columns=8, degrees=2)
        >>> x = persistence.CubicalPersistence(generators=True)([image])
        >>> image_shares(explain.bar_shares(model, x), image).images[0].get_array().shape
        (9, 7)
    """
    pixels = as_floats(image)
    if pixels.ndim != 2:
        raise ValueError(
            f"Expected one image of shape (rows, columns), but got {pixels.shape}. "
            "Index the sample and the colour channel."
        )
    one = _Explanation.of(shares, sample, output, classes)
    values = as_floats(one.shares.on_data(pixels.shape)[0])
    ax = axes(ax)
    ax.imshow(pixels, cmap="gray_r", alpha=0.5)
    dots = _dots(ax, np.argwhere(values)[:, ::-1], values[values != 0], limit)
    colour_bar(ax, dots, "share", ends=one.ends)
    caption(ax, one.account(values.sum()))
    ax.set(xticks=[], yticks=[])
    return ax


class _Explanation(NamedTuple):
    """The shares of one sample in one output, and what red and blue speak for."""

    shares: Shares
    ends: tuple[str, str]

    @staticmethod
    def of(shares: Shares, sample: int | None, output: Any, classes: Any) -> "_Explanation":
        sample = pick("sample", sample, len(shares.diagrams))
        shares = default_contrast(shares)
        count = shares.bias.numel()
        direction = named(shares.outputs, classes).direction(output, count)

        def along(parts: Tensor) -> Tensor:
            return torch.from_numpy(as_floats(parts).reshape(-1, count) @ direction.coefficients)

        x = shares.diagrams[sample].to("cpu")
        values = along(shares.values[shares.samples() == sample])
        missing = shares.missing
        if missing is not None:
            missing = along(missing[sample]).view(x.sizes.shape)
        one = Shares(x, values, along(shares.bias)[0], missing, shares.reference)
        return _Explanation(one, (direction.positive, direction.negative))

    def account(self, drawn: float) -> str:
        """All parts of the decision value, so that none that is not drawn can decide unseen."""
        shares = self.shares
        parts = {
            "the bars shown": drawn,
            "other channels": float(shares.values.sum()) - drawn,
            "bars that it lacks": 0 if shares.missing is None else float(shares.missing.sum()),
        }
        listed = [
            f"{self.signed(part)} from {name}"
            for name, part in parts.items()
            if name == "the bars shown" or round(part, self._decimals())
        ]
        start = f"{self.signed(float(shares.bias))} for {shares.reference}"
        total = f"= {self.signed(float(shares.decisions()))} for this sample"
        return "\n".join([start, ", ".join(listed), total])

    def signed(self, value: float) -> str:
        """A number, with as many decimals as all others of this explanation."""
        decimals = self._decimals()
        return f"{round(value, decimals) + 0.0:+,.{decimals}f}".replace("-", "−")

    def _decimals(self) -> int:
        """Three digits of the greatest part."""
        parts = [self.shares.values.sum(), *self.shares.by_degree().flatten()]
        greatest = max(abs(float(part)) for part in parts) or 1
        return int(np.clip(2 - np.floor(np.log10(greatest)), 0, 12))


def _panels(ax: Any, count: int) -> list[Axes]:
    if ax is None:
        ax = plt.subplots(1, count, figsize=(3.8 * count + 1.2, 4.6), layout="compressed")[1]
    panels = np.ravel(ax).tolist()
    if len(panels) != count:
        raise ValueError(
            f"The diagrams have {count} degrees, but ax holds {len(panels)} axes. Pass one for each."
        )
    return list(panels)


def _dots(
    ax: Axes, points: NDArray[Any], values: Floats, limit: float | None, **style: Any
) -> PathCollection:
    """Draw a dot for each share, the greatest on top."""
    norm, order = centred(values, limit), np.argsort(np.abs(values))
    strengths = np.abs(2 * norm(values[order], clip=True) - 1)
    style |= {"c": values[order], "cmap": DIVERGING, "norm": norm, "zorder": 3}
    style |= {"s": 6 + 84 * strengths, "edgecolors": "0.6", "linewidths": 0.4}
    return ax.scatter(*points[order].T, **style)
