"""Convolution and pooling of biplanes, which commute with raising every degree by one."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from persunravel import _ops
from persunravel._runtime.checks import check_count

#: One number for both axes, or (rows, columns).
Pair = int | tuple[int, ...]

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")

#: On the CPU a convolution takes about this many input pixels at a time. Its scratch tensors, which
#: are several times as large, then stay in cache and need no fresh pages.
_AT_A_TIME = 2**17


def check_sizes(name: str, value: int | Sequence[int], axes: int, least: int = 1) -> list[int]:
    """Return one integer for each axis, from as many or from one for all."""
    values = value if isinstance(value, Sequence) else [value] * axes
    if len(values) != axes:
        raise ValueError(f"{name} must be one integer or {axes}, but got {value!r}.")
    return [check_count(name, size, least) for size in values]


def check_plane(plane: int) -> int:
    """Return the index of a plane."""
    if check_count("plane", plane, 0) > 1:
        raise ValueError(f"plane must be 0 or 1, but got {plane}.")
    return int(plane)


def _check_biplane(x: Tensor) -> None:
    if x.ndim < 3 or x.shape[-3] != 2:
        raise ValueError(
            f"Expected a biplane of shape (..., 2 planes, rows, columns), but got {tuple(x.shape)}."
            " Make it with BiplaneFromIntervals; HilbertBitmap gives only one plane."
        )


def _rows_of_sheets(x: Tensor, depth: int, shift: int) -> Tensor:
    """(2, channels · depth, rows): what each output plane sees, as rows of a flattened biplane.

    Plane p sees the sheets p + k, and sheet j is plane j mod 2, moved down ⌊j/2⌋ · shift rows. The
    first and last rows fill the room above and below. They lie outside the strip, so they hold the
    background, which is no longer 0 after a layer with a bias.
    """
    channels, _, height, _ = x.shape[-4:]
    count = functools.partial(torch.arange, device=x.device)
    sheet = count(2)[:, None, None, None] + count(depth)[:, None]
    plane = 2 * count(channels)[:, None, None] + sheet % 2
    row = count(height + depth // 2 * shift) - sheet // 2 * shift
    rows: Tensor = plane * height + row.clamp(0, height - 1)
    return rows.flatten(1, 2)


def conv_biplane(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    shift: int,
    stride: Pair = 1,
    padding: Pair = 0,
    dilation: Pair = 1,
    groups: int = 1,
    padding_mode: str = "zeros",
) -> Tensor:
    """Cross-correlate the sheets of a biplane. See `persunravel.nn.ConvBiplane`."""
    _check_biplane(x)
    if weight.ndim != 5 or x.shape[-4:-3] != (weight.shape[1] * groups,):
        raise ValueError(
            "Expected a biplane (..., in_channels, 2, rows, columns) and a weight (out_channels, "
            f"in_channels / groups, depth, rows, columns), but got {tuple(x.shape)} and "
            f"{tuple(weight.shape)}. If the diagrams have channels, join them to the invariants "
            "with .flatten(-5, -4), and count both in in_channels."
        )
    if padding_mode not in _PADDING_MODES:
        raise ValueError(f"padding_mode must be in {_PADDING_MODES}, not {padding_mode!r}.")
    sources = _rows_of_sheets(x, weight.shape[2], check_count("shift", shift, 0))
    rows, columns = check_sizes("padding", padding, 2, 0)
    settings: dict[str, Any] = {
        "stride": check_sizes("stride", stride, 2),
        "padding": (rows, columns) if padding_mode == "zeros" else 0,
        "dilation": check_sizes("dilation", dilation, 2),
    }

    def convolve(samples: Tensor) -> Tensor:
        """The depth joins the input's channels, and the two planes are two images of the batch."""
        sheets = samples.flatten(1, 3).index_select(1, sources.flatten())
        sheets = sheets.unflatten(1, sources.shape).flatten(0, 1)
        if padding_mode != "zeros":
            sheets = torch.nn.functional.pad(sheets, (columns, columns, rows, rows), padding_mode)
        planes = torch.conv2d(sheets, weight.flatten(1, 2), bias, groups=groups, **settings)
        by_sample: Tensor = planes.unflatten(0, (len(samples), 2))
        return by_sample.transpose(1, 2)

    leading = x.shape[:-4]
    flat = x.reshape(math.prod(leading), *x.shape[-4:])
    parts: Sequence[Tensor] = [flat]
    if x.is_cpu and _ops.is_bare(x):
        parts = flat.split(max(1, _AT_A_TIME // max(1, math.prod(x.shape[-4:]))))
    planes = torch.cat([convolve(part) for part in parts]).contiguous()
    return planes.view(*leading, *planes.shape[1:])


def max_pool_biplane(
    x: Tensor,
    kernel_size: Pair,
    stride: Pair | None = None,
    padding: Pair = 0,
    dilation: Pair = 1,
    *,
    return_indices: bool = False,
    ceil_mode: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """Max-pool each plane. See `persunravel.nn.MaxPoolBiplane`."""
    _check_biplane(x)
    flat = x.reshape(math.prod(x.shape[:-3]), *x.shape[-3:])
    values, indices = torch.nn.functional.max_pool2d(
        flat, kernel_size, stride, padding, dilation, ceil_mode, return_indices=True
    )
    shape = (*x.shape[:-2], *values.shape[-2:])
    pooled: Tensor = values.reshape(shape)
    return (pooled, indices.reshape(shape)) if return_indices else pooled


def plane_select(x: Tensor, plane: int) -> Tensor:
    """One plane of a biplane, as a view. See `persunravel.nn.PlaneSelect`."""
    _check_biplane(x)
    return x.select(-3, check_plane(plane))
