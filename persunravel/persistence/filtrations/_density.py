"""The distance to a cloud's measure, on a grid."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from persunravel._engines.arrays import Floats, Indices, Offsets, Values
from persunravel._engines.nearest.search import (
    BYTES_PER_POINT,
    Grid,
    add_gradients,
    grid_of,
    write_means,
)
from persunravel._engines.packed import Packed
from persunravel._runtime.batches import Cost, map_chunks
from persunravel._runtime.checks import check_count
from persunravel._runtime.memory import check_fits, check_memory
from persunravel._runtime.stopping import call_stoppable
from persunravel.functional import sqrt
from persunravel.persistence._inputs.clouds import Clouds
from persunravel.persistence.filtrations._grid import OnGrid

#: About what a node takes for each of its neighbours.
_SECONDS_A_STEP = 2e-9


class DistanceToMeasure(OnGrid):
    """The root mean square distance from each node of a grid to its k nearest points.

    Sublevel sets follow the dense parts of a cloud, and pass over outliers. The nodes are the
    centres of the cells that divide `bounds`, and axis i of the output runs along coordinate i.
    One (points, dimension) cloud becomes (len(neighbours), resolution, …, resolution), which
    `CubicalPersistence` takes as channels. A tensor or a list of clouds gets a sample axis first.
    Gradients reach the points. The cost is about O(points) a cloud, and O(k) a node and channel.

    Args:
        bounds: The grid's (low, high), for all coordinates or in a list with one for each.
        neighbours: One k for each channel. k = 1 gives the distance to the cloud.
        resolution: The number of nodes along each axis.
        progress: Show a bar in the terminal when the work is long.

    Example:
        >>> DistanceToMeasure(bounds=(0, 4), neighbours=[1, 2], resolution=2)(np.array([[0], [1]]))
        tensor([[0.0000, 2.0000],
                [0.7071, 2.5495]])
    """

    def __init__(
        self,
        *,
        bounds: ArrayLike,
        neighbours: int | Sequence[int] = 10,
        resolution: int = 48,
        progress: bool = True,
    ) -> None:
        super().__init__(bounds, resolution, progress)
        self.neighbours = [check_count("neighbours", k) for k in np.ravel(neighbours)]
        check_count("The number of neighbours", len(self.neighbours))

    def _values(self, given: Clouds) -> Tensor:
        given.require("neighbours", max(self.neighbours))
        data = given.on_host()
        count = len(given.lengths)
        space = [self.resolution] * given.dimension
        shape = (count, len(self.neighbours), *space)
        check_memory("The grids", shape, torch.float64, data.device)
        tracked = data.requires_grad and torch.is_grad_enabled()
        if tracked:
            kept = (count, *space, sum(self.neighbours) + 2 * given.dimension)
            check_memory("The nodes and their neighbours", kept, torch.int32, data.device)
        if count == 0:
            return data.new_empty(shape, device=given.device)

        grid = grid_of(self._axes(given.dimension))
        points = data.double()
        packed = given.packed(points.contiguous())
        dtype = np.float64 if data.dtype == torch.float64 else np.float32
        work = partial(_search, grid, self.neighbours, tracked, dtype)
        label = type(self).__name__ if self.progress else None
        parts = map_chunks(work, packed, self._cost(given), label)
        distances = torch.from_numpy(np.concatenate([part for part, _ in parts]))
        if tracked:
            nearest = [rows for _, part in parts for rows in part]
            found = _Found(grid.axes, self.neighbours, packed.starts, nearest)
            distances = _WithGradient.apply(points, distances, found)
        return distances.reshape(shape).to(given.device, data.dtype)

    def _cost(self, given: Clouds) -> Cost:
        nodes = self.resolution**given.dimension
        steps = nodes * (sum(self.neighbours) + 50) + 50 * given.lengths
        memory = check_fits(
            BYTES_PER_POINT * given.lengths + 16 * len(self.neighbours) * nodes,
            lambda i: f"a search among {given.lengths[i]:,} points from {nodes:,} nodes",
            "Subsample the cloud, or lower the resolution.",
        )
        return Cost(_SECONDS_A_STEP * steps, memory)


def _search(
    grid: Grid, neighbours: list[int], keep_rows: bool, dtype: type, clouds: Packed
) -> tuple[Values, list[Indices]]:
    """The distances (clouds, channels, nodes), and each cloud's nearest rows if they are kept."""
    order = _greatest_first(neighbours)
    descending = np.take(neighbours, order)
    nodes = grid.axes.shape[1] ** len(grid.axes)
    means = np.empty((len(neighbours), nodes))
    distances: Values = np.empty((len(clouds), *means.shape), dtype)
    kept = []
    for cloud, channels in zip(clouds.split(), distances, strict=True):
        nearest = np.empty((nodes if keep_rows else 0, sum(neighbours)), np.int32)
        call_stoppable(write_means, cloud, grid, descending, means, nearest)
        channels[order] = np.sqrt(means, out=means)
        kept.append(nearest)
    return distances, kept


def _greatest_first(neighbours: list[int]) -> list[int]:
    """The channels in the order in which the kernels take them."""
    return sorted(range(len(neighbours)), key=lambda channel: -neighbours[channel])


class _Found(NamedTuple):
    """What the gradient needs to know of a search."""

    axes: Floats
    neighbours: list[int]
    starts: Offsets
    nearest: list[Indices]


class _WithGradient(torch.autograd.Function):
    """A kernel gives the gradient, and the formula gives derivatives of higher order."""

    @staticmethod
    def forward(context: Any, points: Tensor, distances: Tensor, found: _Found) -> Tensor:
        context.save_for_backward(points, distances)
        context.found = found
        return distances.clone()

    @staticmethod
    def backward(context: Any, slopes: Tensor) -> tuple[Tensor, None, None]:
        points, distances = context.saved_tensors
        axes, neighbours, starts, nearest = context.found
        nodes = np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, len(axes))
        order = _greatest_first(neighbours)
        descending = np.take(neighbours, order)
        slopes = slopes[:, order].double()
        if torch.is_grad_enabled():
            rows = torch.from_numpy(np.stack(nearest) + starts[:-1, None, None])
            squares = (points[rows] - torch.from_numpy(nodes)[:, None]).square().sum(-1)
            means = torch.stack([run.mean(-1) for run in squares.split(descending.tolist(), -1)], 1)
            [gradients] = torch.autograd.grad(sqrt(means), points, slopes, create_graph=True)
            return gradients, None, None

        distances = distances[:, order]
        of_means = torch.where(distances > 0, slopes / (2 * distances), 0)
        gradients = torch.zeros(points.shape, dtype=torch.float64)
        clouds = Packed(points.detach().contiguous().numpy(), starts).split()
        targets = Packed(gradients.numpy(), starts).split()
        for i, channels in enumerate(of_means.contiguous().numpy()):
            add_gradients(clouds[i], nodes, nearest[i], descending, channels, targets[i])
        return gradients, None, None
