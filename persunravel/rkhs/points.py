"""Points of an inner product space: the rows of a matrix, or diagrams under the Hilbert kernel."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from persunravel import functional
from persunravel._runtime.devices import widest, without_autocast
from persunravel._runtime.memory import check_memory
from persunravel.diagrams import Diagrams
from persunravel.functional import DEFAULT_RANGE

#: (n, d) vectors, or `Diagrams` in the range that `Rescale` stamped on them, or else in the default.
Points = Tensor | Diagrams


def _range(x: Diagrams) -> dict[str, Any]:
    return {"range_intervals": x.range_intervals or DEFAULT_RANGE}


def inner(x: Points, y: Points | None = None, *, paired: bool = False) -> Tensor:
    """The matrix ⟨x_i, y_j⟩, or if `paired` its diagonal. By default y is x."""
    if isinstance(x, Diagrams) and not isinstance(y, Tensor):
        product = functional.hilbert_kernel if paired else functional.hilbert_gram
        return product(x, y, **_range(x))
    y = x if y is None else y
    if not (isinstance(x, Tensor) and isinstance(y, Tensor) and x.ndim == y.ndim == 2):
        raise TypeError(
            "Both sides must be Diagrams, or both (samples, features) tensors, but they are "
            f"{type(x).__name__} and {type(y).__name__} of shapes {x.shape} and {y.shape}."
        )
    if paired:
        return (x * y).sum(1)
    dtype = torch.promote_types(x.dtype, y.dtype)
    check_memory("The Gram matrix", (len(x), len(y)), dtype, x.device)
    with without_autocast(x.device.type):  # Kernels subtract these from one another.
        return x.to(dtype) @ y.to(dtype).T


def combine(x: Points, coefficients: Tensor) -> Points:
    """The points Σ_i coefficients[i, o] x_i: vectors again, or weighted diagrams."""
    if isinstance(x, Diagrams):
        return functional.linear_combinations(x, coefficients.to(x.device))
    return coefficients.to(x).T @ x


class Moments(NamedTuple):
    """The mean of some points as a batch of one, its squared norm, and their variance about it."""

    mean: Points
    squared_mean: float
    variance: float


def moments(x: Points) -> Moments:
    """The mean of diagrams is a weighted diagram, in the widest float type of their device."""
    shares = torch.full((len(x), 1), 1 / len(x), dtype=widest(x.device))
    mean = combine(x, shares)
    squared_mean = float(inner(mean, paired=True))
    if isinstance(x, Tensor) and isinstance(mean, Tensor):
        return Moments(mean, squared_mean, float(column_variances(x, mean[0]).sum()))
    mean_square = float(inner(x.to(mean.dtype), paired=True).mean())
    return Moments(mean, squared_mean, mean_square - squared_mean)


def column_variances(vectors: Tensor, means: Tensor) -> Tensor:
    """As `vectors.var(0, correction=0)`, in blocks that stay in cache, which is far quicker."""
    variances = torch.zeros_like(means)
    for block in vectors.split(max(1, 2**17 // len(means))):
        variances += (block - means).square_().sum(0)
    return variances / len(vectors)


def join(parts: list[Any]) -> Points:
    """Concatenate batches of points."""
    return Diagrams.cat(parts) if isinstance(parts[0], Diagrams) else torch.cat(parts)


def live_pixels(*, pixel_columns: int, degrees: int) -> Tensor:
    """The (rows, columns) mask of the pixels of a bitmap, with padding 1, that a bar can reach."""
    return functional.triangle_degrees(pixel_columns=pixel_columns, degrees=degrees) >= 0


def bitmap_vectors(x: Diagrams, *, pixel_columns: int, sqrt: bool = False) -> Tensor:
    """Vectors whose dot products are the Hilbert kernel, smoothed to `pixel_columns` pixels.

    They hold the live pixels of each channel's bitmap, or their square roots, times a pixel's side:
    (samples, channels · (D + 1) P (P + 1) / 2). A diagram with k bars costs O(k + pixels).

    Example:
        >>> x = Diagrams.from_arrays([[[(0, math.pi / 4)]]]).to(torch.float32)
        >>> bitmap_vectors(x, pixel_columns=2).square().sum(), functional.hilbert_kernel(x)
        (tensor(0.6169), tensor([0.6169]))
    """
    bitmaps = functional.hilbert_bitmap(x, pixel_columns=pixel_columns, **_range(x))
    live = live_pixels(pixel_columns=pixel_columns, degrees=x.degrees).flatten().nonzero()[:, 0]
    pixels = bitmaps.flatten(-2).gather(-1, live.to(x.device).expand(*bitmaps.shape[:-2], -1))
    side = math.sqrt(functional.pixel_area(pixel_columns=pixel_columns, **_range(x)))
    return (functional.sqrt(pixels) if sqrt else pixels).mul_(side).flatten(1)
