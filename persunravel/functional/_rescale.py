"""Strictly increasing maps from filtration values into a layer's range.

Each map first gives a value its position, which is 0 and 1 at the inner ends of the two margins.
"""

import math
import warnings
from collections.abc import Sequence
from typing import Literal, overload

import numpy as np
import torch
from torch import Tensor

from persunravel import _ops
from persunravel._runtime.arrays import as_tensor, on_host
from persunravel._runtime.checks import check_range, check_scale
from persunravel._runtime.devices import to_device
from persunravel._runtime.floats import FAR
from persunravel.diagrams import Diagrams, Rescaling
from persunravel.diagrams._record import Seal
from persunravel.diagrams.checks import finite_ends, refuse_first
from persunravel.functional._batch import ANY_VALUES, DEFAULT_RANGE, Intervals, Range, pack

#: A bar's area grows with its length up to half the range, so a map fills only the middle half.
MARGIN = 0.25

#: The two curves take arctan(value / scale), and then are linear maps with these windows.
_ANGLES = {"arctan": (0.0, math.pi / 2), "sigmoid": (-math.pi / 2, math.pi / 2)}


def linear_map(windows: Sequence[Range], range_intervals: Range, margin: float) -> Rescaling:
    """Check the settings of a linear map."""
    checked = tuple(check_range(window, "Each window") for window in windows)
    return Rescaling("linear", check_range(range_intervals), _check_margin(margin), checked)


def curved_map(
    kind: Literal["arctan", "sigmoid"],
    scale: float,
    range_intervals: Range,
    margin: float,
    learnable: bool = False,
) -> Rescaling:
    """Check the settings of a map that needs no fitting."""
    if isinstance(scale, Tensor) and scale.requires_grad:
        raise TypeError(
            f"scale must be a number. To learn it, use Rescale.{kind}(scale, learnable=True)."
        )
    return Rescaling(
        kind,
        check_range(range_intervals),
        _check_margin(margin),
        scale=check_scale(scale),
        learnable=bool(learnable),
    )


def _check_margin(margin: float) -> float:
    if not 0 <= margin < 0.5:
        raise ValueError(f"margin must be a fraction of the range in [0, 0.5), but got {margin}.")
    return float(margin)


def rescale_linear(
    x: Intervals,
    windows: Sequence[Range],
    *,
    range_intervals: Range = DEFAULT_RANGE,
    margin: float = MARGIN,
) -> Diagrams | list[Tensor]:
    """Map each channel's window onto the range less its margins. See `persunravel.nn.Rescale`."""
    return rescale(x, linear_map(windows, range_intervals, margin))


def rescale_arctan(
    x: Intervals,
    scale: float = 1.0,
    *,
    range_intervals: Range = DEFAULT_RANGE,
    margin: float = MARGIN,
) -> Diagrams | list[Tensor]:
    """Map values ≥ 0 into the range less its margins. See `persunravel.nn.Rescale.arctan`."""
    return rescale(x, curved_map("arctan", scale, range_intervals, margin))


def rescale_sigmoid(
    x: Intervals,
    scale: float = 1.0,
    *,
    range_intervals: Range = DEFAULT_RANGE,
    margin: float = MARGIN,
) -> Diagrams | list[Tensor]:
    """Map any values into the range less its margins. See `persunravel.nn.Rescale.sigmoid`."""
    return rescale(x, curved_map("sigmoid", scale, range_intervals, margin))


@overload
def rescale(x: Diagrams, rescaling: Rescaling, scale: Tensor | None = None) -> Diagrams: ...
@overload
def rescale(
    x: Sequence[Tensor], rescaling: Rescaling, scale: Tensor | None = None
) -> list[Tensor]: ...
def rescale(
    x: Intervals, rescaling: Rescaling, scale: Tensor | None = None
) -> Diagrams | list[Tensor]:
    """Apply a map. `scale` is the present value of one that is learned."""
    if not isinstance(x, Diagrams | Tensor):
        x = list(x)
    batch = _pack_raw(x, rescaling)
    if _allows_one_pass(batch._bars, scale):
        mapped = _map_in_one_pass(batch, rescaling, scale)
    else:
        mapped = _map_by_formula(batch, rescaling, scale, batch)

    if not isinstance(x, Diagrams):
        counts = [part.shape[-2] if part.ndim > 1 else 0 for part in map(as_tensor, x)]
        return list(mapped.view(*batch.shape, sum(counts), 2).split(counts, -2))
    rescaled = batch._derive(mapped, None if batch._weights is None else batch._weights.clone())
    rescaled._rescaling = rescaling
    # A learned scale may have become NaN, so then the next layer must look at the values.
    rescaled._seal = Seal(rescaling.range_intervals if scale is None else None)
    return rescaled


def _pack_raw(x: Intervals, rescaling: Rescaling) -> Diagrams:
    if isinstance(x, Diagrams) and x.range_intervals is not None:
        raise ValueError(
            f"These diagrams are already {x.rescaling}. Pass the raw diagrams: they go through one "
            "Rescale, and an estimator has one inside it."
        )
    if rescaling.kind == "arctan":
        return pack(x, 0.0, math.inf)
    batch = pack(x, *ANY_VALUES)
    if rescaling.kind == "linear" and len(rescaling.windows) != batch.channel_count:
        if not rescaling.windows:
            raise ValueError(
                "This Rescale has no windows. Use the one that Rescale.fit(train) returns."
            )
        raise ValueError(
            f"The diagrams have {batch.channel_count} channels, but Rescale was fitted on "
            f"{len(rescaling.windows)}. Use the same filtrations as in training."
        )
    return batch


def _inner_range(rescaling: Rescaling) -> tuple[float, float]:
    """The start and the width of the range less its margins."""
    assert rescaling.range_intervals is not None
    low, high = rescaling.range_intervals
    return low + rescaling.margin * (high - low), (1 - 2 * rescaling.margin) * (high - low)


def _allows_one_pass(bars: Tensor, scale: Tensor | None) -> bool:
    """Whether the bars are plain numbers on the CPU, of which no gradient is wanted."""
    if not (bars.is_cpu and bars.itemsize >= 4 and _ops.is_bare(bars, scale)):
        return False
    return not (torch.is_grad_enabled() and (bars.requires_grad or scale is not None))


def _map_in_one_pass(batch: Diagrams, rescaling: Rescaling, scale: Tensor | None) -> Tensor:
    """The very values of `_map_by_formula`, which then sees only the few bars that are not affine."""
    bars = batch._operands()
    values = bars.spans
    if rescaling.kind != "linear":
        values = _angles(values, rescaling, scale)
    windows = _window_table(rescaling, values.dtype).repeat_interleave(batch.degrees, 0)
    mapped, rest = _ops.stretch(bars, values, windows, *_inner_range(rescaling))
    if len(rest):
        mapped[rest] = _map_by_formula(batch._rows(rest.numpy()), rescaling, scale, batch)
    return mapped


def _map_by_formula(
    part: Diagrams, rescaling: Rescaling, scale: Tensor | None, batch: Diagrams
) -> Tensor:
    """The new ends of the bars in `part`, which is all of `batch` or some of it."""
    bars = part._operands().spans
    finite = bars.abs() < FAR
    values = torch.where(finite, bars, 0)  # An infinity would make gradients NaN.
    if rescaling.kind == "arctan":  # Padding may lie anywhere, and rounding just below 0.
        values = torch.where(values < 0, 0, values)
    if rescaling.kind == "linear":
        positions = _positions(values, part, rescaling)
        positions = _with_tails(positions, part, rescaling, batch)
    else:
        positions = _positions(_angles(values, rescaling, scale), part, rescaling)
    start, width = _inner_range(rescaling)
    mapped = torch.where(finite, start + width * positions, bars.detach())
    return _kept_apart(mapped.to(part.dtype), bars)


def _angles(values: Tensor, rescaling: Rescaling, scale: Tensor | None) -> Tensor:
    assert rescaling.scale is not None
    return (values / (rescaling.scale if scale is None else scale)).arctan_()


def _windows(rescaling: Rescaling) -> Sequence[Range]:
    """One window for each channel, or one for all."""
    return rescaling.windows or [_ANGLES[rescaling.kind]]


def _window_table(rescaling: Rescaling, dtype: torch.dtype) -> Tensor:
    """The least value and the size of each window."""
    tiny = torch.finfo(dtype).tiny
    rows = [(least, max(greatest - least, tiny)) for least, greatest in _windows(rescaling)]
    return torch.tensor(rows, dtype=dtype, device="cpu")


def _positions(values: Tensor, part: Diagrams, rescaling: Rescaling) -> Tensor:
    """Where each value lies in its channel's window, from 0 to 1."""
    windows = _windows(rescaling)
    if len(windows) == 1:
        least, greatest = windows[0]
        return (values - least) / max(greatest - least, torch.finfo(values.dtype).tiny)
    table = to_device(_window_table(rescaling, values.dtype), values.device)
    own = table.index_select(0, part.places().channel)
    return (values - own[:, :1]) / own[:, 1:]


def _with_tails(positions: Tensor, part: Diagrams, rescaling: Rescaling, batch: Diagrams) -> Tensor:
    """Bring the positions beyond the window into the margins."""
    least, greatest = part._seal.extent or ANY_VALUES
    if all(low <= least and greatest <= high for low, high in rescaling.windows):
        return positions
    plain = positions.detach()
    excess = plain - plain.clamp(0, 1)
    if rescaling.margin == 0:
        return _no_excess(positions - excess, excess, part)
    if not (positions.is_cpu and _ops.is_bare(positions)):
        return _tails(positions, rescaling.margin)
    # Few bars reach a tail, and on the CPU it costs no wait to find them.
    rows = torch.logical_or(*excess.unbind(1)).nonzero()[:, 0]
    _warn_if_far(excess[rows], part._bars.detach()[rows], batch)
    return positions.index_copy(0, rows, _tails(positions.index_select(0, rows), rescaling.margin))


def _tails(positions: Tensor, margin: float) -> Tensor:
    """Beyond the window a tail starts with the same slope, and fills the margin.

    The tail is 1 − 1 / (1 + log(1 + t)). It is so slow that even in float32 it tells values apart,
    and has a gradient, many orders of magnitude from the window.
    """
    # Not `clamp` alone: it may give no gradient to the values that lie on the window's ends.
    nearest = positions.detach().clamp(0, 1)
    inside = torch.where(nearest == positions, positions, nearest)
    excess = positions - inside
    room = margin / (1 - 2 * margin)
    tail = 1 - 1 / (1 + (excess.abs() / room).log1p())
    return inside + room * tail * excess.detach().sign()


def _check_no_excess(
    inside: Tensor, excess: Tensor, bars: Tensor, offsets: Tensor, shape: tuple[int, ...]
) -> None:
    outside = finite_ends(bars) & (excess.abs() > 4 * torch.finfo(bars.dtype).eps)
    fault = "leaves the window, and with margin=0 there is no room for it. Give Rescale a margin."
    refuse_first(outside.any(1), bars, offsets, shape, fault)


_inside_window = _ops.guard(
    "inside_window",
    "Tensor inside, Tensor excess, Tensor bars, Tensor offsets, SymInt[] shape",
    _check_no_excess,
)


def _no_excess(inside: Tensor, excess: Tensor, batch: Diagrams) -> Tensor:
    layout = batch._layout
    return _inside_window(inside, excess, batch._bars.detach(), layout.offsets, layout.slot_shape)


def _warn_if_far(excess: Tensor, bars: Tensor, batch: Diagrams) -> None:
    """Warn if most bars of a batch lie outside the window by more than its width.

    `bars` holds all those bars, and `excess` has a row for each of its own.
    """
    far = excess.abs() > 1
    if not far.any():
        return
    far_count = (far & finite_ends(bars)).any(1).sum()
    births, deaths = on_host(batch._bars).T
    if 2 * far_count > np.count_nonzero(births < deaths):
        warnings.warn(
            "Most of these bars lie far outside the window that Rescale was fitted on. Check that "
            "they have the units of the training data.",
            stacklevel=2,
        )


def _kept_apart(mapped: Tensor, bars: Tensor) -> Tensor:
    """Where rounding has closed a bar, open it by the least step, so that it is no padding."""
    births, deaths = mapped.detach().unbind(1)
    closed = (deaths <= births) & (bars[:, 0] < bars[:, 1])
    if closed.is_cpu and _ops.is_bare(closed) and not closed.any():
        return mapped
    next_value = torch.nextafter(births, torch.full_like(births, math.inf))
    step = torch.where(closed, next_value - deaths, 0)
    return mapped + torch.nn.functional.pad(step[:, None], (1, 0))


def invert(mapped: Tensor, rescaling: Rescaling, scale: float | None, channel: int) -> Tensor:
    """Undo `rescale`. What lies beyond the images of all finite values becomes infinite."""
    start, width = _inner_range(rescaling)
    positions = (mapped - start) / width
    if rescaling.kind == "linear":
        room = rescaling.margin / (1 - 2 * rescaling.margin)
        inside = positions.clamp(0, 1)
        if room > 0:
            tail = ((positions - inside).abs() / room).clamp(max=1)
            positions = inside + room * (tail / (1 - tail)).expm1().copysign(positions - inside)
        least, greatest = rescaling.windows[channel]
        return least + positions * (greatest - least)
    assert scale is not None
    least, greatest = _ANGLES[rescaling.kind]
    angles = least + positions * (greatest - least)
    return torch.where(angles.abs() < math.pi / 2, scale * angles.tan(), angles * math.inf)
