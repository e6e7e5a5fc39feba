"""The search over a whole grid, and the gradient of its result.

If the centre of a box has k points within r, each node of the box has its k nearest within r plus
the box's diagonal of that centre. So each box hands only those candidates down to its parts.
"""

import math
from typing import NamedTuple

import numpy as np

from persunravel._engines.arrays import Floats, Indices, Offsets, scratch
from persunravel._engines.nearest.selection import (
    LANES,
    TOP,
    Candidates,
    cutoffs_for,
    list_between,
    measure,
    settle_ties,
    sum_and_narrow,
)
from persunravel._runtime import simd
from persunravel._runtime.jit import compiled, inlined, signed, stop_requested, subroutine, unsigned
from persunravel._runtime.stopping import StopFlag

#: About the scratch memory of a search.
BYTES_PER_POINT = 200


class Grid(NamedTuple):
    """The nodes, and how boxes of them divide. The parts of a box of tier 0 are single nodes.

    Attributes:
        axes: (dimension, resolution) the coordinates of the nodes, ascending.
        offsets: (tiers, lanes, dimension) from a box's first node to that of each of its parts.
        sides: (tiers, dimension) the nodes along each side of a part. The grid may end sooner.
    """

    axes: Floats
    offsets: Offsets
    sides: Offsets


def grid_of(axes: Floats) -> Grid:
    """From one tier to the next, a box doubles four times, along one axis after another."""
    dimension, resolution = axes.shape
    side = np.ones(dimension, np.int64)
    doublings = 0
    offsets = []
    sides: list[Offsets] = []
    while not sides or side.min() < resolution:
        sides.append(side.copy())
        parts = np.zeros((1, dimension), np.int64)
        while len(parts) < LANES:
            step = side * (np.arange(dimension) == doublings % dimension)
            parts = np.concatenate([parts, parts + step])
            side += step
            doublings += 1
        offsets.append(parts)
    return Grid(axes, np.array(offsets), np.array(sides))


class _Parts(NamedTuple):
    """The parts of one box, each with a lane.

    Attributes:
        places: The place of its first node in the flattened grid, or −1 beyond the grid.
        centres: A vector for each axis.
        squared_radii: From its centre to its farthest node.
    """

    places: Offsets
    centres: Floats
    squared_radii: Floats


@compiled
def write_means(
    cloud: Floats, grid: Grid, neighbours: Offsets, means: Floats, nearest: Indices, stop: StopFlag
) -> None:
    """Write the mean squared distance from each node to its k nearest points.

    Args:
        cloud: (points, dimension), with at least as many points as any k.
        grid: The nodes.
        neighbours: The values of k, descending.
        means: (len(neighbours), nodes) gets the means.
        nearest: (nodes, sum of all k) gets the nearest rows, for one k after another. With no nodes
            in it, that work is spared.
        stop: See `call_stoppable`.
    """
    points, dimension = cloud.shape
    parts = _Parts(np.empty(LANES, np.int64), np.empty(dimension * LANES), np.empty(LANES))
    candidates = Candidates(
        scratch(points * LANES, np.float64),
        scratch(points, np.int32),
        scratch(points * LANES, np.int16),
    )
    chosen = np.empty(neighbours[0] + 1, np.int32)

    # A stack of boxes. The rows of their candidates stand one run after another, in `pool`.
    most_boxes = LANES * len(grid.sides)
    tiers = np.empty(most_boxes, np.int64)
    corners = np.zeros((most_boxes, dimension), np.int64)
    starts = np.zeros(most_boxes + 1, np.int64)
    pool = scratch(most_boxes * points, np.int32)
    tiers[0] = len(grid.sides) - 1
    starts[1] = points
    for row in range(points):
        pool[row] = row
    boxes = 1

    corner = np.empty(dimension, np.int64)
    inherited = scratch(points, np.int32)
    while boxes > 0 and not stop_requested(stop):
        boxes -= 1
        tier = tiers[boxes]
        for axis in range(dimension):
            corner[axis] = corners[boxes, axis]
        count = starts[boxes + 1] - starts[boxes]
        for i in range(count):
            inherited[i] = pool[unsigned(starts[boxes] + i)]
        _divide(grid, tier, corner, parts)
        scale = measure(cloud, inherited[:count], parts.centres, candidates)
        if tier == 0:
            _finish(candidates, inherited[:count], parts.places, neighbours, chosen, means, nearest)
            continue

        cutoffs, _ = cutoffs_for(candidates, count, neighbours[0])
        for lane in range(LANES):
            if parts.places[lane] < 0:
                continue
            # The k-th lies at most one level past the cutoff. One more covers all rounding.
            kth = math.sqrt((simd.pick(cutoffs, lane) + 3) / scale)
            reach = (kth + 2 * math.sqrt(parts.squared_radii[lane])) ** 2
            high = signed(min(reach * scale, TOP))
            out = pool[starts[boxes] :]
            kept = list_between(candidates, count, lane, signed(0), high, inherited, out)
            tiers[boxes] = tier - 1
            for axis in range(dimension):
                corners[boxes, axis] = corner[axis] + grid.offsets[tier, lane, axis]
            starts[boxes + 1] = starts[boxes] + kept
            boxes += 1


@inlined
def _divide(grid: Grid, tier: int, corner: Offsets, parts: _Parts) -> None:
    """Describe the parts of the box whose first node is `corner`."""
    dimension, resolution = grid.axes.shape
    for lane in range(LANES):
        place = 0
        inside = True
        squared_radius = 0.0
        for axis in range(dimension):
            first = corner[axis] + grid.offsets[unsigned(tier), lane, axis]
            last = first + grid.sides[unsigned(tier), axis] - 1
            inside &= first < resolution
            place = place * resolution + first
            low = grid.axes[axis, unsigned(min(first, resolution - 1))]
            high = grid.axes[axis, unsigned(min(last, resolution - 1))]
            centre = (low + high) / 2
            parts.centres[axis * LANES + lane] = centre
            squared_radius += max(high - centre, centre - low) ** 2
        parts.places[lane] = place if inside else -1
        parts.squared_radii[lane] = squared_radius


@subroutine
def _finish(
    candidates: Candidates,
    rows: Indices,
    places: Offsets,
    neighbours: Offsets,
    chosen: Indices,
    means: Floats,
    nearest: Indices,
) -> None:
    """Write the results of single nodes. Each k leaves fewer candidates for the next."""
    count = len(rows)
    column = 0
    for channel in range(len(neighbours)):
        k = neighbours[channel]
        cutoffs, within = cutoffs_for(candidates, count, k)
        totals, count = sum_and_narrow(candidates, count, cutoffs)
        for lane in range(LANES):
            if places[lane] < 0:
                continue
            node = unsigned(places[lane])
            total = simd.pick(totals, lane)
            cutoff = signed(simd.pick(cutoffs, lane))
            sure = signed(simd.pick(within, lane))
            if len(nearest) and sure:
                list_between(candidates, count, lane, signed(0), cutoff, candidates.numbers, chosen)
            if sure < k:
                total += settle_ties(candidates, count, lane, cutoff + 1, chosen[sure:k])
            means[channel, node] = total / k
            if len(nearest):
                for rank in range(k):
                    nearest[node, unsigned(column + rank)] = rows[unsigned(chosen[rank])]
        column += k


@compiled
def add_gradients(
    cloud: Floats,
    nodes: Floats,
    nearest: Indices,
    neighbours: Offsets,
    slopes: Floats,
    gradients: Floats,
) -> None:
    """Add the gradient of Σ `slopes` · means to `gradients`, which is shaped as the cloud."""
    for node in range(len(nodes)):
        first = 0
        for channel in range(len(neighbours)):
            k = neighbours[channel]
            factor = 2 * slopes[channel, node] / k
            for axis in range(nodes.shape[1]):
                coordinate = nodes[node, axis]
                for column in range(first, first + k):
                    row = unsigned(nearest[node, unsigned(column)])
                    gradients[row, axis] += factor * (cloud[row, axis] - coordinate)
            first += k
