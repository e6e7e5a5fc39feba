"""Layers of a convolutional network on biplanes."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor

from persunravel import functional
from persunravel._runtime.checks import check_count
from persunravel._runtime.module import Layer
from persunravel.functional._biplane import Pair, check_plane, check_sizes


class ConvBiplane(Layer):
    """A convolution along the strip and across degrees, which treats all degrees alike.

    Let sheet j be plane j mod 2, moved down ⌊j/2⌋ · `shift` rows: it is the biplane's plane 0 with
    every degree raised by j. Output plane p is bias + Σ_k weight[:, :, k] ⋆ sheet (p + k), with ⋆
    the cross-correlation of `torch.nn.Conv2d`. So raising the input's degrees raises the output's,
    away from the top and bottom edges, provided that the stride divides `shift`.

    The shapes are (..., in_channels, 2, rows, columns) to (..., out_channels, 2, rows′, columns′),
    as `Conv2d` would make them from rows + ⌊depth/2⌋ · `shift` rows. A moved plane is continued by
    its first and last row. The cost is that of 2 · depth such convolutions.

    Args:
        in_channels: After `BiplaneFromIntervals`, 2: the invariants.
        out_channels: The channels of the output.
        kernel_size: (depth, rows, columns), or one number for all three.
        shift: `pixel_columns`, divided by the row strides of all layers before this one.
        stride: The step in (rows, columns), or one number for both.
        padding: The (rows, columns) to add on each side.
        dilation: The spacing of the kernel's (rows, columns).
        groups: The number of blocks of channels that are convolved apart.
        bias: Whether to add a learned number to each output channel.
        padding_mode: What fills the padding.
        device: Where the parameters are made.
        dtype: Their float type.

    Example:
        >>> from persunravel.nn import BiplaneFromIntervals
        >>> biplane = BiplaneFromIntervals(pixel_columns=8)([torch.tensor([[0.2, 1.0]])])
        >>> biplane.shape, ConvBiplane(2, 5, 3, shift=8, padding=1)(biplane).shape
        (torch.Size([2, 2, 18, 10]), torch.Size([5, 2, 26, 10]))
    """

    SETTINGS = ("shift", "stride", "padding", "dilation", "groups", "padding_mode")

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | Sequence[int],
        *,
        shift: int,
        stride: Pair = 1,
        padding: Pair = 0,
        dilation: Pair = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: Literal["zeros", "reflect", "replicate", "circular"] = "zeros",
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.in_channels = check_count("in_channels", in_channels)
        self.out_channels = check_count("out_channels", out_channels)
        depth, rows, columns = check_sizes("kernel_size", kernel_size, 3)
        self.kernel_size = (depth, rows, columns)
        self.shift = check_count("shift", shift, 0)
        self.stride = tuple(check_sizes("stride", stride, 2))
        self.padding = tuple(check_sizes("padding", padding, 2, 0))
        self.dilation = tuple(check_sizes("dilation", dilation, 2))
        self.groups = groups
        self.padding_mode = padding_mode
        plain = torch.nn.Conv3d(  # It checks the groups and the mode, and draws the first values.
            in_channels,
            out_channels,
            self.kernel_size,
            groups=groups,
            bias=bias,
            padding_mode=padding_mode,
            device=device,
            dtype=dtype,
        )
        self.weight = plain.weight
        self.bias = plain.bias

    def forward(self, biplane: Tensor, /) -> Tensor:
        return functional.conv_biplane(biplane, self.weight, self.bias, **self.settings())

    def extra_repr(self) -> str:
        sizes = f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}"
        return f"{sizes}, {super().extra_repr()}, bias={self.bias is not None}"


class MaxPoolBiplane(Layer):
    """`torch.nn.MaxPool2d`, with its arguments and cost, on each plane of (..., 2, rows, columns).

    The `shift` of every later `ConvBiplane` must be divided by the row stride.

    Example:
        >>> MaxPoolBiplane(2)(torch.zeros(7, 5, 2, 26, 10)).shape
        torch.Size([7, 5, 2, 13, 5])
    """

    def __init__(
        self,
        kernel_size: Pair,
        stride: Pair | None = None,
        padding: Pair = 0,
        dilation: Pair = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        self.kernel_size = tuple(check_sizes("kernel_size", kernel_size, 2))
        self.stride = tuple(check_sizes("stride", kernel_size if stride is None else stride, 2))
        self.padding = tuple(check_sizes("padding", padding, 2, 0))
        self.dilation = tuple(check_sizes("dilation", dilation, 2))
        self.return_indices = bool(return_indices)
        self.ceil_mode = bool(ceil_mode)

    def forward(self, biplane: Tensor, /) -> Tensor | tuple[Tensor, Tensor]:
        return functional.max_pool_biplane(biplane, **self.settings())


class PlaneSelect(Layer):
    """Plane 0 or 1 of a biplane: (..., 2, rows, columns) to a view of shape (..., rows, columns).

    Example:
        >>> PlaneSelect(0)(torch.zeros(7, 5, 2, 13, 5)).shape
        torch.Size([7, 5, 13, 5])
    """

    def __init__(self, plane: int) -> None:
        super().__init__()
        self.plane = check_plane(plane)

    def forward(self, biplane: Tensor, /) -> Tensor:
        return functional.plane_select(biplane, self.plane)
