"""A cloud's Gaussian kernel density, on a grid.

A Gaussian is a product of one factor for each axis. So a point needs only a few exponentials for
each axis, and the sum over the points is a matrix product.
"""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from persunravel._runtime.arrays import as_float
from persunravel._runtime.checks import check_count, check_scale
from persunravel._runtime.devices import to_device, without_autocast
from persunravel._runtime.memory import check_memory
from persunravel._runtime.progress import progress_bar, ticker
from persunravel._runtime.ragged import Sizes
from persunravel.persistence._inputs.clouds import Clouds
from persunravel.persistence.filtrations._grid import OnGrid

#: The factors that are computed at a time: on a CPU, as many as stay in the cache.
_FACTORS_ON_CPU = 2**20
_FACTORS_ELSEWHERE = 2**25


class KernelDensity(OnGrid):
    """The mean, over a cloud's points, of a normal density round each, at the nodes of a grid.

    Superlevel sets follow the dense parts of a cloud, and sublevel sets its hollows. The nodes are
    the centres of the cells that divide `bounds`, and axis i of the output runs along coordinate i.
    One (points, dimension) cloud becomes (len(bandwidths), resolution, …, resolution), which
    `CubicalPersistence` takes as channels. A tensor or a list of clouds gets a sample axis first.
    An empty cloud gives 0. Nothing is binned, and gradients reach the points. The cost is a matrix
    product of points × nodes for each channel, on the clouds' device.

    Args:
        bounds: The grid's (low, high), for all coordinates or in a list with one for each.
        bandwidths: One standard deviation for each channel, in the unit of the coordinates. One
            below half a cell's side may miss points that lie between the nodes.
        resolution: The number of nodes along each axis.
        progress: Show a bar in the terminal when the work is long.

    Example:
        >>> KernelDensity(bounds=(0, 4), bandwidths=[1, 2], resolution=2)(np.array([[1]]))
        tensor([[0.3989, 0.0540],
                [0.1995, 0.1210]])
    """

    def __init__(
        self,
        *,
        bounds: ArrayLike,
        bandwidths: float | Sequence[float],
        resolution: int = 48,
        progress: bool = True,
    ) -> None:
        super().__init__(bounds, resolution, progress)
        self.bandwidths = [check_scale(width, "bandwidths") for width in np.ravel(bandwidths)]
        check_count("The number of bandwidths", len(self.bandwidths))

    def _values(self, given: Clouds) -> Tensor:
        given.on_host()  # Refuses NaN and ∞.
        data = as_float(given.batch.values).reshape(-1, given.dimension)
        dtype = torch.promote_types(data.dtype, torch.float32)
        count = len(given.lengths)
        shape = (count, len(self.bandwidths), *[self.resolution] * given.dimension)
        check_memory("The grids", shape, dtype, data.device)
        if count == 0:
            return data.new_empty(shape)

        # Seen from the first node, the others keep their precision wherever the grid lies.
        axes = torch.from_numpy(self._axes(given.dimension))
        origin = axes[:, :1].to(dtype)
        nodes = to_device((axes - origin) / min(self.bandwidths), data.device, dtype)
        origin = to_device(origin, data.device)

        factors = given.dimension * self.resolution + self.resolution ** (given.dimension - 1)
        most = max(1, (_FACTORS_ON_CPU if data.is_cpu else _FACTORS_ELSEWHERE) // factors)
        tracked = data.requires_grad and torch.is_grad_enabled()
        if tracked:
            kept = (len(data), 3 * len(self.bandwidths), factors)
            check_memory("The factors that the gradient needs", kept, dtype, data.device)
        densities = data.new_empty(0 if tracked else shape)
        parts = []
        done = 0
        tick = ticker(count)
        label = type(self).__name__ if self.progress else None
        with progress_bar(label), without_autocast(data.device.type):
            for clouds in _equal_runs(data, given.lengths, most, math.prod(shape[1:]) // factors):
                scaled = (clouds.to(dtype).mT - origin) / min(self.bandwidths)
                part = self._densities(scaled, nodes, most).reshape(-1, *shape[1:])
                if tracked:  # Autograd would copy the whole output for each part written into it.
                    parts.append(part.to(data.dtype))
                else:
                    densities[done : done + len(part)] = part
                done += len(part)
                tick(len(part))
        return torch.cat(parts) if tracked else densities

    def _densities(self, clouds: Tensor, nodes: Tensor, most: int) -> Tensor:
        """The (clouds, channels, nodes) densities, from at most `most` points of each at a time.

        `clouds` (clouds, dimension, points) and `nodes` (dimension, resolution) are in units of the
        least bandwidth.
        """
        _, dimension, points = clouds.shape
        unit = min(self.bandwidths)
        sums = clouds.new_zeros(())
        for block in clouds.contiguous().split(most, -1):
            offsets = block[:, :, None] - nodes[..., None]
            channels = [_sum_of_gaussians(offsets, width / unit) for width in self.bandwidths]
            sums = sums + torch.stack(channels, 1)
        peaks = (math.sqrt(2 * math.pi) * np.array(self.bandwidths)) ** -dimension
        return sums * to_device(peaks[:, None] / max(points, 1), sums.device, sums.dtype)


def _equal_runs(points: Tensor, lengths: Sizes, most: int, extra: int) -> Iterator[Tensor]:
    """The packed points as (clouds, points, dimension) runs of consecutive clouds of one size.

    A run holds one cloud or at most `most` points, where each cloud counts for `extra` more.
    """
    shapes = []
    for length, equal in itertools.groupby(lengths.tolist()):
        count = len(list(equal))
        step = max(1, most // max(length + extra, 1))
        shapes += [(min(step, count - first), length) for first in range(0, count, step)]
    runs = points.split([clouds * length for clouds, length in shapes])
    for run, shape in zip(runs, shapes, strict=True):
        yield run.reshape(*shape, points.shape[1])


def _sum_of_gaussians(offsets: Tensor, width: float) -> Tensor:
    """Σ exp(−distance² / 2 width²) over the points, as (clouds, nodes).

    `offsets` runs from each node to each point along each axis, (clouds, dimension, resolution, points).
    """
    clouds, dimension, _, points = offsets.shape
    # Subnormal products are several times slower, so the factors that could give them become 0.
    # In the plane, in float32, that is 9 widths from a point, at 1e-19 of its peak.
    limits = torch.finfo(offsets.dtype)
    least = min(math.log2(limits.tiny) / dimension, math.log2(limits.eps) - 8)
    rate = -math.log2(math.e) / (2 * width**2)
    powers = torch.addcmul(offsets.new_zeros(()), offsets, offsets, value=rate)
    factors = torch.threshold_(powers, least, -math.inf).exp2_()
    *others, last = factors.unbind(1)
    product: Tensor = others[0] if others else last.new_ones(clouds, 1, points)
    for factor in others[1:]:
        product = (product[:, :, None] * factor[:, None]).flatten(1, 2)
    return (product @ last.mT).flatten(1)
