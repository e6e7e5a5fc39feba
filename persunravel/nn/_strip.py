"""Affine functionals on the strip, and the reshear that shows them as pictures."""

from collections.abc import Sequence

import torch
from torch import Tensor

from persunravel import functional
from persunravel._runtime.arrays import as_float, as_tensor
from persunravel._runtime.checks import check_count, check_range, check_scale
from persunravel._runtime.memory import check_memory
from persunravel._runtime.module import Layer
from persunravel.diagrams import Diagrams
from persunravel.diagrams.checks import check_degrees
from persunravel.functional import DEFAULT_RANGE, Intervals, ReshearMode
from persunravel.functional._batch import Range
from persunravel.functional._strip import check_strip_weight
from persunravel.nn._state import StatefulLayer


class _StripWeight(StatefulLayer):
    pixel_area: float

    def __init__(self, weight: Tensor, bias: Tensor | float, channels: int | None) -> None:
        super().__init__()
        self.channels = None if channels is None else check_count("channels", channels)
        weight = as_float(as_tensor(weight))
        bias = as_float(bias) if isinstance(bias, Tensor) else weight.new_tensor(bias)
        outputs = check_strip_weight(weight, bias, channels)
        self.weight = torch.nn.Parameter(
            weight.detach().clone(memory_format=torch.contiguous_format)
        )
        self.bias = torch.nn.Parameter((bias.expand(outputs) if outputs else bias).detach().clone())

    def energy(self) -> Tensor:
        """The weight's squared norm, pixel_area · Σ w²."""
        return functional.energy(self.weight, pixel_area=self.pixel_area)

    def variational_energy(self) -> Tensor:
        """The squared norm of the weight's gradient, in the coordinates before the shear."""
        return functional.variational_energy(self.weight)


class StripAffineFunctional(_StripWeight):
    """pixel_area · Σ weight · bitmap + bias, from (..., [channels,] rows, columns) to (..., [outputs]).

    Args:
        weight: ([outputs,] [channels,] rows, columns). It is copied into a parameter.
        bias: One number, or one for each output. It is copied into a parameter.
        pixel_area: That of the layer that makes the bitmaps.
        channels: The number of channels, if the weight has an axis for them.

    Example:
        >>> layer = StripAffineFunctional(torch.tensor([[1.0, 2, 4], [0, 3, 9]]), 1.0, 0.25)
        >>> layer(torch.ones(2, 3)).item(), layer.energy().item(), layer.variational_energy().item()
        (5.75, 27.75, 103.0)
    """

    SETTINGS = RESTORED = ("pixel_area", "channels")

    def __init__(
        self,
        weight: Tensor,
        bias: Tensor | float,
        pixel_area: float,
        *,
        channels: int | None = None,
    ) -> None:
        super().__init__(weight, bias, channels)
        self.pixel_area = check_scale(pixel_area, "pixel_area")

    def forward(self, bitmap: Tensor, /) -> Tensor:
        return functional.strip_affine(bitmap, self.weight, self.bias, **self.settings())


class HilbertLinear(_StripWeight):
    """`StripAffineFunctional` after `HilbertBitmap`, straight from the bars: (..., [outputs]).

    Each bar looks its rectangle up in the weight's summed-area table. So a diagram with k bars
    costs O(k), forward and backward, and no bitmap is stored.

    The first rescaled `Diagrams` that it trains on set its `rescaling`. From then on it refuses raw
    diagrams, and those of another map.

    Args:
        pixel_columns: P, the number of pixels across the range.
        degrees: D. Missing degrees count as empty, and bars above raise.
        padding: The columns on each side of the weight, at least 1.
        range_intervals: The range (m, M) that holds all finite endpoints. ∓∞ count as m and M.
        channels: The number of channels, if the diagrams have any.
        outputs: The length of an axis for several outputs; by default there is none.
        weight: ([outputs,] [channels,] rows, columns) to start from, by default zeros.
        bias: One number to start from, or one for each output.

    Example:
        >>> layer = HilbertLinear(pixel_columns=4, degrees=1, range_intervals=(0, 4))
        >>> _ = torch.nn.init.ones_(layer.weight)
        >>> layer([torch.tensor([[1.0, 3.0]])]).item()
        4.0
    """

    SETTINGS = RESTORED = ("pixel_columns", "padding", "range_intervals", "degrees", "channels")

    def __init__(
        self,
        *,
        pixel_columns: int,
        degrees: int,
        padding: int = 1,
        range_intervals: Range = DEFAULT_RANGE,
        channels: int | None = None,
        outputs: int | None = None,
        weight: Tensor | None = None,
        bias: Tensor | float = 0.0,
    ) -> None:
        image = functional.bitmap_shape(
            pixel_columns=pixel_columns, degrees=degrees, padding=padding
        )
        if outputs is None and weight is not None and weight.ndim == 3 + (channels is not None):
            outputs = len(weight)
        axes = {"outputs": outputs, "channels": channels}
        shape = (*(check_count(name, n) for name, n in axes.items() if n is not None), *image)
        if weight is None:
            check_memory("The weight", shape, torch.get_default_dtype(), torch.get_default_device())
            weight = torch.zeros(shape)
        elif weight.shape != shape:
            raise ValueError(
                f"These settings need a weight of shape {shape}, but got {tuple(weight.shape)}. "
                "Pass the pixel_columns, padding, degrees and channels that it was made for."
            )
        super().__init__(weight, bias, channels)
        self.pixel_columns = int(pixel_columns)
        self.padding = int(padding)
        self.range_intervals = check_range(range_intervals)
        self.degrees = check_degrees(degrees)

    @property
    def pixel_area(self) -> float:  # type: ignore[override]
        """The area of a pixel, (W / P)²."""
        return functional.pixel_area(
            pixel_columns=self.pixel_columns, range_intervals=self.range_intervals
        )

    def forward(self, x: Intervals, /) -> Tensor:
        self._check_map(x)
        values = functional.hilbert_linear(x, self.weight, self.bias, **self.settings())
        is_learning = self.training and torch.is_grad_enabled() and self.weight.requires_grad
        if self.rescaling is None and is_learning and isinstance(x, Diagrams) and x.range_intervals:
            self.rescaling = x.rescaling
        return values


class Reshear(Layer):
    """Undo the shear of a bitmap: (..., R, C) to (..., R, R + C − 1), row r moved by R − 1 − r.

    Args:
        shape: If given, the input must end in its last two entries.
        mode: What fills the corners.

    Example:
        >>> Reshear()(torch.tensor([[1, 2], [3, 4], [5, 6]]))
        tensor([[0, 0, 1, 2],
                [0, 3, 4, 0],
                [5, 6, 0, 0]])
    """

    def __init__(
        self, *, shape: Sequence[int] | None = None, mode: ReshearMode | str = ReshearMode.ZERO
    ) -> None:
        super().__init__()
        self.shape = None if shape is None else tuple(shape[-2:])
        self.mode = ReshearMode(mode)

    def forward(self, bitmap: Tensor, /) -> Tensor:
        if self.shape is not None and bitmap.shape[-2:] != self.shape:
            raise ValueError(
                f"This Reshear has shape={self.shape}, but got a bitmap of shape "
                f"{tuple(bitmap.shape)}. Leave shape out to accept any."
            )
        return functional.reshear(bitmap, mode=self.mode)
