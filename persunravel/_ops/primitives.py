"""The primitives: their arguments, their shapes and their derivatives, which are primitives too.

Every back end has a function of the same name and arguments for each. The floating-point tensors of
one call share one type, float32 or float64, and so does the result. Any tensor may be strided.
"""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from persunravel._ops import links, registry, stamps
from persunravel._ops.registry import primitive

_SET = "Tensor spans, Tensor? weights, Tensor offsets"
_OTHER = "Tensor y_spans, Tensor? y_weights, Tensor y_offsets"
_TABLE = "int[] table, float low, float high"

Grads = list[Tensor | None]


def _rows(offsets: Tensor, slots: int) -> int:
    return (offsets.shape[0] - 1) // slots


def _fake_slopes(spans: Tensor, *_: Any) -> Tensor:
    return spans.new_empty(spans.shape[0], 3)


def _split(slopes: Tensor, needs: Sequence[bool]) -> Grads:
    """The gradients of a set's spans, weights and offsets."""
    return [slopes[:, :2] if needs[0] else None, slopes[:, 2] if needs[1] else None, None]


def _fake_overlaps(spans: Tensor, _: Any, offsets: Tensor, *rest: Any) -> Tensor:
    _, _, y_offsets, table, _, _, layout = rest
    shape = _rows(offsets, table[0]), _rows(y_offsets, table[1])
    return spans.new_empty(shape[:1] if layout == links.PAIRED else shape)


def _overlaps_backward(needs: Sequence[bool], grad: Tensor, *args: Any) -> Grads:
    x, y, (table, low, high, layout) = args[:3], args[3:6], args[6:]
    if layout == links.SYMMETRIC:
        return _split(overlap_slopes(*x, *y, grad + grad.T, table, low, high), needs)
    grads: Grads = [None] * 3
    if any(needs[:2]):
        grads = _split(overlap_slopes(*x, *y, grad, table, low, high), needs)
    if any(needs[3:5]):
        slopes = overlap_slopes(*y, *x, grad.t(), links.transpose(table), low, high)
        grads += _split(slopes, needs[3:])
    return grads


#: (x rows, y rows), or (rows,) if the layout is PAIRED: the sum, over the links and the pairs of
#: intervals in their slots, of the two weights times the area in which the two boxes overlap.
overlaps = primitive(
    "overlaps", f"{_SET}, {_OTHER}, {_TABLE}, int layout", _fake_overlaps, _overlaps_backward
)

#: (n, 3): the derivatives of Σ grad · overlaps by each start, stop and weight of the first set. At
#: a kink, the mean of the one-sided ones. A `grad` with one axis stands for the PAIRED layout.
overlap_slopes = primitive(
    "overlap_slopes", f"{_SET}, {_OTHER}, Tensor grad, {_TABLE}", _fake_slopes
)


def _fake_paint(spans: Tensor, _: Any, offsets: Tensor, mix: Tensor | None, *rest: Any) -> Tensor:
    table = rest[0]
    count = _rows(offsets, table[0]) if mix is None else mix.shape[1]
    return spans.new_empty(count, *stamps.image_shape(table))


def _paint_backward(needs: Sequence[bool], grad: Tensor, *args: Any) -> Grads:
    x, mix, table = args[:3], args[3], args[4:7]
    grads: Grads = [None] * 3
    if any(needs[:2]):
        grads = _split(paint_slopes(*x, mix, grad, *table), needs)
    return [*grads, measure(*x, grad, *table) if needs[3] else None]


#: (rows, layers, height, columns): each row's weighted boxes, as exact means over the pixels. With
#: `mix` (rows, outputs), the outputs' weighted sums of those images instead. A pixel that no box
#: touches is exactly 0, and none is negative unless a weight is. Scratch memory stays within about
#: `budget` bytes, or the least that the back end can work in.
paint = primitive(
    "paint", f"{_SET}, Tensor? mix, {_TABLE}, int budget", _fake_paint, _paint_backward
)


def _fake_measure(spans: Tensor, _: Any, offsets: Tensor, images: Tensor, *rest: Any) -> Tensor:
    return spans.new_empty(_rows(offsets, rest[0][0]), images.shape[0])


def _measure_backward(needs: Sequence[bool], grad: Tensor, *args: Any) -> Grads:
    x, images, table = args[:3], args[3], args[4:]
    grads: Grads = [None] * 3
    if any(needs[:2]):
        grads = _split(paint_slopes(*x, grad, images, *table), needs)
    return [*grads, paint(*x, grad, *table, stamps.BUDGET) if needs[3] else None]


#: (rows, outputs): the dot product of each row's image, which is never painted, with each of
#: `images` (outputs, layers, height, columns).
measure = primitive("measure", f"{_SET}, Tensor images, {_TABLE}", _fake_measure, _measure_backward)

#: (n, 3): the derivatives of Σ images · paint(mix) by each start, stop and weight. On a grid line,
#: from above, except at `high`.
paint_slopes = primitive(
    "paint_slopes", f"{_SET}, Tensor? mix, Tensor images, {_TABLE}", _fake_slopes
)

#: (n,): the weights, with those of a slot's equal intervals added up on the first of them, and 0 on
#: empty ones. Those that the mask `apart` marks get a sum of their own first, so that opposite sums
#: cancel exactly. It has no derivative.
net_weights = primitive(
    "net_weights",
    f"{_SET}, Tensor apart, float low, float high",
    lambda spans, *_: spans.new_empty(spans.shape[0]),
)


def within(spans: Tensor, weights: Tensor | None, low: float, high: float) -> bool:
    """Whether weights are finite, and each interval is empty, or has finite ends in [low, high]."""
    return bool(registry.back_end(spans.device).within(spans, weights, low, high))
