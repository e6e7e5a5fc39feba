"""Seeded subsamples of point clouds, which remember where their points came from."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from persunravel.diagrams.checks import check_count, check_memory
from persunravel.persistence._batch import Batch, real


class Subsamples(NamedTuple):
    """Subsamples of clouds. A persistence layer takes each as a sample, cloud after cloud.

    Attributes:
        points: (..., count, size, dimension) coordinates.
        indices: (..., count, size) rows of the parent cloud. Generators are reported as these.
    """

    points: Tensor
    indices: Tensor


def subsample(clouds: Any, *, count: int, size: int, seed: int | None = None) -> Subsamples:
    """Draw `count` subsamples of `size` distinct points from each cloud, keeping gradients.

    The mean of their diagrams, `layer(subsamples).merge(count)`, withstands outliers, which the
    diagram of the whole cloud does not. The cost is O(count · size) a cloud.

    Args:
        clouds: One (points, dimension) cloud, a tensor of clouds or a list of clouds.
        count: The number of subsamples a cloud.
        size: The number of points a subsample.
        seed: Fixes the draw. By default it follows torch's global generator.

    Example:
        >>> subsample(torch.rand(8, 100, 3), count=25, size=30, seed=0).points.shape
        torch.Size([8, 25, 30, 3])
    """
    if getattr(clouds, "ndim", None) == 2:
        points, indices = subsample(real(clouds)[None], count=count, size=size, seed=seed)
        return Subsamples(points[0], indices[0])
    batch, _ = clouds_of(clouds)
    lengths = batch.shapes[:, 0]
    shape = (len(lengths), check_count("count", count), check_count("size", size))
    if (lengths < size).any():
        raise ValueError(
            f"Sample {lengths.argmin()} has {lengths.min()} points, fewer than size={size}. "
            "Lower size, or leave that cloud out."
        )
    check_memory("The subsamples", shape, torch.int64, torch.device("cpu"))
    random = np.random.default_rng(int(torch.randint(2**62, ())) if seed is None else seed)
    drawn = [random.choice(length, size, replace=False) for length in lengths.repeat(count)]
    indices = torch.from_numpy(np.array(drawn, np.int64).reshape(shape)).to(batch.values.device)
    owners = torch.arange(len(lengths), device=indices.device)
    return Subsamples(points_at(batch, owners, indices), indices)


def clouds_of(clouds: Any) -> tuple[Batch, Tensor | None]:
    """A batch of clouds of one dimension and, for subsamples, their rows in the parent clouds."""
    labels = None
    if isinstance(clouds, Subsamples):
        clouds, labels = clouds.points.flatten(0, -3), clouds.indices.flatten(0, -2)
    batch = Batch.of(clouds, ("points", "dimension"))
    lengths, dimensions = batch.shapes.T
    dimension = dimensions.max(initial=1)
    if (odd := (lengths > 0) & (dimensions != dimension)).any():
        raise ValueError(
            f"Sample {odd.argmax()} has points of dimension {dimensions[odd.argmax()]}, where "
            f"{dimension} was expected. Each cloud must have shape (points, {dimension})."
        )
    return batch, labels


def points_at(clouds: Batch, owners: Tensor, rows: Tensor) -> Tensor:
    """The points (n, ..., dimension) in `rows` (n, ...) of the clouds `owners` (n,)."""
    dimension = int(clouds.shapes[:, 1].max(initial=1))
    starts = torch.from_numpy(clouds.starts // dimension).to(rows.device)[owners]
    index = starts.reshape(-1, *[1] * (rows.ndim - 1)) + rows
    points = clouds.values.reshape(-1, dimension).index_select(0, index.flatten())
    return points.reshape(*index.shape, dimension)
