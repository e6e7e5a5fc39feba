"""The Hilbert kernel, as overlaps of the rectangles that bars cover on the strip."""

import math

import numpy as np
import torch
from torch import Tensor

from persunravel import _ops
from persunravel._ops.links import (
    ABOVE,
    ALL,
    BELOW,
    HIGH,
    PAIRED,
    START,
    STOP,
    SYMMETRIC,
    Box,
    Link,
    Table,
    encode,
)
from persunravel._runtime.checks import broadcast, check_range
from persunravel._runtime.memory import check_memory
from persunravel._runtime.progress import progress_bar
from persunravel.diagrams import Diagrams
from persunravel.diagrams.layout import Layout
from persunravel.functional._algebra import combine, expand, in_degrees
from persunravel.functional._batch import (
    ANY_VALUES,
    DEFAULT_RANGE,
    Intervals,
    Range,
    as_sums,
    cached,
    check_device,
    match,
    pack,
    pack_pair,
)

# A bar (a, b) of degree d covers [m, a] × [a, b] in triangle d and [a, b] × [b, M] in triangle
# d + 1. Reflected and glued, the two are one rectangle: the bar times its complement.
_IN_OWN_TRIANGLE = Box(BELOW, START, START, STOP)
_IN_NEXT_TRIANGLE = Box(START, STOP, STOP, ABOVE)
_GLUED = Box(START, STOP, STOP, START)
_GLUED_WITHOUT_NEXT = Box(START, STOP, HIGH, START)


@cached
def _links(channels: int, x_degrees: int, y_degrees: int, partial_info: bool) -> Table:
    links = []
    for channel in range(channels):
        for d in range(x_degrees):
            i, j = channel * x_degrees + d, channel * y_degrees + d
            if d < y_degrees:
                box = _GLUED_WITHOUT_NEXT if partial_info and d == x_degrees - 1 else _GLUED
                links.append(Link(i, j, box, box, True))
            if d + 1 < y_degrees:
                links.append(Link(i, j + 1, _IN_NEXT_TRIANGLE, _IN_OWN_TRIANGLE))
            if 0 < d <= y_degrees:
                links.append(Link(i, j - 1, _IN_OWN_TRIANGLE, _IN_NEXT_TRIANGLE))
    return encode(channels * x_degrees, channels * y_degrees, links)


def check_partial_info(x: Diagrams, y: Diagrams, partial_info: bool) -> None:
    """Raise if it is unclear which triangle to leave out."""
    if partial_info and x.degrees != y.degrees:
        raise ValueError(
            f"With partial_info=True both sides need the same degrees, but they have {x.degrees} "
            f"and {y.degrees}. Pass the same degrees= to both constructors."
        )


def inner(x: Diagrams, y: Diagrams, limits: Range, partial_info: bool, layout: int) -> Tensor:
    """The kernel between the flattened samples of two packed batches of one type."""
    check_partial_info(x, y, partial_info)
    table = _links(x._layout.channel_count, x._layout.degrees, y._layout.degrees, partial_info)
    return _ops.overlaps(x._operands(), y._operands(), table, *limits, layout)


def _sides(x: Intervals, y: Intervals | None, limits: Range) -> tuple[Diagrams, Diagrams]:
    """Both sides, packed. Without y, or if it is x, they are one object."""
    if y is None or y is x:
        both = pack(x, *limits)
        return both, both
    return pack_pair(x, y, *limits)


def hilbert_kernel(
    x: Intervals,
    y: Intervals | None = None,
    *,
    range_intervals: Range = DEFAULT_RANGE,
    partial_info: bool = False,
) -> Tensor:
    """K(x_i, y_i), broadcast over the batch axes. See `persunravel.nn.HilbertKernel`."""
    limits = check_range(range_intervals)
    first, second = _sides(x, y, limits)
    shape = first.shape
    layout = PAIRED
    if shape != second.shape:
        shape = tuple(broadcast("The two sides", [first.shape, second.shape]))
        if len(first) == 1 or len(second) == 1:
            layout = ALL
        else:
            first = expand(first, shape)
            second = expand(second, shape)
    return as_sums(inner(first, second, limits, partial_info, layout).reshape(shape), first.dtype)


def hilbert_gram(
    x: Intervals,
    y: Intervals | None = None,
    *,
    range_intervals: Range = DEFAULT_RANGE,
    partial_info: bool = False,
    progress: bool = True,
) -> Tensor:
    """The matrix K(x_i, y_j). See `persunravel.nn.HilbertGram`."""
    limits = check_range(range_intervals)
    first, second = _sides(x, y, limits)
    rows = first.shape or (1,)
    columns = second.shape or (1,)
    if len(rows) > 1 or len(columns) > 1:
        return as_sums(_stacked_grams(first, second, limits, partial_info), first.dtype)
    check_memory("The Gram matrix", rows + columns, first.dtype, first.device)
    with progress_bar("Gram matrix" if progress else None):
        gram = inner(first, second, limits, partial_info, SYMMETRIC if first is second else ALL)
    return as_sums(gram, first.dtype)


def _stacked_grams(x: Diagrams, y: Diagrams, limits: Range, partial_info: bool) -> Tensor:
    """One matrix for each entry of the batch axes before the last, which broadcast."""
    rows = x.shape or (1,)
    columns = y.shape or (1,)
    stack = tuple(broadcast("The two sides", [rows[:-1], columns[:-1]]))
    shape = (*stack, rows[-1], columns[-1])
    check_memory("The Gram matrices", shape, x.dtype, x.device)
    if len(columns) == 1 or math.prod(stack) == 0:
        return inner(expand(x, shape[:-1]), y, limits, partial_info, ALL).reshape(shape)
    pairs = zip(_unstack(x, stack), _unstack(y, stack), strict=True)
    return torch.stack([inner(p, q, limits, partial_info, ALL) for p, q in pairs]).reshape(shape)


def _unstack(x: Diagrams, stack: tuple[int, ...]) -> list[Diagrams]:
    """One batch with a single axis for each entry of the axes `stack`, which precede that axis."""
    count = math.prod(stack)
    if len(x.shape) <= 1:
        return [x] * count
    rows = x.shape[-1]
    x = expand(x, (*stack, rows))
    offsets = x._layout.offsets[: rows * x.degrees + 1]
    layout = Layout(offsets, x._layout.longest, None, x.degrees)
    parts = x.bars.view(count, x.bar_count // count, 2)
    return [Diagrams._wrap(bars, layout) for bars in parts.unbind()]


def hilbert_gram_block(
    x: Diagrams,
    y: Diagrams | None = None,
    *,
    range_intervals: Range = DEFAULT_RANGE,
    partial_info: bool = False,
    group: "torch.distributed.ProcessGroup | None" = None,
) -> tuple[slice, Tensor]:
    """This rank's rows of a Gram matrix that is too large for one machine, and which they are.

    Every rank of the `torch.distributed` group passes the same diagrams. The ranks get consecutive
    blocks of about equal work, and nothing is sent between them.
    """
    rank = torch.distributed.get_rank(group)
    ranks = torch.distributed.get_world_size(group)
    work = 1 + x.sizes.sum(tuple(range(1, x.sizes.ndim)))
    # A row goes to the rank in whose share of the work it ends. Whole numbers keep the cuts exact.
    shares = work.sum() * np.array([rank, rank + 1])
    rows = slice(*np.searchsorted(work.cumsum() * ranks, shares, "right").tolist())
    y = x if y is None else y
    return rows, hilbert_gram(
        x[rows], y, range_intervals=range_intervals, partial_info=partial_info
    )


def _columns(coefficients: Tensor, x: Diagrams) -> Tensor:
    if coefficients.ndim not in (1, 2) or coefficients.shape[0] != len(x):
        raise ValueError(
            f"coefficients must have shape ({len(x)},) or ({len(x)}, outputs), one row for each "
            f"diagram, but got {tuple(coefficients.shape)}."
        )
    check_device("coefficients", coefficients.device, x)
    return coefficients if coefficients.ndim == 2 else coefficients[:, None]


def linear_combinations(x: Intervals, coefficients: Tensor) -> Diagrams:
    """The signed diagrams Σ_i coefficients[i, o] x_i, in float64, without bars of weight 0.

    `coefficients` is (samples,) or (samples, outputs). The kernel and the bitmaps are linear, so
    they give the same combinations of their values.
    """
    batch = pack(x, *ANY_VALUES)
    parts = []
    for column in _columns(coefficients, batch).T:  # One at a time, since most weights may be 0.
        part = combine(batch, column[:, None])
        part = part.select(bars=part.weights_or_ones() != 0)
        parts.append(Diagrams(part.bars, part.sizes, weights=part.weights))
    joined = Diagrams.cat(parts)
    joined._rescaling = batch.rescaling
    joined._truncated = batch.truncated
    joined._uncomputed = batch._uncomputed
    return joined


def hilbert_gram_product(
    x: Intervals,
    y: Intervals,
    coefficients: Tensor,
    *,
    range_intervals: Range = DEFAULT_RANGE,
    partial_info: bool = False,
) -> Tensor:
    """`hilbert_gram(x, y) @ coefficients`, without the matrix.

    `coefficients` is (m,) or (m, outputs). Each column turns y into one signed diagram, so time is
    near-linear, and memory linear, in the bars of x plus `outputs` times those of y.
    """
    limits = check_range(range_intervals)
    first, second = pack_pair(x, y, *limits)
    combined = combine(second, _columns(coefficients, second))
    product = inner(first.to(combined.dtype), combined, limits, partial_info, ALL)
    product = product.reshape(first.shape + coefficients.shape[1:])
    return as_sums(product, torch.promote_types(first.dtype, coefficients.dtype))


def hilbert_affine(
    x: Intervals, normals: Diagrams, bias: Tensor, limits: Range, partial_info: bool
) -> Tensor:
    """K(x_i, normal_o) + bias_o in the type of x, whose missing degrees count as empty."""
    batch = pack(x, *limits, normals.degrees)
    first, second = match(batch, normals)
    values = inner(in_degrees(first, normals.degrees), second, limits, partial_info, ALL)
    return as_sums(values.reshape(batch.shape + bias.shape) + bias, batch.dtype)
