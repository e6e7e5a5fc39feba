"""Overlaps of boxes pair by pair: the fastest way for short slots.

Why it is fast: a thread keeps several intervals of x in registers, and one interval of y after the
other is broadcast against them, at seven or eight instructions a pair. Float32 input is met in
float32, which consumer cards run 32 to 64 times as fast as float64.

Every term is a product of two differences of given numbers, so it keeps its relative precision,
and so do short sums of terms of one sign. A set for which that fails is met in float64.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from persunravel._ops import links
from persunravel._ops.cuda.device import launch
from persunravel._ops.cuda.intervals import Range, Set, Value, range_of, read, zero_value

#: The most terms that are summed before widening to float64.
RUN = tl.constexpr(32)

#: The intervals that one program narrows.
BLOCK = 256


class Sides(NamedTuple):
    """Every value that a side of an interval's box can take, and the interval's weight.

    A box that wraps is measured from the point where high meets low. Its height is then a sum of
    two distances from the range's ends, which stay exact when they are small.
    """

    start: tl.tensor
    stop: tl.tensor
    start_from_low: tl.tensor
    stop_from_high: tl.tensor
    weight: tl.tensor


# A rule names each side of two boxes by its field of `Sides`, or as one of these two.
ZERO = tl.constexpr(-1)
OPEN = tl.constexpr(-2)
_FIELDS = tl.constexpr(len(Sides._fields))

# Where the parts of a rule start. Each axis has x's near and far side, and then y's.
_ACROSS = tl.constexpr(0)
_UP = tl.constexpr(4)
_WRAPS = tl.constexpr(8)


def rule_of(link: links.Link) -> tuple[int, ...]:
    """A link as the constants that `meet` is compiled for."""
    field = Sides._fields.index
    flat = {
        links.START: field("start"),
        links.STOP: field("stop"),
        links.BELOW: OPEN.value,
        links.ABOVE: OPEN.value,
    }
    wrapped = {
        links.START: field("start_from_low"),
        links.STOP: field("stop_from_high"),
        links.HIGH: ZERO.value,
    }
    upright = wrapped if link.wraps else flat
    boxes = link.x_box, link.y_box
    across = [flat[side] for box in boxes for side in (box.left, box.right)]
    up = [upright[side] for box in boxes for side in (box.bottom, box.top)]
    return (*across, *up, int(link.wraps))


def narrowed(x: Set, needs_float64: Tensor) -> Tensor:
    """The (n, 5) `Sides` of a float32 set. If they would cost digits, it raises a flag."""
    length = len(x.spans)
    sides = x.spans.new_empty(length, len(Sides._fields), dtype=torch.float32)
    launch(_narrow, (triton.cdiv(length, BLOCK),), sides, needs_float64, x, length, BLOCK=BLOCK)
    return sides


@triton.jit(do_not_specialize=["length"])
def _narrow(
    out: tl.tensor, needs_float64: tl.tensor, x: Set, length: tl.int64, BLOCK: tl.constexpr
) -> None:
    index = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    sides = read_sides(x, None, index, index < length, range_of(x))
    for field in tl.static_range(_FIELDS):
        tl.store(out + index * _FIELDS + field, sides[field], index < length)

    # An end that was clamped has been rounded, which matters if its interval is short.
    error = tl.abs(sides.start.to(tl.float32) - sides.start)
    error += tl.abs(sides.stop.to(tl.float32) - sides.stop)
    is_blurred = (sides.weight != 0) & (error * 2**22 > sides.stop - sides.start)
    if tl.max((is_blurred | (sides.weight < 0)).to(tl.int32)) > 0:
        tl.store(needs_float64, 1)


@triton.jit
def read_sides(
    x: Set, narrow: tl.tensor, index: tl.tensor, mask: tl.tensor, limits: Range
) -> Sides:
    """In float32 from the result of `narrowed`, or in float64 if that is None."""
    if narrow is None:
        found = read(x, index, mask, limits)
        start_from_low = found.start - limits.low
        stop_from_high = found.stop - limits.high
        sides = Sides(found.start, found.stop, start_from_low, stop_from_high, found.weight)
    else:
        first = narrow + index * _FIELDS
        sides = Sides(
            tl.load(first, mask, 0),
            tl.load(first + 1, mask, 0),
            tl.load(first + 2, mask, 0),
            tl.load(first + 3, mask, 0),
            tl.load(first + 4, mask, 0),
        )
    return sides


@triton.jit
def _inner_side(
    own: Sides, other: Sides, OWN: tl.constexpr, OTHER: tl.constexpr, IS_FAR: tl.constexpr
) -> tl.tensor:
    """Of a side of x's box and the same side of y's, the one that bounds their overlap."""
    if OWN == ZERO:
        tl.static_assert(OTHER == ZERO)
        side = 0.0
    elif OWN == OPEN:
        side = other[OTHER]
    elif OTHER == OPEN:
        side = own[OWN]
    elif IS_FAR:
        side = tl.minimum(own[OWN], other[OTHER])
    else:
        side = tl.maximum(own[OWN], other[OTHER])
    return side


@triton.jit
def _extent(
    own: Sides, other: Sides, RULES: tl.constexpr, KIND: tl.constexpr, AXIS: tl.constexpr
) -> tl.tensor:
    """The length of the overlap along an axis, negative where two boxes lie apart."""
    near = _inner_side(own, other, RULES[KIND][AXIS], RULES[KIND][AXIS + 2], False)
    far = _inner_side(own, other, RULES[KIND][AXIS + 1], RULES[KIND][AXIS + 3], True)
    return far - near


@triton.jit
def _where_above(greater: tl.tensor, lesser: tl.tensor, amount: tl.tensor) -> tl.tensor:
    """An amount where one number exceeds another, and half of it at a tie."""
    return tl.where(greater > lesser, amount, tl.where(greater == lesser, 0.5 * amount, 0))


@triton.jit
def _add_derivative(
    found: Value,
    own: Sides,
    other: Sides,
    by_extent: tl.tensor,
    OWN: tl.constexpr,
    OTHER: tl.constexpr,
    IS_FAR: tl.constexpr,
) -> Value:
    """A side of x's box moves the overlap only where it lies inside that of y's."""
    if OWN >= 0:
        if OTHER == OPEN:
            derivative = by_extent if IS_FAR else -by_extent
        elif IS_FAR:
            derivative = _where_above(other[OTHER], own[OWN], by_extent)
        else:
            derivative = -_where_above(own[OWN], other[OTHER], by_extent)
        if OWN % 2 == 0:  # The fields of `Sides` follow the start and the stop in turn.
            found = Value(found.by_start + derivative, found.by_stop, found.value)
        else:
            found = Value(found.by_start, found.by_stop + derivative, found.value)
    return found


@triton.jit
def _add_axis(
    found: Value,
    own: Sides,
    other: Sides,
    by_extent: tl.tensor,
    RULES: tl.constexpr,
    KIND: tl.constexpr,
    AXIS: tl.constexpr,
) -> Value:
    """Add the derivatives by the near and the far side, given that by their `_extent`."""
    for far in tl.static_range(2):
        found = _add_derivative(
            found, own, other, by_extent, RULES[KIND][AXIS + far], RULES[KIND][AXIS + 2 + far], far
        )
    return found


@triton.jit
def meet(
    own: Sides,
    y: Set,
    narrow: tl.tensor,
    limits: Range,
    first: tl.tensor,
    size: tl.tensor,
    RULES: tl.constexpr,
    KIND: tl.constexpr,
    GRADIENT: tl.constexpr,
) -> Value:
    """The overlap of each of `own` with the `size` intervals of y from `first` on."""
    total = zero_value(own.start, tl.float64)
    for done in range(0, size, RUN):
        run = zero_value(own.start, own.start.dtype)
        for index in range(first + done, first + tl.minimum(done + RUN, size)):
            other = read_sides(y, narrow, index, True, limits)
            across = _extent(own, other, RULES, KIND, _ACROSS)
            up = _extent(own, other, RULES, KIND, _UP)
            width = tl.maximum(across, 0)
            height = up if RULES[KIND][_WRAPS] else tl.maximum(up, 0)
            # An empty interval has no area, so only weights and derivatives need this factor.
            if GRADIENT or y.weights is not None:
                width *= other.weight
            run = Value(run.by_start, run.by_stop, run.value + width * height)
            if GRADIENT:
                by_across = _where_above(across, 0, height * other.weight)
                by_up = width if RULES[KIND][_WRAPS] else _where_above(up, 0, width)
                run = _add_axis(run, own, other, by_across, RULES, KIND, _ACROSS)
                run = _add_axis(run, own, other, by_up, RULES, KIND, _UP)
        total = Value(
            total.by_start + run.by_start, total.by_stop + run.by_stop, total.value + run.value
        )
    return total
