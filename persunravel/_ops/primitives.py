"""The primitives: their arguments, their shapes and their derivatives, which are primitives too.

A back end has a function of the same name and arguments for each, or leaves it to plain torch. The
floating-point tensors of one call share one type, float32 or float64, and so does the result. Any
tensor may be strided.
"""

from collections.abc import Sequence

from torch import Tensor

from persunravel._ops import links, registry, stamps
from persunravel._ops.links import Table
from persunravel._ops.registry import Primitive
from persunravel._runtime.sets import IntervalSet

_TABLE_AND_RANGE = "int[] table, float low, float high"


def empty_gradient(x: IntervalSet, *_: object) -> Tensor:
    """The fake result of a primitive that gives the gradient of its first set."""
    return x.spans.new_empty(x.spans.shape[0], 3)


def _empty_overlaps(
    x: IntervalSet, y: IntervalSet, table: Table, low: float, high: float, layout: int
) -> Tensor:
    linked = links.decode(table)
    if layout == links.PAIRED:
        return x.spans.new_empty(x.rows(linked.x_slots))
    return x.spans.new_empty(x.rows(linked.x_slots), y.rows(linked.y_slots))


def _overlaps_backward(
    needs: Sequence[bool],
    grad: Tensor,
    x: IntervalSet,
    y: IntervalSet,
    table: Table,
    low: float,
    high: float,
    layout: int,
) -> list[Tensor | None]:
    if layout == links.SYMMETRIC:  # The two sets are one, and x takes the gradient of both.
        return [overlaps_gradient(x, y, grad + grad.T, table, low, high)]
    needs_x, needs_y = needs
    by_x = by_y = None
    if needs_x:
        by_x = overlaps_gradient(x, y, grad, table, low, high)
    if needs_y:
        by_y = overlaps_gradient(y, x, grad.t(), links.transpose(table), low, high)
    return [by_x, by_y]


#: (x rows, y rows), or (rows,) if the layout is PAIRED: the sum, over the links and the pairs of
#: intervals in their slots, of the two weights times the area in which the two boxes overlap.
overlaps = Primitive(
    "overlaps",
    sets=("x", "y"),
    others=f"{_TABLE_AND_RANGE}, int layout",
    fake=_empty_overlaps,
    backward=_overlaps_backward,
)

#: (n, 3): the derivatives of Σ grad · overlaps by each start, stop and weight of x. At a kink, the
#: mean of the one-sided ones. A `grad` with one axis stands for the PAIRED layout.
overlaps_gradient = Primitive(
    "overlaps_gradient",
    sets=("x", "y"),
    others=f"Tensor grad, {_TABLE_AND_RANGE}",
    fake=empty_gradient,
)


def _empty_images(x: IntervalSet, mix: Tensor | None, table: Table, *_: object) -> Tensor:
    count = x.rows(stamps.decode(table).slots) if mix is None else mix.shape[1]
    return x.spans.new_empty(count, *stamps.image_shape(table))


def _paint_backward(
    needs: Sequence[bool],
    grad: Tensor,
    x: IntervalSet,
    mix: Tensor | None,
    table: Table,
    low: float,
    high: float,
    budget: int,
) -> list[Tensor | None]:
    needs_x, needs_mix = needs
    by_x = by_mix = None
    if needs_x:
        by_x = paint_gradient(x, mix, grad, table, low, high)
    if needs_mix:
        by_mix = measure(x, grad, table, low, high)
    return [by_x, by_mix]


#: (rows, layers, height, columns): each row's weighted boxes, as exact means over the pixels. With
#: `mix` (rows, outputs), the outputs' weighted sums of those images instead. A pixel that no box
#: touches is exactly 0, and none is negative unless a weight is. Scratch memory stays within about
#: `budget` bytes, or the least that the back end can work in.
paint = Primitive(
    "paint",
    sets=("x",),
    others=f"Tensor? mix, {_TABLE_AND_RANGE}, int budget",
    fake=_empty_images,
    backward=_paint_backward,
)


def _empty_measures(x: IntervalSet, images: Tensor, table: Table, *_: object) -> Tensor:
    return x.spans.new_empty(x.rows(stamps.decode(table).slots), images.shape[0])


def _measure_backward(
    needs: Sequence[bool],
    grad: Tensor,
    x: IntervalSet,
    images: Tensor,
    table: Table,
    low: float,
    high: float,
) -> list[Tensor | None]:
    needs_x, needs_images = needs
    by_x = by_images = None
    if needs_x:
        by_x = paint_gradient(x, grad, images, table, low, high)
    if needs_images:
        by_images = paint(x, grad, table, low, high, stamps.BUDGET)
    return [by_x, by_images]


#: (rows, outputs): the dot product of each row's image, which is never painted, with each of
#: `images` (outputs, layers, height, columns).
measure = Primitive(
    "measure",
    sets=("x",),
    others=f"Tensor images, {_TABLE_AND_RANGE}",
    fake=_empty_measures,
    backward=_measure_backward,
)

#: (n, 3): the derivatives of Σ images · paint(mix) by each start, stop and weight. On a grid line,
#: from above, except at `high`.
paint_gradient = Primitive(
    "paint_gradient",
    sets=("x",),
    others=f"Tensor? mix, Tensor images, {_TABLE_AND_RANGE}",
    fake=empty_gradient,
)

#: (n,): the weights, with those of a slot's equal intervals added up on the first of them, and 0 on
#: empty ones. Where those that the mask `apart` marks are the others negated, in the same order,
#: they cancel exactly. It has no derivative.
net_weights = Primitive(
    "net_weights",
    sets=("x",),
    others="Tensor apart, float low, float high",
    fake=lambda x, *_: x.spans.new_empty(x.spans.shape[0]),
)


def within(spans: Tensor, weights: Tensor | None, low: float, high: float) -> bool:
    """Whether weights are finite, and each interval is empty, or has finite ends in [low, high]."""
    return bool(registry.implementation("within", spans.device)(spans, weights, low, high))


def extents(x: IntervalSet, slots: int) -> tuple[Tensor, Tensor]:
    """(rows,) each: the least and the greatest finite end of a row's intervals that are not empty.

    A row without such an end has ∞ and −∞. The tensors must be on the CPU, and have no derivative.
    """
    found: tuple[Tensor, Tensor] = registry.back_end(x.spans.device).extents(x, slots)
    return found


def stretch(
    x: IntervalSet, values: Tensor, windows: Tensor, origin: float, width: float
) -> tuple[Tensor, Tensor]:
    """Give each finite end origin + width · (its value − least) / size, and keep the infinite ones.

    The tensors must be on the CPU, and the result has no derivative.

    Args:
        x: The intervals.
        values: (n, 2), one for each end.
        windows: (slots, 2): the least value and the size of each slot's window.
        origin: Where the start of each window goes.
        width: The size that each window gets.

    Returns:
        The (n, 2) new ends, and the indices of the intervals that are left to the caller: those
        with a value outside its window, and those that rounding has closed.
    """
    cpu = registry.back_end(x.spans.device)
    found: tuple[Tensor, Tensor] = cpu.stretch(x, values, windows, origin, width)
    return found
