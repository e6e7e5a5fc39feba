"""Which route a sample takes, and the time and memory that it needs there."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from scipy.special import binom

from persunravel._engines.packed import Packed
from persunravel._engines.pairs import Array
from persunravel._engines.rips.bars import MOST_AXES_BY_ROWS, MOST_POINTS_BY_MATRIX
from persunravel._engines.rips.metrics import Metric
from persunravel._runtime.batches import Cost
from persunravel._runtime.memory import check_fits

REPAIR = "Lower threshold or max_degree, or subsample the cloud."

#: Room for loops that only unusual samples exceed. Pages that are never written cost nothing.
USUAL_LOOPS_PER_POINT = 32
BYTES_PER_BAR = 100

#: A k-d tree pays from this many points on, and in high dimensions once a matrix grows too large.
_FEWEST_FOR_TREE = 2000
_MOST_AXES_FOR_TREE = 8
_MOST_FOR_MATRIX = 20_000

#: Up to degree 1, so many points need too little memory to be worth an estimate.
_FEW_POINTS = 1000

#: A large sample's edges are counted at this many of its points.
_PROBES = 128

#: Beside the lengths: an edge's ends, its keys while it is sorted, and its share of the pool.
_BYTES_PER_EDGE = 16
_BYTES_PER_LISTED_EDGE = 80

#: The most that we measured, for degree 2 of 300 to 500 points on a sphere.
_GUDHI_BYTES_PER_SIMPLEX = 64
_GUDHI_SECONDS_PER_SIMPLEX = 3e-7

#: int32 numbers the edges of a sample.
_MOST_EDGES = 2**31 - 1


class _Sizes(NamedTuple):
    """What is known of each sample before its edges are listed.

    Attributes:
        points: The number of points.
        simplices: (orders, samples) bounds on the edges, triangles and so on that are listed.
        matrix_bytes: The bytes for each entry of the full matrix.
        listed: Whether the edges come as a list.
    """

    points: Array
    simplices: Array
    matrix_bytes: Array
    listed: Array


def usual_pool(points: int, edges: int) -> int:
    """The integers that the chains of one sample seldom exceed."""
    return min(4 * edges + 256 * points + 64, 2**30)


def suits_bit_sets(points: int, edges: float) -> bool:
    """Whether a graph is so dense that tables of n² entries are no larger than its edges warrant."""
    return 64 * edges >= points**2


def may_be_sparse(points: Array, threshold: float) -> NDArray[np.bool_]:
    """Which clouds `is_sparse` may hold for, judged by their numbers of points."""
    return (points >= _FEWEST_FOR_TREE) & (threshold < np.inf)


def is_sparse(cloud: Array, threshold: float, metric: Metric) -> bool:
    """Whether a k-d tree should list a cloud's edges."""
    points, dimension = cloud.shape
    if not may_be_sparse(np.array(points), threshold):
        return False
    if dimension > _MOST_AXES_FOR_TREE and points <= _MOST_FOR_MATRIX:
        return False
    return not suits_bit_sets(points, _cloud_valences(cloud, threshold, metric).mean() * points / 2)


def of_clouds(clouds: Packed, degrees: int, threshold: float, metric: Metric) -> Cost:
    """The cost of clouds. One that cannot fit is refused."""
    points = clouds.lengths
    dimension = clouds.rows.shape[1]
    if _are_few(points, degrees):
        return Cost(_dense_seconds(points * points, dimension, degrees))
    simplices = _complete(points, degrees)
    listed = np.zeros(len(points), bool)
    for i in np.flatnonzero((simplices.sum(0) > 1e6) & (threshold < np.inf or degrees > 2)):
        cloud = clouds[i : i + 1].rows
        longest = threshold
        if degrees > 2:
            longest = min(threshold, _enclosing_bound(_probed_lengths(cloud, metric)))
        simplices[:, i] = _thinned(points[i], _cloud_valences(cloud, longest, metric), degrees)
        listed[i] = is_sparse(cloud, threshold, metric)
    matrix_bytes = np.full(len(points), clouds.rows.itemsize)
    if metric.norm != 2 or degrees > 2:
        matrix_bytes += 8
    elif degrees == 1:
        matrix_bytes *= (dimension > MOST_AXES_BY_ROWS) & (points <= MOST_POINTS_BY_MATRIX)
    sizes = _Sizes(points, simplices, matrix_bytes * ~listed, listed)
    return _cost(sizes, degrees, clouds.rows.itemsize, dimension)


def of_matrices(matrices: Packed, degrees: int, threshold: float) -> Cost:
    """The cost of dense matrices. One that cannot fit is refused."""
    points = np.sqrt(matrices.lengths).astype(np.int64)
    if _are_few(points, degrees):
        return Cost(_dense_seconds(points * points, 0, degrees))
    simplices = _complete(points, degrees)
    for i in np.flatnonzero((simplices.sum(0) > 1e6) & (degrees > 1)):
        probes = _probes(matrices[i : i + 1].rows.reshape(points[i], -1))
        longest = min(threshold, _enclosing_bound(probes)) if degrees > 2 else threshold
        valences = ((probes <= np.float64(longest)) & (probes < np.inf)).sum(1) - 1
        simplices[:, i] = _thinned(points[i], valences, degrees)
    sizes = _Sizes(points, simplices, np.zeros(len(points)), np.zeros(len(points), bool))
    return _cost(sizes, degrees, matrices.rows.itemsize, 0)


def of_graphs(valences: list[Array], degrees: int) -> Cost:
    """The cost of graphs, given how many edges each vertex has. One that cannot fit is refused."""
    points = np.array([len(counts) for counts in valences])
    simplices = np.stack([_thinned(len(counts), counts, degrees) for counts in valences], 1)
    sizes = _Sizes(points, simplices, np.zeros(len(points)), np.ones(len(points), bool))
    return _cost(sizes, degrees, 8, 0)


def _cost(sizes: _Sizes, degrees: int, itemsize: int, dimension: int) -> Cost:
    points, simplices, matrix_bytes, listed = sizes
    entries = np.square(points, dtype=np.float64)
    edges = simplices[0] * (listed | (degrees > 1))
    memory = entries * matrix_bytes + points * (BYTES_PER_BAR + 2 * itemsize * dimension)
    memory += edges * (itemsize + np.where(listed, _BYTES_PER_LISTED_EDGE, _BYTES_PER_EDGE))
    seconds = np.where(listed, 1e-4 + 1e-6 * edges, _dense_seconds(entries, dimension, degrees))
    if degrees > 1:  # The chain of each edge, and two bit sets.
        memory += 2.25 * np.minimum(entries, np.where(listed, 64 * edges, np.inf))
    if degrees > 2:
        memory += simplices.sum(0) * _GUDHI_BYTES_PER_SIMPLEX
        seconds += 1e-3 + simplices.sum(0) * _GUDHI_SECONDS_PER_SIMPLEX

    def describe(i: int) -> str:
        return (
            f"the Rips complex of {points[i]:,} points, with up to {simplices[:, i].sum():.1e} "
            f"simplices of dimension {len(simplices)} or less,"
        )

    most = check_fits(memory, describe, REPAIR)
    if edges.max(initial=0) > _MOST_EDGES:
        worst = int(edges.argmax())
        raise MemoryError(
            f"Sample {worst}: {describe(worst)} has more than {_MOST_EDGES:,} edges. {REPAIR}"
        )
    return Cost(seconds, most)


def _are_few(points: Array, degrees: int) -> bool:
    """Whether the estimate can be spared, which would take longer than a small sample's bars."""
    return degrees <= 2 and int(points.max(initial=0)) <= _FEW_POINTS


def _dense_seconds(entries: Array, dimension: int, degrees: int) -> Array:
    """The time of degrees 0 and 1, from all entries of a matrix."""
    return 2e-6 + entries * (1e-9 + 2e-11 * dimension + 5e-8 * (degrees > 1))


def _orders(degrees: int) -> Array:
    return np.arange(1, max(degrees, 2))[:, None]


def _complete(points: Array, degrees: int) -> Array:
    return np.asarray(binom(points, _orders(degrees) + 1))


def _thinned(points: int, valences: Array, degrees: int) -> Array:
    """Each simplex lies among the neighbours of each of its vertices."""
    orders = _orders(degrees)
    share = points / max(len(valences), 1)
    return np.asarray(share * binom(valences.clip(min=0), orders).sum(1) / (orders[:, 0] + 1))


def _probes(rows: Array) -> Array:
    return rows[:: -(-len(rows) // _PROBES)]


def _probed_lengths(cloud: Array, metric: Metric) -> Iterator[Array]:
    """The lengths of the edges of some evenly spaced points, one point after another."""
    cloud = cloud.astype(np.float64)
    for probe in _probes(cloud):
        yield metric.length(cdist(probe[None], cloud, "minkowski", p=metric.norm))


def _cloud_valences(cloud: Array, threshold: float, metric: Metric) -> Array:
    """How many edges some evenly spaced points have."""
    rows = _probed_lengths(cloud, metric)
    return np.array([np.count_nonzero(row <= threshold) - 1 for row in rows])


def _enclosing_bound(rows: Iterable[Array]) -> float:
    """A length at which some point is joined to all others. gudhi gets no longer edge."""
    return min(float(row.max()) for row in rows)
