"""What a `Diagrams` stores, and how it stays right when users edit its tensors."""

import math
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from persunravel._runtime.arrays import as_float, as_tensor
from persunravel._runtime.floats import FAR
from persunravel._runtime.ragged import Sizes
from persunravel._runtime.sets import IntervalSet
from persunravel.diagrams.checks import check_bars, check_layout, extent_of
from persunravel.diagrams.layout import Layout, with_degrees
from persunravel.diagrams.rescaling import RAW, Range, Rescaling

#: Some pairs of a channel and a degree.
Gaps = tuple[tuple[int, int], ...]


class Seal:
    """The proof that some bars and weights are valid, and lie within `extent`.

    It spares layers a pass over the values, and on a GPU a wait. No counter sees every edit of a
    tensor: `.data`, a NumPy view and a fused optimiser all pass autograd's by. So the seal breaks
    as soon as a tensor is handed out, for all the batches that share that tensor.
    """

    def __init__(self, extent: Range | None) -> None:
        #: None once the seal is broken.
        self.extent = extent


class Record:
    """The fields of `Diagrams`. Members with an underscore are for the library's own rooms."""

    _bars: Tensor
    _weights: Tensor | None
    _generators: Tensor | None
    _layout: Layout
    _seal: Seal
    _rescaling: Rescaling
    _truncated: bool
    #: The (channel, degree) that `join_channels` left empty because nobody had computed them.
    _uncomputed: Gaps
    #: Whether `_bars` came from `replace`, so that a row's two ends may be in either order.
    _unordered: bool

    def __init__(
        self,
        bars: Any,
        sizes: Any,
        *,
        weights: Any = None,
        generators: Any = None,
        superlevel: bool = False,
    ) -> None:
        bars = as_float(as_tensor(bars))
        sizes = np.asarray(sizes)
        check_layout(bars, sizes)
        bars = 0 - bars if superlevel else bars.clone(memory_format=torch.contiguous_format)
        extent = extent_of(bars.detach())
        if extent[0] <= -FAR or extent[1] >= FAR:
            bars = torch.where(bars.abs() >= FAR, bars.detach() * math.inf, bars)
            extent = extent_of(bars.detach())
        layout = Layout.of(with_degrees(sizes, None), bars.device)
        self._fill(bars.contiguous(), layout, extent)
        if weights is not None:
            self._weights = weights_for(bars, weights).clone()
        if generators is not None:
            self._generators = _generators_for(bars, generators)
        check_bars(bars.detach(), self._weights, layout.offsets, sizes.shape)

    def _fill(self, bars: Tensor, layout: Layout, extent: Range | None) -> None:
        self._bars = bars
        self._weights = None
        self._generators = None
        self._layout = layout
        self._seal = Seal(extent)
        self._rescaling = RAW
        self._truncated = False
        self._uncomputed = ()
        self._unordered = False

    @classmethod
    def _wrap(cls, bars: Tensor, layout: Layout, weights: Tensor | None = None) -> Self:
        """A raw batch of these very tensors, whose values the layer that gets it will check."""
        wrapped = object.__new__(cls)
        wrapped._fill(bars, layout, None)
        wrapped._weights = weights
        return wrapped

    @classmethod
    def _from_checked(
        cls,
        bars: Tensor,
        sizes: Sizes,
        extent: Range,
        generators: Tensor | None,
        *,
        truncated: bool = False,
    ) -> Self:
        """Take over valid bars within `extent`, of which the caller keeps no reference."""
        wrapped = cls._wrap(bars, Layout.of(sizes, bars.device))
        wrapped._seal = Seal(extent)
        wrapped._generators = generators
        wrapped._truncated = truncated
        return wrapped

    def _derive(self, bars: Tensor, weights: Tensor | None, layout: Layout | None = None) -> Self:
        """This batch with other tensors, under the same seal, since they may share memory."""
        derived = object.__new__(type(self))
        derived._bars = bars
        derived._weights = weights
        derived._generators = self._generators
        derived._layout = self._layout if layout is None else layout
        derived._seal = self._seal
        derived._rescaling = self._rescaling
        derived._truncated = self._truncated
        derived._uncomputed = self._uncomputed
        derived._unordered = self._unordered
        return derived

    def _current(self) -> Self:
        """The batch as its tensors are now, for an operation to read: one ordered bar a row."""
        if self._seal.extent is not None:
            return self
        self._check_shapes()
        if not self._unordered:
            return self
        crossed = self._bars[:, :1] > self._bars[:, 1:]
        ordered = self._derive(torch.where(crossed, self._bars.flip(1), self._bars), self._weights)
        ordered._unordered = False
        return ordered

    def _check_shapes(self) -> None:
        """`resize_` and `.data =` change a tensor's shape or type behind the setters' back."""
        count = self._layout.bar_count
        if self._seal.extent is not None or count is None:
            return
        bars = self._bars
        weights = self._weights
        if bars.shape != (count, 2) or not bars.is_floating_point():
            raise _other_shape("bars", (count, 2), bars)
        if weights is not None and (weights.shape != (count,) or weights.dtype != bars.dtype):
            raise _other_shape("weights", (count,), weights)
        if bars.device != self._layout.offsets.device:
            raise ValueError("The bars were moved to another device in place. Use Diagrams.to.")

    def _operands(self) -> IntervalSet:
        """The tensors of a checked batch, which the caller must neither edit nor hand out."""
        bars = self._bars
        weights = self._weights
        if bars.itemsize < 4:
            bars = bars.float()
            weights = None if weights is None else weights.float()
        return IntervalSet(bars, weights, self._layout.offsets, self._layout.longest)

    def _set_bars(self, bars: Tensor) -> None:
        """The setter, as a method: the compiler of torch 2.11 passes over a property's setter."""
        bars = as_float(as_tensor(bars))
        if bars.shape != self._bars.shape:
            raise _other_shape("bars", tuple(self._bars.shape), bars)
        self._seal.extent = None
        self._layout = self._layout.to(bars.device)
        self._bars = bars
        self._set_weights(self._weights)
        if self._generators is not None:
            self._generators = self._generators.to(bars.device)

    def _set_weights(self, weights: Tensor | None) -> None:
        self._seal.extent = None
        self._weights = None if weights is None else weights_for(self._bars, weights)

    @property
    def bars(self) -> Tensor:
        """(n, 2) births and deaths. They may be edited, and layers then check them again."""
        self._seal.extent = None
        return self._bars

    @bars.setter
    def bars(self, bars: Tensor) -> None:
        self._set_bars(bars)

    @property
    def weights(self) -> Tensor | None:
        """(n,) weights, or None if all are 1."""
        if self._weights is not None:
            self._seal.extent = None
        return self._weights

    @weights.setter
    def weights(self, weights: Tensor | None) -> None:
        self._set_weights(weights)

    @property
    def generators(self) -> Tensor | None:
        """(n, 2, g) indices of the data behind each birth and death, padded with −1, or None."""
        return self._generators

    @generators.setter
    def generators(self, generators: Tensor | None) -> None:
        self._generators = None if generators is None else _generators_for(self._bars, generators)

    @property
    def sizes(self) -> Sizes:
        """The number of bars in each (sample, [channel,] degree), in a read-only NumPy array."""
        sizes = self._layout.sizes.view()
        sizes.flags.writeable = False
        return sizes

    @property
    def offsets(self) -> Tensor:
        """A copy of where each entry of `sizes` starts in `bars`, and where the last one ends."""
        return self._layout.offsets.clone()

    @property
    def degrees(self) -> int:
        """The number of degrees."""
        return self._layout.degrees

    @property
    def truncated(self) -> bool:
        """Whether a persistence layer left higher degrees uncomputed, in which bars may lie."""
        return self._truncated

    @property
    def channels(self) -> int | None:
        """The number of channels, or None if the batch declares none."""
        return self._layout.channels

    @property
    def channel_count(self) -> int:
        """The number of channels, which is 1 if the batch declares none."""
        return self._layout.channel_count

    @property
    def bar_count(self) -> int:
        """n, the number of bars in the whole batch."""
        return self._bars.shape[0]

    @property
    def weighted(self) -> bool:
        """Whether the batch stores weights."""
        return self._weights is not None

    @property
    def rescaling(self) -> Rescaling:
        """The map that made the bars. Its `kind` is "none" for raw diagrams."""
        return self._rescaling

    @property
    def range_intervals(self) -> Range | None:
        """The range that `Rescale` mapped the bars into, or None."""
        return self._rescaling.range_intervals

    @property
    def extent(self) -> Range:
        """Bounds on the finite endpoints. A subset may give those of the batch that it is from."""
        extent = self._seal.extent
        return extent_of(self._bars.detach()) if extent is None else extent

    @property
    def shape(self) -> tuple[int, ...]:
        """The batch shape, (samples,)."""
        return self._layout.shape

    @property
    def dtype(self) -> torch.dtype:
        """The float type of the bars and their weights."""
        return self._bars.dtype

    @property
    def device(self) -> torch.device:
        """Where the bars are."""
        return self._bars.device

    def weights_or_ones(self) -> Tensor:
        """Return each bar's weight, (n,), also where the batch stores none."""
        weights = self.weights
        return torch.ones_like(self._bars[:, 0]) if weights is None else weights

    def __len__(self) -> int:
        return math.prod(self._layout.shape)

    def __repr__(self) -> str:
        fields = {
            "samples": len(self),
            "channels": self.channels,
            "degrees": self.degrees,
            "bars": self.bar_count,
            "weighted": self.weighted or None,
            "range_intervals": self.range_intervals,
            "dtype": self.dtype,
            "device": None if self._bars.is_cpu else self.device,
        }
        return f"Diagrams({', '.join(f'{k}={v}' for k, v in fields.items() if v is not None)})"

    def __getstate__(self) -> dict[str, Any]:
        return {
            "bars": self._bars,
            "sizes": self._layout.sizes,
            "weights": self._weights,
            "generators": self._generators,
            "seal": self._seal,  # A shallow copy shares the tensors, and so must share this.
            "rescaling": self._rescaling,
            "truncated": self._truncated,
            "uncomputed": self._uncomputed,
            "unordered": self._unordered,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._fill(state["bars"], Layout.of(state["sizes"], state["bars"].device), None)
        self._weights = state["weights"]
        self._generators = state["generators"]
        if "seal" in state:
            self._seal = state["seal"]
            self._rescaling = state["rescaling"]
            self._truncated = state["truncated"]
            self._uncomputed = state.get("uncomputed", ())
            self._unordered = state["unordered"]
        elif state["range_intervals"] is not None:  # A pickle of release 0.1 has only the range.
            self._rescaling = Rescaling("unknown", state["range_intervals"])


def weights_for(bars: Tensor, weights: Any) -> Tensor:
    """Return one weight for each bar, in the type and on the device of the bars."""
    tensor = as_float(as_tensor(weights)).to(bars).contiguous()
    if tensor.shape != bars.shape[:1]:
        raise _other_shape("weights", (len(bars),), tensor)
    return tensor


def _generators_for(bars: Tensor, generators: Any) -> Tensor:
    tensor = as_tensor(generators).to(bars.device, torch.int64)
    if tensor.shape[:-1] != bars.shape:
        raise ValueError(
            f"generators must have shape ({len(bars)}, 2, g), but got {tuple(tensor.shape)}."
        )
    return tensor


def _other_shape(name: str, shape: tuple[int, ...], given: Tensor) -> ValueError:
    return ValueError(
        f"{name} must have shape {shape} and the batch's float type, but got {given.dtype} of "
        f"shape {tuple(given.shape)}. To leave bars out, use x.select(bars=mask)."
    )
