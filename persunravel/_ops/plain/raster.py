"""Boxes on images: signed corners and running sums one way, summed-area tables the other."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from persunravel._ops.links import Table
from persunravel._ops.plain.intervals import Chunk, Intervals
from persunravel._ops.registry import widest
from persunravel._ops.stamps import BUDGET, Canvas, decode, image_shape

#: The intervals that are handled at once, and the scratch bytes for each.
CHUNK, BYTES = 2**16, 1024


class Boxes(NamedTuple):
    """Sides as (4, k) pixels and (4, k) fractions of them, on the plane of `plane_shape`."""

    layer: int
    ends: list[int]
    signs: list[int]
    pixels: Tensor
    fractions: Tensor


def plane_shape(canvas: Canvas) -> tuple[int, int]:
    """The rows and columns of the unsheared plane, whose column `height` + `cells` is x = 0."""
    return canvas.height + 1, canvas.height + 3 * canvas.cells + 2


def band_of(plane: Tensor, canvas: Canvas) -> Tensor:
    """View the band in contiguous planes, (images, layers, height, cells + 1)."""
    size = (*plane.shape[:2], canvas.height, canvas.cells + 1)
    stride = (*plane.stride()[:2], plane.shape[3] - 1, 1)
    return plane.as_strided(size, stride, canvas.height + canvas.cells)


def _rim_factors(canvas: Canvas, like: Tensor) -> Tensor:
    factors = like.new_ones(canvas.layers, 1, canvas.cells + 1)
    factors[..., :: canvas.cells] = like.new_tensor(canvas.rims.tolist())[:, None, None]
    return factors


def _boxes(
    x: Intervals, canvas: Canvas, low: float, high: float, size: int, rows: range | None = None
) -> Iterator[tuple[Chunk, Boxes]]:
    origin = canvas.height + canvas.cells
    for slot, layer, *sides in canvas.stamps.tolist():
        ends, signs, shifts = sides[::3], sides[1::3], sides[2::3]
        for chunk in x.chunks(slot, size, rows):
            scaled = ((chunk.ends - low) / (high - low) * canvas.cells).T[ends]
            whole = scaled.detach().floor().clamp(max=canvas.cells - 1)
            rising = chunk.rows.new_tensor(signs)[:, None] > 0
            pixels = torch.where(rising, whole, -1 - whole).long()
            pixels += pixels.new_tensor([shifts[0] + origin, shifts[1] + origin, *shifts[2:]])[
                :, None
            ]
            fractions = torch.where(rising, scaled - whole, 1 - (scaled - whole))
            yield chunk, Boxes(layer, ends, signs, pixels, fractions)


def _groups(count: int, canvas: Canvas, budget: int) -> Iterator[range]:
    """As many images at a time as the budget has room for."""
    height, width = plane_shape(canvas)
    step = max(1, budget // (24 * canvas.layers * height * width))
    return (range(start, min(start + step, count)) for start in range(0, count, step))


def _cover(pixels: Tensor, fractions: Tensor) -> tuple[Tensor, Tensor]:
    """Along one axis: the (4, k) pixels where the cover changes, and the (3, k) covers between."""
    first, last = pixels
    apart = (first < last).to(fractions.dtype)
    opening = torch.where(first < last, 1, fractions[1]) - fractions[0]
    changes = torch.stack([first, first + 1, last, last + 1])
    return changes, torch.stack([opening, apart, apart * fractions[1]])


def units_for(masses: Tensor, mix: Tensor | None) -> Tensor:
    """From the rows' absolute weights, for each image a power of two that keeps its sums in int64."""
    if mix is not None:
        masses = (masses[:, None] * mix.abs()).sum(0)
    return masses.clamp(min=torch.finfo(masses.dtype).tiny * 2.0**61).log2().ceil().sub(61).exp2()


def paint(
    spans: Tensor,
    weights: Tensor | None,
    offsets: Tensor,
    mix: Tensor | None,
    table: Table,
    low: float,
    high: float,
    budget: int,
) -> Tensor:
    """Each box's nine values are rounded to integers first, so that the running sums are exact."""
    canvas = decode(table)
    x = Intervals(spans, weights, offsets, canvas.slots, low, high)
    units = units_for(x.masses(), mix)
    size = max(1, min(CHUNK, budget // (2 * BYTES)))
    out = spans.new_zeros(len(units), *image_shape(table))
    for group in _groups(len(out), canvas, budget // 2):
        plane = offsets.new_zeros(len(group), canvas.layers, *plane_shape(canvas))
        for chunk, boxes in _boxes(x, canvas, low, high, size, group if mix is None else None):
            columns, across = _cover(boxes.pixels[:2], boxes.fractions[:2])
            rows, down = _cover(boxes.pixels[2:], boxes.fractions[2:])
            shares = [(chunk.rows, chunk.weights)]
            if mix is not None:
                shares = [(chunk.rows * 0 + i, chunk.weights * mix[chunk.rows, i]) for i in group]
            for image, weight in shares:
                values = (weight / units[image] * down[:, None] * across).round().long()
                corners = pad(values, (0, 0, 1, 1, 1, 1)).diff(dim=0).diff(dim=1)
                place = (image - group.start, rows[:, None], columns)
                plane[:, boxes.layer].index_put_(place, corners, accumulate=True)
        part = slice(group.start, group.stop)
        means = band_of(plane.cumsum_(2).cumsum_(3), canvas) * units[part, None, None, None]
        out[part, ..., canvas.padding :][..., : canvas.cells + 1] = means * _rim_factors(
            canvas, means
        )
    return out


def summed_areas(images: Tensor, canvas: Canvas) -> Tensor:
    """On the plane of `plane_shape`: each image's sum above and to the left of each grid point."""
    band = images[..., canvas.padding :][..., : canvas.cells + 1].to(widest(images.device))
    plane = band.new_zeros(len(images), canvas.layers, *plane_shape(canvas))
    band_of(plane, canvas).copy_(band * _rim_factors(canvas, band))
    return pad(plane.cumsum(2).cumsum(3), (1, -1, 1, -1))


def _look_up(areas: Tensor, image: Tensor | int, boxes: Boxes) -> Tensor:
    """(k, 3): the integral over each box, after its derivatives by the start and the stop."""
    result = areas.new_zeros(3, boxes.pixels.shape[1])
    for i, j, sign in ((0, 2, 1), (0, 3, -1), (1, 2, -1), (1, 3, 1)):
        x, y, u, v = *boxes.pixels[[i, j]], *boxes.fractions[[i, j]]
        near = [areas[image, boxes.layer, y + dy, x + dx] for dy in (0, 1) for dx in (0, 1)]
        above, below = near[0].lerp(near[1], u), near[2].lerp(near[3], u)
        result[boxes.ends[i]] += (
            sign * boxes.signs[i] * (near[1] - near[0]).lerp(near[3] - near[2], v)
        )
        result[boxes.ends[j]] += sign * boxes.signs[j] * (below - above)
        result[2] += sign * above.lerp(below, v)
    return result.T


def measure(
    spans: Tensor,
    weights: Tensor | None,
    offsets: Tensor,
    images: Tensor,
    table: Table,
    low: float,
    high: float,
) -> Tensor:
    canvas = decode(table)
    x = Intervals(spans, weights, offsets, canvas.slots, low, high)
    out = x.zeros(x.rows, len(images))
    for i in range(len(images)):
        areas = summed_areas(images[i : i + 1], canvas)
        for chunk, boxes in _boxes(x, canvas, low, high, CHUNK):
            out[:, i].index_add_(0, chunk.rows, chunk.weights * _look_up(areas, 0, boxes)[:, 2])
    return out.to(spans.dtype)


def paint_slopes(
    spans: Tensor,
    weights: Tensor | None,
    offsets: Tensor,
    mix: Tensor | None,
    images: Tensor,
    table: Table,
    low: float,
    high: float,
) -> Tensor:
    canvas = decode(table)
    x = Intervals(spans, weights, offsets, canvas.slots, low, high)
    slopes = x.zeros(len(spans), 3)
    for group in _groups(len(images), canvas, BUDGET):
        areas = summed_areas(images[group.start : group.stop], canvas)
        for chunk, boxes in _boxes(x, canvas, low, high, CHUNK, group if mix is None else None):
            if mix is None:
                slopes[chunk.sources] += _look_up(areas, chunk.rows - group.start, boxes)
                continue
            for i in group:
                found = _look_up(areas, i - group.start, boxes)
                slopes[chunk.sources] += mix[chunk.rows, i, None] * found
    slopes[:, :2] *= canvas.cells / (high - low)
    return x.finish_slopes(slopes)
