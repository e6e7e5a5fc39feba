"""Functions of bitmaps: affine functionals, their penalties, the square root and the reshear."""

import enum
import math

import torch
from torch import Tensor

from persunravel._runtime.memory import check_memory


def check_strip_weight(
    weight: Tensor, bias: Tensor | None, channels: int | None
) -> tuple[int, ...]:
    """Check a ([outputs,] [channels,] rows, columns) weight, and return (outputs,) or ()."""
    axes = 2 if channels is None else 3
    if weight.ndim - axes not in (0, 1) or (channels is not None and weight.shape[-3] != channels):
        raise ValueError(
            f"With channels={channels} the weight must have shape ([outputs,] "
            f"{'' if channels is None else f'{channels}, '}rows, columns), but got "
            f"{tuple(weight.shape)}. Pass the number of channels as channels=, if there are any."
        )
    outputs = tuple(weight.shape[:-axes])
    if bias is not None and bias.shape not in ((), outputs or (1,)):
        raise ValueError(
            f"The bias must be one number, or one for each output, of shape {outputs}, but got "
            f"shape {tuple(bias.shape)}."
        )
    return outputs


def strip_affine(
    bitmap: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    pixel_area: float,
    channels: int | None = None,
) -> Tensor:
    """pixel_area · Σ weight · bitmap + bias. See `persunravel.nn.StripAffineFunctional`."""
    outputs = check_strip_weight(weight, bias, channels)
    image = weight.shape[len(outputs) :]
    if bitmap.shape[-len(image) :] != image:
        raise ValueError(
            f"The bitmaps must end in the weight's axes {tuple(image)}, but have shape "
            f"{tuple(bitmap.shape)}. Use the same pixel_columns, padding and degrees for both."
        )
    dtype = torch.promote_types(bitmap.dtype, weight.dtype)
    rows = (weight.to(dtype) * pixel_area).reshape(math.prod(outputs), math.prod(image))
    values = torch.nn.functional.linear(bitmap.to(dtype).flatten(-len(image)), rows)
    values = values.view(values.shape[:-1] + outputs)
    return values if bias is None else values + bias.to(values.dtype)


def energy(weight: Tensor, *, pixel_area: float) -> Tensor:
    """The squared norm of a strip weight, pixel_area · Σ w², over all its outputs and channels."""
    return pixel_area * weight.square().sum()


def variational_energy(weight: Tensor) -> Tensor:
    """The squared norm of a strip weight's gradient, in the coordinates before the shear.

    Σ (w[r, j+1] − w[r, j])² + Σ (w[r, j] − w[r+1, j+1])², over all its outputs and channels.
    """
    across = weight[..., 1:] - weight[..., :-1]
    down = weight[..., 1:, 1:] - weight[..., :-1, :-1]
    return across.square().sum() + down.square().sum()


def sqrt(bitmap: Tensor) -> Tensor:
    """The square root with the sign of its argument, and with gradient 0 at 0, not ∞.

    >>> sqrt(torch.tensor([0.0, 4.0, -9.0]))
    tensor([ 0.,  2., -3.])
    """
    if not bitmap.requires_grad:
        # Most pixels are 0, on which torch's root is ten times slower than on any other number.
        sizes = bitmap.abs().clamp_(min=torch.finfo(bitmap.dtype).tiny)
        return sizes.sqrt_().mul_(bitmap.sign())
    return torch.where(bitmap == 0, 1, bitmap.abs()).sqrt() * bitmap.detach().sign()


class ReshearMode(enum.StrEnum):
    """What fills the corners that `Reshear` opens: zeros, or each row's end pixels."""

    ZERO = "zero"
    REPLICATE = "replicate"


def reshear(bitmap: Tensor, *, mode: ReshearMode | str = ReshearMode.ZERO) -> Tensor:
    """Move row r of R right by R − 1 − r. See `persunravel.nn.Reshear`."""
    if bitmap.ndim < 2 or 0 in bitmap.shape[-2:]:
        raise ValueError(
            f"Expected a bitmap of shape (..., rows, columns), but got {tuple(bitmap.shape)}."
        )
    height, width = bitmap.shape[-2:]
    shape = (*bitmap.shape[:-1], height + width - 1)
    check_memory("The resheared bitmap", shape, bitmap.dtype, bitmap.device)
    rows = torch.arange(height, device=bitmap.device)
    source = torch.arange(1 - height, width, device=bitmap.device) + rows[:, None]
    nearest = source.clamp(0, width - 1)
    moved = bitmap.gather(-1, nearest.expand(shape))
    if mode == ReshearMode.REPLICATE:
        return moved
    if mode == ReshearMode.ZERO:
        return moved.masked_fill_(nearest != source, 0)
    raise ValueError(f"mode must be ReshearMode.ZERO or ReshearMode.REPLICATE, but got {mode!r}.")
