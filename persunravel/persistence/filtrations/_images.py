"""Filtrations that sweep across the foreground of an image."""

import math

import numpy as np
import torch
from torch import Tensor

from persunravel._runtime.arrays import as_list, as_tensor, float_type, is_array
from persunravel._runtime.checks import check_count
from persunravel._runtime.devices import to_device
from persunravel._runtime.memory import check_memory
from persunravel._runtime.module import Step
from persunravel.persistence._inputs.channels import (
    MOST_COLOURS,
    channels_first,
    check_channel_axis,
    looks_channels_last,
)


class _Sweep(Step):
    """Gives each foreground pixel a value that depends on its position, in several channels."""

    channel_axis: int | None = None  # Pickles of release 0.1 lack it.

    def __init__(
        self, threshold: float | None, background: float, channel_axis: int | None
    ) -> None:
        super().__init__()
        if math.isnan(background) or (threshold is not None and math.isnan(threshold)):
            raise ValueError(
                f"threshold and background must be numbers, but got {threshold} and {background}."
            )
        self.threshold = threshold
        self.background = background
        self.channel_axis = check_channel_axis(channel_axis)

    def forward(self, images: object) -> Tensor | list[Tensor]:
        if is_array(images):
            return self._sweep(*_pixels(images, "images"))
        samples = [_pixels(image, f"Sample {i}") for i, image in enumerate(as_list(images))]
        if len({(image.shape, of_bytes) for image, of_bytes in samples}) == 1:
            return self._sweep(as_tensor([image for image, _ in samples]), samples[0][1])
        for i, (image, _) in enumerate(samples):
            _check_axes(f"Sample {i}", image)
        return [self._sweep(image[None], of_bytes)[0] for image, of_bytes in samples]

    def _sweep(self, images: Tensor, of_bytes: bool) -> Tensor:
        _check_axes("images", images)
        images = self._channels_first(images)
        rows, columns = (torch.arange(n, dtype=torch.float64) for n in images.shape[-2:])
        dtype = float_type(images)
        values = self._values(rows[:, None], columns).to(dtype)
        if not values.isfinite().all():
            raise ValueError(
                f"The pixels' heights or distances are too large for {dtype}. Pass images of a "
                "wider type."
            )
        values = to_device(values, images.device)
        shape = (*images.shape[:-2], *values.shape)
        check_memory("The filtered images", shape, values.dtype, values.device)

        images = images.detach().unsqueeze(-3)
        threshold: Tensor | float | None = self.threshold
        if threshold is None:
            threshold = _byte_thresholds(images) if of_bytes and images.numel() else 0.5
        # +∞ stays a mask, and a NaN stays for the persistence layer to report.
        ordinary = images < math.inf
        foreground = (images > threshold) & ordinary
        outside = torch.where(ordinary, self.background, images.to(dtype)).masked_fill(
            foreground, 0
        )
        # On the whole output, a product and a sum are several times faster than `where`.
        return torch.addcmul(outside, foreground.to(dtype), values, out=_reusable(shape, values))

    def _channels_first(self, images: Tensor) -> Tensor:
        if self.channel_axis is not None:
            return channels_first(images, 2, self.channel_axis, sample_axes=0)
        # The axis before the rows may count samples here, so only colours are suspect.
        if looks_channels_last(images.shape, 2) and images.shape[-1] <= MOST_COLOURS:
            raise ValueError(
                f"images has shape {tuple(images.shape)}, which looks like {images.shape[-1]} "
                "channels last. If so, pass channel_axis=-1. If its last two axes are the height "
                "and the width, pass channel_axis=-3."
            )
        return images

    def _values(self, rows: Tensor, columns: Tensor) -> Tensor:
        """The (channels, height, width) values of the pixels in `rows` (height, 1) and `columns`."""
        raise NotImplementedError


def _pixels(image: object, name: str) -> tuple[Tensor, bool]:
    """The pixels, with +∞ for masked ones, and whether they came as bytes."""
    pixels = as_tensor(image, name=name, masked=math.inf, copy=False)
    masked_bytes = isinstance(image, np.ma.MaskedArray) and image.dtype == np.uint8
    return pixels, masked_bytes or pixels.dtype == torch.uint8


def _check_axes(name: str, images: Tensor) -> None:
    if images.ndim < 2:
        raise ValueError(
            f"{name} must have shape (..., height, width), but got {tuple(images.shape)}."
        )


def _byte_thresholds(images: Tensor) -> Tensor:
    """Half the range of a byte, or ½ for each image that is a mask of a lower value."""
    images = images.nan_to_num(posinf=0)
    brightest = images.amax((-2, -1), keepdim=True)
    dark = brightest < 128
    if (dark & (brightest > 1)).any() and (dark & (images > 0) & (images < brightest)).any():
        raise ValueError(
            "An image of bytes has several shades, all below 128. For dark pictures pass "
            "threshold=127.5 or a lower one, and for labels threshold=0."
        )
    return torch.where(dark, 0.5, 127.5)


def _reusable(shape: tuple[int, ...], like: Tensor) -> Tensor:
    """An empty tensor whose memory the next batch can use again.

    torch asks for aligned blocks, which glibc does not fit into freed ones of the same size. So a
    loop that keeps small diagrams from large images would grow by a batch at a time.
    """
    if not like.is_cpu or 0 in shape:
        return like.new_empty(shape)
    raw = np.empty(math.prod(shape) * like.itemsize, np.uint8)
    return torch.from_numpy(raw).view(like.dtype).view(shape)


class HeightFiltration(_Sweep):
    """The height of each foreground pixel in evenly spaced directions.

    Channel k holds x·cos θ + y·sin θ, with θ = 2πk / directions. x runs right and y down, in pixels
    from the image's centre. Images (..., height, width) become (..., directions, height, width),
    which `CubicalPersistence` takes as channels. Images of different sizes give a list.

    Args:
        directions: The number of directions.
        threshold: Greater pixels are foreground. By default it is 0.5, or 127.5 for a picture in
            uint8. A mask means the same in every type.
        background: The value of the other pixels. With +∞ they never enter, and holes never close.
            Masked pixels, and those of +∞, always get +∞.
        channel_axis: The axis of the images' own channels, such as −1. It moves to before the new
            ones. By default, images that look as if their colours came last are refused.

    Example:
        >>> HeightFiltration(directions=2)(torch.tensor([[1.0, 0, 1]]))
        tensor([[[-1., inf,  1.]],
        <BLANKLINE>
                [[ 1., inf, -1.]]])
    """

    def __init__(
        self,
        *,
        directions: int = 16,
        threshold: float | None = None,
        background: float = math.inf,
        channel_axis: int | None = None,
    ) -> None:
        super().__init__(threshold, background, channel_axis)
        self.directions = check_count("directions", directions)

    def _values(self, rows: Tensor, columns: Tensor) -> Tensor:
        turns = torch.arange(self.directions, dtype=torch.float64)[:, None, None] / self.directions
        angles = 2 * math.pi * turns
        # Rounding keeps the pixels of a level line tied, along the axes and the diagonals.
        right, down = angles.cos().round(decimals=12), angles.sin().round(decimals=12)
        return ((columns - columns.mean()) * right + (rows - rows.mean()) * down).round(decimals=9)


class RadialFiltration(_Sweep):
    """The distance of each foreground pixel from each of some centres, in pixels.

    Images (..., height, width) become (..., centres, height, width). Images of different sizes
    give a list.

    Args:
        centres: A (row, column) for each channel.
        threshold: Greater pixels are foreground. By default it is 0.5, or 127.5 for a picture in
            uint8. A mask means the same in every type.
        background: The value of the other pixels. With +∞ they never enter, and holes never close.
            Masked pixels, and those of +∞, always get +∞.
        channel_axis: The axis of the images' own channels, such as −1. It moves to before the new
            ones. By default, images that look as if their colours came last are refused.

    Example:
        >>> RadialFiltration(centres=[(0, 0)])(torch.tensor([[1.0, 0, 1]]))
        tensor([[[0., inf, 2.]]])
    """

    def __init__(
        self,
        *,
        centres: object,
        threshold: float | None = None,
        background: float = math.inf,
        channel_axis: int | None = None,
    ) -> None:
        super().__init__(threshold, background, channel_axis)
        points = as_tensor(centres, name="centres").double()
        if points.shape[1:] != (2,) or len(points) == 0 or not points.isfinite().all():
            raise ValueError(f"centres must be a list of finite (row, column), but got {centres}.")
        self.centres = points.tolist()

    def _values(self, rows: Tensor, columns: Tensor) -> Tensor:
        row, column = rows.new_tensor(self.centres).T[..., None, None]
        return torch.hypot(rows - row, columns - column)
