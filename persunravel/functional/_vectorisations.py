"""The usual vectorisations of diagrams: images, landscapes, silhouettes, Betti curves and PersLay.

Each gives every channel and degree its own features, (..., [channels,] degrees, *features).
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from persunravel import _ops
from persunravel._runtime.checks import check_count, check_range, check_scale
from persunravel._runtime.devices import widest
from persunravel._runtime.memory import check_memory
from persunravel.diagrams import Diagrams
from persunravel.diagrams.checks import check_degrees, refuse_first
from persunravel.functional._batch import (
    DEFAULT_RANGE,
    Intervals,
    Range,
    as_sums,
    check_device,
    cut_to_range,
    pack,
)

#: With this factor a tent's peak is its bar's distance from the diagonal, as in gudhi.
_TENT_SCALE = math.sqrt(2)


def check_not_negative(name: str, value: float) -> float:
    """Return a setting as a Python float, if it is finite and not negative."""
    if not 0 <= value < math.inf:
        raise ValueError(f"{name} must be finite and not negative, but got {value}.")
    return float(value)


class _Input:
    """A checked batch, for a layer that gives each slot features of one shape."""

    def __init__(
        self, x: Intervals, range_intervals: Range, degrees: int | None, features: tuple[int, ...]
    ) -> None:
        self.limits = check_range(range_intervals)
        self.batch = pack(x, *self.limits, None if degrees is None else check_degrees(degrees))
        self.degrees = degrees or self.batch.degrees
        self.features = features
        channels = () if self.batch.channels is None else (self.batch.channels,)
        self.leading = (*self.batch.shape, *channels)
        shape = (*self.leading, self.degrees, *features)
        check_memory("The features", shape, self.batch.dtype, self.batch.device)

    def grid(self, name: str, given: Range | None) -> Range:
        """The first and the last point of a grid, which by default spans the range."""
        return self.limits if given is None else check_range(given, name)

    def result(self, values: Tensor) -> Tensor:
        """Shape the slots' features, with the degrees that were asked for."""
        values = values.view(*self.leading, self.batch.degrees, *self.features)
        if self.degrees != self.batch.degrees:  # A negative amount cuts off degrees without bars.
            values = pad(
                values, (0, 0) * len(self.features) + (0, self.degrees - self.batch.degrees)
            )
        return as_sums(values, self.batch.dtype)


def _weights_by_length(x: _ops.IntervalSet, limits: Range, power: float) -> Tensor:
    """Each bar's weight times its length to a power, and 0 for padding."""
    ends = cut_to_range(x.spans, *limits)
    lengths = ends[:, 1] - ends[:, 0]
    if power != 1:  # Padding is kept from the power, whose derivative at 0 may be infinite.
        is_bar = lengths > 0
        lengths = torch.where(is_bar, lengths, 1) ** power * is_bar
    return lengths if x.weights is None else x.weights * lengths


def _weighted_by_length(x: Diagrams, limits: Range, power: float) -> _ops.IntervalSet:
    bars = x._operands()
    if check_not_negative("power", power) == 0:
        return bars
    return bars._replace(weights=_weights_by_length(bars, limits, power))


def persistence_image(
    x: Intervals,
    *,
    resolution: int = 32,
    bandwidth: float | None = None,
    power: float = 1.0,
    birth_range: Range | None = None,
    persistence_range: Range | None = None,
    range_intervals: Range = DEFAULT_RANGE,
    degrees: int | None = None,
) -> Tensor:
    """A sum of Gaussians around each (birth, persistence). See `persunravel.nn.PersistenceImage`."""
    size = check_count("resolution", resolution, 2)
    given = _Input(x, range_intervals, degrees, (size, size))
    low, high = given.limits
    births = given.grid("birth_range", birth_range)
    lengths = (0.0, high - low)
    if persistence_range is not None:
        lengths = check_range(persistence_range, "persistence_range")
    if bandwidth is None:
        bandwidth = max(last - first for first, last in (births, lengths)) / (size - 1)
    bandwidth = check_scale(bandwidth, "bandwidth")
    bars = _weighted_by_length(given.batch, given.limits, power)
    return given.result(_ops.gaussian_images(bars, births, lengths, size, bandwidth, low, high))


def _refuse_negative_weights(
    weights: Tensor, bars: Tensor, offsets: Tensor, shape: tuple[int, ...]
) -> None:
    fault = (
        "has a negative weight, and a landscape counts each bar as often as its weight says. "
        "Use PersistenceImage, BettiCurve or PersLay, which are linear in the weights."
    )
    refuse_first((weights < 0) & (bars[:, 0] != bars[:, 1]), bars, offsets, shape, fault)


_as_multiplicities = _ops.guard(
    "as_multiplicities",
    "Tensor weights, Tensor bars, Tensor offsets, SymInt[] shape",
    _refuse_negative_weights,
)


def landscape(
    x: Intervals,
    *,
    count: int = 5,
    resolution: int = 100,
    sample_range: Range | None = None,
    range_intervals: Range = DEFAULT_RANGE,
    degrees: int | None = None,
) -> Tensor:
    """The `count` highest tents at each point of a grid. See `persunravel.nn.Landscape`."""
    count = check_count("count", count)
    size = check_count("resolution", resolution, 2)
    given = _Input(x, range_intervals, degrees, (count, size))
    grid = given.grid("sample_range", sample_range)
    bars = given.batch._operands()
    if bars.weights is not None:
        shape = given.batch._layout.slot_shape
        bars = bars._replace(
            weights=_as_multiplicities(bars.weights, bars.spans, bars.offsets, shape)
        )
    return given.result(_ops.highest_tents(bars, count, *grid, size, *given.limits) * _TENT_SCALE)


def silhouette(
    x: Intervals,
    *,
    resolution: int = 100,
    power: float = 1.0,
    sample_range: Range | None = None,
    range_intervals: Range = DEFAULT_RANGE,
    degrees: int | None = None,
) -> Tensor:
    """The weighted mean of the tents on a grid. See `persunravel.nn.Silhouette`."""
    size = check_count("resolution", resolution, 2)
    given = _Input(x, range_intervals, degrees, (size,))
    grid = given.grid("sample_range", sample_range)
    # In float32, a high power of short bars would round to 0, and so would their whole silhouette.
    wide = given.batch.to(widest(given.batch.device))
    bars = wide._operands()
    weights = _weights_by_length(bars, given.limits, check_not_negative("power", power))
    sums = _ops.trapezoids(bars._replace(weights=weights), None, *grid, size, *given.limits)
    totals = wide.sum_by_slot(weights.abs()).view(-1, 1)
    return given.result(sums * (_TENT_SCALE / torch.where(totals > 0, totals, 1)))


def betti_curve(
    x: Intervals,
    *,
    resolution: int = 100,
    bandwidth: float | None = None,
    sample_range: Range | None = None,
    range_intervals: Range = DEFAULT_RANGE,
    degrees: int | None = None,
) -> Tensor:
    """The number of bars alive around each point of a grid. See `persunravel.nn.BettiCurve`."""
    size = check_count("resolution", resolution, 2)
    given = _Input(x, range_intervals, degrees, (size,))
    first, last = given.grid("sample_range", sample_range)
    step = (last - first) / (size - 1)
    window = step if bandwidth is None else check_not_negative("bandwidth", bandwidth)
    # An infinite end lies beyond every window, so that a bar that never dies counts to the last point.
    low, high = given.limits
    limits = min(low, first) - window - step, max(high, last) + window + step
    return given.result(
        _ops.trapezoids(given.batch._operands(), window, first, last, size, *limits)
    )


def perslay(
    x: Intervals,
    centres: Tensor,
    widths: Tensor,
    *,
    power: float = 0.0,
    range_intervals: Range = DEFAULT_RANGE,
) -> Tensor:
    """The sum of each of some Gaussian bumps over the bars. See `persunravel.nn.PersLay`.

    `centres` and `widths` are ([channels,] degrees, count, 2), for the birth and the death.
    """
    shape = centres.shape
    if centres.ndim not in (3, 4) or shape[-1] != 2 or 0 in shape or widths.shape != shape:
        raise ValueError(
            "centres and widths must both have the shape ([channels,] degrees, count, 2), but have "
            f"{tuple(shape)} and {tuple(widths.shape)}."
        )
    degrees, count, _ = shape[-3:]
    given = _Input(x, range_intervals, degrees, (count,))
    check_device("The layer", centres.device, given.batch)
    channels = math.prod(shape[:-3])
    if channels != given.batch.channel_count:
        raise ValueError(
            f"The layer has centres for {channels} channel(s), but the diagrams have "
            f"{given.batch.channel_count}. Pass channels= to PersLay, or use its fitted_to."
        )
    given.batch = given.batch.to(torch.promote_types(given.batch.dtype, centres.dtype))
    bars = _weighted_by_length(given.batch, given.limits, power)

    bumps = torch.cat([centres, 1 / widths], -1).to(bars.spans.dtype)
    bumps = bumps.reshape(channels, degrees, count, 4)
    if given.batch.degrees != degrees:  # The batch's further degrees hold no bars.
        bumps = pad(bumps, (0, 0, 0, 0, 0, given.batch.degrees - degrees))
    return given.result(_ops.bump_sums(bars, bumps.flatten(0, 1).mT, *given.limits))
