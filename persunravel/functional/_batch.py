"""The public boundary: `Diagrams` or padded tensors become one checked, packed batch."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import ParamSpec, TypeVar

import torch
from torch import Tensor

from persunravel import _ops
from persunravel._runtime.devices import widest
from persunravel._runtime.floats import FAR
from persunravel._runtime.ragged import runs_of
from persunravel.diagrams import Diagrams
from persunravel.diagrams._container import (
    check_channels_computed,
    check_computed,
    common_rescaling,
    filled_degrees,
)
from persunravel.diagrams._record import Seal
from persunravel.diagrams.checks import check_bars, finite_ends, refuse_first
from persunravel.diagrams.layout import Layout
from persunravel.diagrams.padding import join_degrees
from persunravel.diagrams.rescaling import BLANK
from persunravel.diagrams.rescaling import Range as Range

#: A `Diagrams`, or one padded (..., k, 2) tensor for each degree.
Intervals = Diagrams | Sequence[Tensor]

DEFAULT_RANGE: Range = (0.0, math.pi / 2)

#: The limits for `pack` of a function that takes raw diagrams.
ANY_VALUES: Range = (-math.inf, math.inf)

P = ParamSpec("P")
T = TypeVar("T")


def cached(build: Callable[P, T]) -> Callable[P, T]:
    """Cache a function of settings, except while the compiler traces it."""
    remembered: Callable[..., T] = functools.lru_cache(256)(build)

    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        return (build if torch.compiler.is_compiling() else remembered)(*args, **kwargs)

    return call


def as_diagrams(x: Intervals) -> Diagrams:
    """`Diagrams` as they are, and padded tensors packed. Those may or may not be rescaled."""
    if isinstance(x, Diagrams):
        return x
    packed = Diagrams.from_padded(x)
    packed._rescaling = BLANK
    return packed


def _check_values(
    bars: Tensor,
    weights: Tensor | None,
    offsets: Tensor,
    shape: tuple[int, ...],
    low: float,
    high: float,
    slack: float,
    degrees: int,
) -> None:
    if bars.itemsize < 4:
        bars = bars.float()
        weights = None if weights is None else weights.float()
    if not _ops.within(bars, weights, low - slack, high + slack):
        check_bars(bars, weights, offsets, shape)
        ends = bars.to(widest(bars.device))
        outside = finite_ends(bars) & ((ends < low - slack) | (ends > high + slack))
        fault = (
            f"leaves the range ({low:.9g}, {high:.9g}). Map the diagrams into the range with "
            "Rescale.fit(train) or Rescale.sigmoid(), or pass a range_intervals that holds them."
        )
        refuse_first(outside.any(1), bars, offsets, shape, fault)
    if shape[-1] > degrees:
        above = runs_of(offsets, len(bars)) % shape[-1] >= degrees
        fault = f"lies above the layer's degrees={degrees}. Raise degrees, or leave the bar out."
        refuse_first(above & (bars[:, 0] != bars[:, 1]), bars, offsets, shape, fault)


_checked = _ops.guard(
    "checked",
    "Tensor bars, Tensor? weights, Tensor offsets, SymInt[] shape, float low, float high, "
    "float slack, int degrees",
    _check_values,
)


def _slack(low: float, high: float, dtype: torch.dtype) -> float:
    """How far rounding to float32, or to a narrower type, can move an endpoint out of the range."""
    precision = 2.0**-23 if dtype.itemsize >= 4 else torch.finfo(dtype).eps
    slack = min(precision * max(abs(low), abs(high)), (high - low) / 100)
    return slack if slack < math.inf else 0.0


def _padded_offsets(samples: int, counts: tuple[int, ...], device: torch.device) -> Tensor:
    """The offsets of padded samples, each of which has `counts[d]` rows in degree d."""
    starts = torch.arange(samples + 1, device=device) * sum(counts)
    by_degree = [starts + sum(counts[:degree]) for degree in range(len(counts))]
    return torch.stack(by_degree, 1).flatten()[: samples * len(counts) + 1]


@functools.lru_cache(32)
def _shared_offsets(samples: int, counts: tuple[int, ...]) -> Tensor:
    with torch.inference_mode(False):
        return _padded_offsets(samples, counts, torch.device("cpu"))


def _with_padding(padded: Sequence[Tensor]) -> Diagrams:
    """Padded tensors as a batch that keeps their padding and batch axes, so that no value is read."""
    joined, counts = join_degrees(padded)
    bars = joined.reshape(-1, 2)
    axes = tuple(joined.shape[:-2])
    if _ops.is_bare(bars) and bars.is_cpu:
        offsets = _shared_offsets(math.prod(axes), counts)
    else:
        offsets = _padded_offsets(math.prod(axes), counts, bars.device)
    batch = Diagrams._wrap(bars, Layout(offsets, max(counts), None, len(counts), axes))
    batch._rescaling = BLANK
    return batch


def pack(x: Intervals, low: float, high: float, degrees: int | None = None) -> Diagrams:
    """Check that the bars lie in [low, high], and that none has a degree of `degrees` or more.

    The result shares its tensors with x under a seal of its own. So its `bars` may be read freely,
    but never edited or returned to a user.
    """
    # Properties would take a tenth of a small call's time, so this reads the fields themselves.
    x = x._current() if isinstance(x, Diagrams) else _with_padding(x)
    if x._rescaling.range_intervals not in (None, (low, high)) and high < math.inf:
        raise ValueError(
            f"These diagrams were rescaled to the range {x.range_intervals}, but the layer has "
            f"range_intervals={(low, high)}. Give Rescale and the layer the same range."
        )
    if degrees is None:
        degrees = x._layout.degrees
    elif degrees > x._layout.degrees:
        check_computed(x, degrees)
    elif x._layout.bar_count is not None and not torch.compiler.is_compiling():
        x = x.with_degrees(degrees)  # The host knows whether bars lie above.

    bars = x._bars
    layout = x._layout
    extent = x._seal.extent
    if extent is None or extent[0] < low or extent[1] > high or layout.degrees > degrees:
        slack = _slack(low, high, bars.dtype)
        inside = extent is not None and low - slack <= extent[0] and extent[1] <= high + slack
        if not inside or layout.degrees > degrees:
            bars = _checked(
                bars, x._weights, layout.offsets, layout.slot_shape, low, high, slack, degrees
            )
            extent = (low, high)
    checked = x._derive(bars, x._weights)
    checked._seal = Seal(extent)
    return checked


def pack_pair(x: Intervals, y: Intervals, low: float, high: float) -> tuple[Diagrams, Diagrams]:
    """`pack` the two sides of a kernel or a distance, and check that they may meet."""
    first = pack(x, low, high)
    second = pack(y, low, high)
    if first._rescaling is not second._rescaling:
        common_rescaling([first, second])
    if first._layout.degrees != second._layout.degrees:
        check_computed(first, second.degrees)
        check_computed(second, first.degrees)
    first, second = match(first, second)
    if first._uncomputed != second._uncomputed:
        check_channels_computed(first, filled_degrees(second))
        check_channels_computed(second, filled_degrees(first))
    return first, second


def match(x: Diagrams, y: Diagrams) -> tuple[Diagrams, Diagrams]:
    """Check that two packed batches have the same channels and device, and give them one type."""
    if x._layout.channel_count != y._layout.channel_count:
        raise ValueError(
            f"The two sides have {x.channel_count} and {y.channel_count} channels. "
            "Compute both with the same filtrations."
        )
    check_device("The other side", y._bars.device, x)
    if x._bars.dtype == y._bars.dtype:
        return x, y
    common = torch.promote_types(x.dtype, y.dtype)
    return x.to(common), y.to(common)


def check_device(what: str, device: torch.device, x: Diagrams) -> None:
    """Raise unless something lies where the bars do."""
    if device != x._bars.device:
        raise ValueError(
            f"{what} is on {device}, but the diagrams are on {x.device}. "
            "Move them together with .to()."
        )


def cut_to_range(bars: Tensor, low: float, high: float) -> Tensor:
    """Checked bars with the ends of the range for their infinite ends, which get no gradient."""
    if not bars.requires_grad:
        return bars.clamp(low, high)
    # `clamp` may give no gradient to the ends that lie on those of the range.
    return torch.where(bars.abs() < FAR, bars, bars.detach().clamp(low, high))


def as_sums(values: Tensor, dtype: torch.dtype) -> Tensor:
    """Give sums over bars the input's type, but for float16, which a few hundred bars overflow."""
    dtype = torch.float32 if dtype == torch.float16 else dtype
    return values if values.dtype == dtype else values.to(dtype)
