"""The alpha bars of many clouds, in one call that holds no GIL."""

import math

import numpy as np
from numpy.typing import NDArray

from persunravel._engines.alpha.delaunay import triangulate
from persunravel._engines.alpha.filtration import Filtration, filter_mesh
from persunravel._engines.alpha.pairing import pair_simplices
from persunravel._engines.alpha.placing import Placed, place
from persunravel._engines.alpha.predicates import Scratch
from persunravel._engines.arrays import Floats, Indices, Offsets
from persunravel._runtime.jit import compiled, inlined, signed, stop_requested, unsigned
from persunravel._runtime.stopping import StopFlag


@compiled
def write_bars(
    clouds: Floats,
    weights: Floats,
    starts: Offsets,
    squared: bool,
    single: bool,
    cells_per_point: float,
    sizes: NDArray[np.int64],
    bars: Floats,
    simplices: NDArray[np.int64],
    scratch: Scratch,
    stop: StopFlag,
) -> tuple[int, float]:
    """Write the bars of one cloud after another, until one has more cells than there is room for.

    Args:
        clouds: (points, 1 to 3) the coordinates of all clouds.
        weights: (points,) their weights.
        starts: Where each cloud starts, and where the last ends.
        squared: Write the values as they are, and not their roots.
        single: Leave out the bars that have no length in float32, to spare the caller a copy.
        cells_per_point: The room in each triangulation.
        sizes: (clouds, degrees) zeros, which get the numbers of bars.
        bars: (room, 2) gets the bars.
        simplices: (room, 2, width) gets their simplices. The width may be 0.
        scratch: For the predicates.
        stop: See `call_stoppable`.

    Returns:
        How many clouds are done and, if that is not all, an estimate of the room that the next needs.
    """
    dimension = max(clouds.shape[1], 2)
    size = np.int64(0)
    for item in range(len(sizes)):
        start = starts[item]
        count = starts[item + 1] - start
        if count == 0:
            continue
        placed = place(clouds[start : start + count], weights[start : start + count], dimension)
        capacity = int(cells_per_point * count) + 32
        mesh, inserted = triangulate(placed.points, dimension, capacity, scratch, stop)
        if inserted < count or stop_requested(stop):
            return item, cells_per_point * count / max(inserted, 1)
        filtration = filter_mesh(placed.points, mesh, dimension)
        pairs = pair_simplices(filtration, count, dimension, placed.heaviest, sizes[item], stop)
        if size + len(pairs) > len(bars):
            return item, cells_per_point
        first = 0
        for degree in range(sizes.shape[1]):
            of_degree = pairs[first : first + sizes[item, degree]]
            first += len(of_degree)
            sizes[item, degree] = _write(
                placed, filtration, of_degree, squared, single, bars[size:], simplices[size:]
            )
            size += sizes[item, degree]
    return len(sizes), cells_per_point


@inlined
def _write(
    placed: Placed,
    filtration: Filtration,
    pairs: Indices,
    squared: bool,
    single: bool,
    bars: Floats,
    simplices: NDArray[np.int64],
) -> int:
    """Undo the scaling and the reordering of the points, and count the bars that are kept."""
    unit = 1 / placed.scale
    bar = 0
    for pair in range(len(pairs)):
        for end in range(2):
            simplex = pairs[pair, end]
            if simplex < 0:
                bars[bar, end] = np.inf
                for corner in range(simplices.shape[2]):
                    simplices[bar, end, corner] = -1
                continue
            value = filtration.values[unsigned(simplex)]
            bars[bar, end] = unit * (value * unit if squared else math.sqrt(value))
            source = unsigned(filtration.sources[unsigned(simplex)])
            for corner in range(simplices.shape[2]):
                vertex = filtration.vertices[source, corner] if corner < 4 else -1
                row = placed.rows[unsigned(max(vertex, 0))]
                simplices[bar, end, corner] = row | vertex >> 31  # −1 stays −1.
        bar += signed(not single or np.float32(bars[bar, 0]) < np.float32(bars[bar, 1]))
    return bar
