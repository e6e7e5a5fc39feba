"""Bitmaps of the strip, as the boxes that bars cover on it."""

import math

import torch
from torch import Tensor

from persunravel import _ops
from persunravel._ops.links import START, STOP, Table
from persunravel._ops.stamps import BUDGET, Side, Stamp, encode
from persunravel._runtime.checks import check_count, check_range
from persunravel._runtime.memory import check_memory
from persunravel.diagrams import Diagrams
from persunravel.diagrams.checks import check_degrees
from persunravel.functional._batch import (
    DEFAULT_RANGE,
    Intervals,
    Range,
    cached,
    check_device,
    pack,
)
from persunravel.functional._strip import check_strip_weight

HILBERT, RANK = 0, 1

#: The (invariant, plane) of each layer of an image.
Layers = tuple[tuple[int, int], ...]
_BIPLANE: Layers = ((HILBERT, 0), (HILBERT, 1), (RANK, 0), (RANK, 1))
_BITMAP: Layers = _BIPLANE[:1]


def bitmap_shape(*, pixel_columns: int, degrees: int, padding: int = 1) -> tuple[int, int]:
    """The rows and columns of one plane: P (⌊D/2⌋ + 2) + 2, and P + 2 · padding."""
    size = check_count("pixel_columns", pixel_columns)
    return size * (check_degrees(degrees) // 2 + 2) + 2, size + 2 * check_count("padding", padding)


def pixel_area(*, pixel_columns: int, range_intervals: Range = DEFAULT_RANGE) -> float:
    """The area of a pixel, (W / P)², in squared units of the filtration."""
    low, high = check_range(range_intervals)
    return ((high - low) / check_count("pixel_columns", pixel_columns)) ** 2


def triangle_degrees(
    *, pixel_columns: int, degrees: int, padding: int = 1, plane: int = 0
) -> Tensor:
    """For each pixel of a plane, the degree q of the h_q that it shows; −1 where none can reach."""
    height, width = bitmap_shape(pixel_columns=pixel_columns, degrees=degrees, padding=padding)
    row = torch.arange(height)[:, None] - 1
    column = torch.arange(width) - padding
    # Fragment f shows degree 2f − 1 − plane, and to the left of its diagonal the next one.
    q = 2 * (row // pixel_columns) - 1 - plane + (column <= row % pixel_columns)
    live = (column >= 0) & (column <= pixel_columns) & (q >= 0) & (q <= degrees)
    return torch.where(live, q, -1)


def _box(invariant: int, plane: int, degree: int, size: int) -> tuple[Side, Side, Side, Side]:
    """Where a bar (a, b), measured in pixels, lies in a plane before the shear.

    A fragment's picture has the triangle of one degree on the right, and that of the next, which is
    reflected, on the left. The rank's triangle a ≤ s ≤ t < b is the square [a, b]², cut off by the
    edge of the strip, which halves the pixels that it runs through.
    """
    fragment = (degree + plane + 1) // 2
    # The picture's lower left corner.
    x = -(fragment + 1) * size
    y = (fragment + 1) * size + 1
    a = Side(START, 1, x)
    b = Side(STOP, 1, x)
    if (degree + plane) % 2:  # From the right triangle into the left one.
        across = (b, Side(START, 1, x + size)) if invariant == HILBERT else (a, b)
        return *across, Side(STOP, -1, y), Side(START, -1, y)
    # From the left triangle into the right one of the next fragment.
    if invariant == HILBERT:
        return a, b, Side(START, -1, y), Side(STOP, -1, y + size)
    return a, b, Side(STOP, -1, y + size), Side(START, -1, y + size)


@cached
def _stamps(
    layers: Layers, channels: int, own_degrees: int, degrees: int, size: int, padding: int
) -> Table:
    stamps = [
        Stamp(channel * own_degrees + d, channel * len(layers) + layer, _box(*kind, d, size))
        for channel in range(channels)
        for layer, kind in enumerate(layers)
        for d in range(min(own_degrees, degrees))
    ]
    height, _ = bitmap_shape(pixel_columns=size, degrees=degrees, padding=padding)
    halved = [invariant == RANK for invariant, _ in layers] * channels
    return encode(channels * own_degrees, height, size, padding, halved, stamps)


def _prepare(
    x: Intervals, layers: Layers, size: int, padding: int, limits: Range, degrees: int | None
) -> tuple[Diagrams, Table]:
    batch = pack(x, *limits, None if degrees is None else check_degrees(degrees))
    size, padding = check_count("pixel_columns", size), check_count("padding", padding)
    degrees = int(degrees or batch.degrees)
    return batch, _stamps(layers, batch.channel_count, batch.degrees, degrees, size, padding)


def _paint(
    batch: Diagrams, table: Table, axes: tuple[int, ...], limits: Range, max_overhead: int | None
) -> Tensor:
    channels = () if batch.channels is None else (batch.channels,)
    shape = (*batch.shape, *channels, *axes, *_ops.stamps.image_shape(table)[1:])
    check_memory("The bitmaps", shape, batch.dtype, batch.device)
    budget = BUDGET
    if max_overhead is not None:
        budget = min(check_count("max_overhead", max_overhead), BUDGET)
    images = _ops.paint(batch._operands(), None, table, *limits, budget).view(shape)
    return _narrowed(images, batch.dtype)


def _narrowed(values: Tensor, dtype: torch.dtype) -> Tensor:
    """Values in the input's type, for the layers that follow, unless one overflows in it."""
    if values.dtype == dtype:
        return values
    narrow = values.to(dtype)
    if dtype == torch.float16 and _ops.is_bare(narrow) and narrow.isinf().any():
        return values
    return narrow


def biplane(
    x: Intervals,
    *,
    pixel_columns: int,
    padding: int = 1,
    range_intervals: Range = DEFAULT_RANGE,
    degrees: int | None = None,
    max_overhead: int | None = None,
) -> Tensor:
    """Both invariants on both planes. See `persunravel.nn.BiplaneFromIntervals`."""
    limits = check_range(range_intervals)
    batch, table = _prepare(x, _BIPLANE, pixel_columns, padding, limits, degrees)
    return _paint(batch, table, (2, 2), limits, max_overhead)


def hilbert_bitmap(
    x: Intervals,
    *,
    pixel_columns: int,
    padding: int = 1,
    range_intervals: Range = DEFAULT_RANGE,
    degrees: int | None = None,
    max_overhead: int | None = None,
) -> Tensor:
    """The Hilbert function on plane 0. See `persunravel.nn.HilbertBitmap`."""
    limits = check_range(range_intervals)
    batch, table = _prepare(x, _BITMAP, pixel_columns, padding, limits, degrees)
    return _paint(batch, table, (), limits, max_overhead)


def hilbert_linear(
    x: Intervals,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    pixel_columns: int,
    padding: int = 1,
    range_intervals: Range = DEFAULT_RANGE,
    degrees: int | None = None,
    channels: int | None = None,
) -> Tensor:
    """A strip functional of the bitmaps, which are never made. See `persunravel.nn.HilbertLinear`."""
    limits = check_range(range_intervals)
    batch, table = _prepare(x, _BITMAP, pixel_columns, padding, limits, degrees)
    outputs = check_strip_weight(weight, bias, channels)
    check_device("The weight", weight.device, batch)
    image = _ops.stamps.image_shape(table)
    if (channels or 1) != image[0]:
        raise ValueError(
            f"The diagrams have {image[0]} channels, but the weight has {channels or 1}. "
            "Use the same filtrations as in training, and pass their number as channels=."
        )
    if weight.shape[-2:] != image[1:]:
        raise ValueError(
            f"The weight has {tuple(weight.shape[-2:])} rows and columns, but these settings give "
            f"{image[1:]}. Pass the pixel_columns, padding and degrees that it was made for."
        )
    dtype = torch.promote_types(batch.dtype, weight.dtype)
    common = torch.promote_types(dtype, torch.float32)
    images = weight.to(common).reshape(math.prod(outputs), *image)
    sums = _ops.measure(batch.to(common)._operands(), images, table, *limits)
    sums = sums.view(batch.shape + outputs)
    values = sums * pixel_area(pixel_columns=pixel_columns, range_intervals=limits)
    values = values if bias is None else values + bias
    return _narrowed(values, dtype)
