"""A weight or a bitmap, on the strip."""

from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes

from persunravel import functional
from persunravel.diagrams.checks import check_count
from persunravel.functional._batch import Range
from persunravel.nn import HilbertLinear, Rescale, StripAffineFunctional
from persunravel.plot._canvas import DIVERGING, Floats, axes, centred, colour_bar, on_host
from persunravel.plot._frame import Frame

#: A triangle counts as empty if it stays below this fraction of the greatest value.
_FAINT = 0.01


def strip(
    weight: Any,
    *,
    ax: Axes | None = None,
    rescale: Rescale | None = None,
    output: int | None = None,
    channel: int | None = None,
    padding: int = 1,
    range_intervals: Range | None = None,
    limit: float | None = None,
    label: str | None = None,
    crop: bool = True,
) -> Axes:
    """Draw a weight or a bitmap with its shear undone: red above zero, and blue below.

    The axes have the coordinates of `Unravel`, so triangle 0 lies as a persistence diagram does.
    That is the mirror image of `imshow(Reshear()(weight))`. Both axes run through the range once
    for each square that they cross.

    Args:
        weight: A `HilbertLinear`, a `StripAffineFunctional`, or (rows, columns) values on plane 0.
        rescale: The map that the diagrams went through. The ticks get the units from before it.
        output: Which of a layer's outputs to draw, if it has several; likewise `channel`.
        padding: That of the bitmaps, like `range_intervals`. A `HilbertLinear` knows both.
        limit: The value with the deepest colour, by default the greatest in size.
        label: The colour bar's, by default "weight" for a layer.
        crop: Leave out the empty triangles at both ends.

    Example:
        >>> from persunravel.nn import HilbertBitmap
        >>> bitmap = HilbertBitmap(pixel_columns=50)([torch.tensor([[0.4, 1.0]])])
        >>> [text.get_text() for text in strip(bitmap).texts]
        ['degree 0', 'degree 1']
    """
    degrees = own_range = None
    if isinstance(weight, HilbertLinear):
        padding, degrees, own_range = weight.padding, weight.degrees, weight.range_intervals
    if isinstance(weight, HilbertLinear | StripAffineFunctional):
        planes = weight.weight.reshape(-1, weight.channels or 1, *weight.weight.shape[-2:])
        weight = planes[pick("output", output, len(planes))]
        weight = weight[pick("channel", channel, len(weight))]
        label = "weight" if label is None else label
    frame = Frame.of(own_range, range_intervals, rescale=rescale, channel=channel or 0)
    values = on_host(weight)
    size, most = _grid(values.shape, padding)
    degrees = degrees or most
    triangles = functional.triangle_degrees(pixel_columns=size, degrees=degrees, padding=padding)
    inside = triangles.numpy() >= 0
    norm = centred(values[inside], limit)
    shown = triangles.numpy()[inside & (np.abs(values) > _FAINT * np.abs(values[inside]).max())]
    first, last = (shown.min(), shown.max()) if crop and len(shown) else (0, degrees)

    ax = axes(ax)
    picture, extent = _unsheared(values, size, padding, frame)
    image = ax.imshow(
        picture, DIVERGING, norm, origin="lower", extent=extent, interpolation="nearest", zorder=0.9
    )
    image.set_clip_path(frame.draw(ax, range(first, last + 1)))
    colour_bar(ax, image, label or "")
    return ax


def pick(name: str, index: int | None, count: int) -> int:
    """The index of one of `count` outputs, channels or samples. A lone one needs no naming."""
    if index is None and count == 1:
        return 0
    if index is None or check_count(name, index, 0) >= count:
        raise ValueError(
            f"There are {count} {name}s, but got {name}={index}. Pass one from 0 to {count - 1}."
        )
    return index


def _grid(shape: tuple[int, ...], padding: int) -> tuple[int, int]:
    """The pixel columns of a plane of this shape, and the most degrees that it can hold."""
    if len(shape) != 2:
        raise ValueError(
            f"Expected one plane of shape (rows, columns), but got {shape}. Index the other axes."
        )
    size = shape[1] - 2 * check_count("padding", padding)
    if size < 1 or (shape[0] - 2) % size or shape[0] - 2 < 2 * size:
        raise ValueError(
            f"No bitmap with padding={padding} has the shape {shape}. Pass the padding that it was "
            "made with, and do not reshear it first."
        )
    return size, 2 * ((shape[0] - 2) // size) - 3


def _unsheared(
    values: Floats, size: int, padding: int, frame: Frame
) -> tuple[Floats, tuple[float, float, float, float]]:
    """The plane as an image with its first row at the bottom, and that image's extent."""
    picture = functional.reshear(torch.from_numpy(values)).numpy().T[:, ::-1]
    pixel = frame.width / size
    right = frame.high + pixel  # A plane opens with one row outside the strip.
    left = right - pixel * picture.shape[1]
    bottom = left - pixel * padding
    return picture, (left, right, bottom, bottom + pixel * picture.shape[0])
