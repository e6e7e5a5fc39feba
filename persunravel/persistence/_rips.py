"""Vietoris-Rips persistence of point clouds and distance matrices."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, groupby
from typing import Any, NamedTuple

import numpy as np
import torch
from gudhi.sklearn import rips_persistence
from scipy.sparse import coo_matrix
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist, squareform
from scipy.special import binom
from torch import Tensor

from persunravel.diagrams import Diagrams
from persunravel.persistence._batch import Batch
from persunravel.persistence._clouds import Clouds
from persunravel.persistence._found import FIELD, Array, Found
from persunravel.persistence._graph_pairs import ordinary_pairs
from persunravel.persistence._keys import keys_of, places_in, sorted_codes, values_at
from persunravel.persistence._layer import Persistence
from persunravel.persistence._workers import Cost, check_fits

_SECONDS_A_SIMPLEX, _BYTES_AN_EDGE, _BYTES_A_SIMPLEX = 3e-7, 100, 24


class RipsPersistence(Persistence):
    """Persistence of the Vietoris-Rips complex: a simplex enters at the length of its longest edge.

    Each endpoint is the length of one edge, and passes its gradient to that edge's two points, or
    to its entry below the diagonal of the distance matrix. For n points the time and the memory
    grow like n^(max_degree + 1) or faster, unless a threshold keeps the complex sparse.

    The input is a (samples, points, dimension) tensor, a list of (points, dimension) clouds, or
    `Subsamples`. With `precomputed=True` it is a tensor or a list of (points, points) matrices.

    Args:
        max_degree: The highest degree of homology.
        threshold: The longest edge. Bars that are alive there never die.
        precomputed: Take symmetric distance matrices with a zero diagonal. +∞ means no edge.
        generators: Attach what gives each bar's birth and death, (bars, 2, 2): an edge (u, v) or,
            for a birth in degree 0, a point (v, −1).
        progress: Show a bar in the terminal when the work is long.

    Example:
        >>> square = torch.tensor([[0.0, 0], [2, 0], [2, 2], [0, 2]])
        >>> RipsPersistence(max_degree=1)([square]).bars[-1]
        tensor([2.0000, 2.8284])
    """

    def __init__(
        self,
        *,
        max_degree: int = 1,
        threshold: float = math.inf,
        precomputed: bool = False,
        generators: bool = False,
        progress: bool = True,
    ) -> None:
        super().__init__(max_degree, generators, progress)
        if not threshold >= 0:
            raise ValueError(f"threshold must be a length of at least 0, but got {threshold}.")
        self.threshold, self.precomputed = float(threshold), precomputed

    def forward(self, samples: Any) -> Diagrams:
        clouds = None if self.precomputed else Clouds(samples)
        batch = Batch.of(samples, ("points", "points")) if clouds is None else clouds.batch
        arrays = batch.arrays(infinite=self.precomputed)
        if self.precomputed:
            _check_distances(arrays)

        def lengths(owners: Tensor, edges: Tensor) -> Tensor:
            edges = edges * (edges[..., 1:] >= 0)
            if clouds is not None:
                first, second = clouds.points(owners, edges).unbind(-2)
                return torch.as_tensor(torch.linalg.vector_norm(first - second, dim=-1))
            sides = torch.from_numpy(batch.shapes[:, :1]).to(edges.device)[owners]
            entries = batch.rows(owners, edges.amax(-1) * sides + edges.amin(-1))[..., 0]
            return torch.where(edges[..., 0] == edges[..., 1], 0, entries)

        settings: dict[str, Any] = {"threshold": self.threshold, "precomputed": self.precomputed}
        return self._diagrams(
            partial(_find, founders=self.generators, **settings),
            arrays,
            self._cost(arrays, batch.shapes[:, 0]),
            data=batch.values,
            measure=lengths,
            rename=None if clouds is None else clouds.in_parents,
        )

    def _cost(self, samples: Sequence[Array] | Array, lengths: Array) -> Cost:
        """Ripser lists the edges and the simplices up to the highest degree, but none above."""
        orders = np.arange(1, max(self.max_degree, 1) + 1)[:, None]
        counts = binom(lengths, orders + 1)
        if self.threshold < math.inf or self.precomputed:
            for i in np.flatnonzero(counts.sum(0) > 1e6).tolist():  # The others fit anyway.
                # Each simplex lies among the neighbours of each of its vertices.
                valences, repeats = np.unique(self._valences(samples[i]), return_counts=True)
                counts[:, i] = binom(valences, orders) @ repeats / (orders[:, 0] + 1)
        simplices = counts.sum(0)
        memory = check_fits(
            counts[0] * _BYTES_AN_EDGE + simplices * _BYTES_A_SIMPLEX,
            lambda i: (
                f"the Rips complex of {lengths[i]:,} points, with up to {simplices[i]:.1e} "
                f"simplices of dimension {len(orders)} or less,"
            ),
            "Lower threshold or max_degree, subsample the cloud, or use AlphaPersistence.",
        )
        return Cost(1e-4 + simplices * _SECONDS_A_SIMPLEX, memory)

    def _valences(self, sample: Array) -> Array:
        """How many edges each point has. A large cloud is judged by evenly spaced points."""
        if self.precomputed:
            return np.asarray(_within(sample, self.threshold).sum(1) - 1)
        step = -(-len(sample) // 1000)
        near = KDTree(sample).query_ball_point(sample[::step], self.threshold, return_length=True)
        return np.repeat(near - 1, step)[: len(sample)]


def _within(distances: Array, threshold: float) -> Array:
    return (distances <= threshold) & (distances < np.inf)


def _check_distances(matrices: Sequence[Array] | Array) -> None:
    for i, matrix in enumerate(matrices):
        if matrix.shape[0] != matrix.shape[1]:
            raise ValueError(
                f"Sample {i} must be a square matrix of distances, but has shape {matrix.shape}. "
                "For point clouds, drop precomputed=True."
            )
        # Distances from matrix products, as in torch.cdist, are rough near zero.
        matrix = matrix.astype(np.result_type(matrix, np.float32), copy=False)
        slack = 1e-2 * matrix.max(initial=0, where=matrix < np.inf)
        for fault, bad in (
            ("is negative", matrix < 0),
            ("is not zero", np.diag(matrix.diagonal() > slack)),
            ("differs from its mirror image", matrix > matrix.T + slack),
        ):
            if bad.any():
                row, column = np.argwhere(bad)[0]
                raise ValueError(
                    f"Sample {i}: the distance {matrix[row, column]} at [{row}, {column}] {fault}. "
                    "Pass a symmetric matrix of distances, not of similarities."
                )


class _Edges(NamedTuple):
    """The edges of one sample. If `ends`, (edges, 2), is None, it has all, in `pdist`'s order."""

    points: int
    lengths: Array
    ends: Array | None


def _find(
    samples: Any,
    *,
    degrees: int,
    paired: bool,
    dtype: type,
    threshold: float,
    precomputed: bool,
    founders: bool,
) -> Found:
    graphs = [_edges(sample, threshold, precomputed, dtype) for sample in samples]
    if not paired:
        return Found.of(list(chain.from_iterable(_intervals(graphs, degrees))))
    keyed = [graph._replace(lengths=keys_of(graph.lengths[None])[0]) for graph in graphs]
    both = zip(graphs, _intervals(keyed, degrees), strict=True)
    return Found.join(_read_keys(graph, keys, founders) for graph, keys in both)


def _read_keys(graph: _Edges, by_degree: list[Array], founders: bool) -> Found:
    codes, sizes, _ = Found.of([sorted_codes(keys) for keys in by_degree])
    places = places_in(codes)
    places[: sizes[0], 0] = -1
    bars = values_at(graph.lengths if len(graph.lengths) else np.zeros(1), places)
    bars[: sizes[0], 0] = 0
    generators = np.full((*places.shape, 2), -1)
    edges = places[places >= 0]
    generators[places >= 0] = (
        _unravel(edges, graph.points) if graph.ends is None else graph.ends[edges]
    )
    if founders:
        _name_founders(generators[: sizes[0]], bars[: sizes[0], 1])
    return Found(bars, sizes, generators)


def _edges(sample: Array, threshold: float, precomputed: bool, dtype: type) -> _Edges:
    ends = None
    if precomputed:
        lengths = squareform(sample.T, checks=False)
        if not (present := _within(lengths, threshold)).all():
            lengths, ends = lengths[present], _unravel(np.flatnonzero(present), len(sample))
    elif threshold == math.inf or len(sample) == 0:
        lengths = pdist(sample)
    else:
        ends = KDTree(sample).query_pairs(threshold, output_type="ndarray")
        lengths = np.linalg.norm(np.subtract(*sample[ends.T], dtype=np.float64), axis=1)
    return _Edges(len(sample), lengths.astype(dtype, copy=False), ends)


def _unravel(places: Array, points: int) -> Array:
    """The ends (k, 2) of the edges at `places` in `pdist`'s order."""
    rows = np.arange(points)
    starts = rows * (2 * points - rows - 1) // 2
    first = np.searchsorted(starts, places, side="right") - 1
    return np.stack([first, places - starts[first] + first + 1], axis=1)


def _intervals(graphs: list[_Edges], degrees: int) -> Iterator[list[Array]]:
    """gudhi's bars for each sample and degree."""
    for kind, run in groupby(map(_for_gudhi, graphs), key=lambda pair: pair[0]):
        matrices = [matrix for _, matrix in run]
        if kind is None:  # gudhi would report a component.
            yield from [[np.empty((0, 2))] * degrees] * len(matrices)
        else:
            solver = rips_persistence.RipsPersistence(
                range(degrees), input_type=kind, homology_coeff_field=FIELD, n_jobs=1
            )
            yield from solver.fit(None).transform(matrices)


def _for_gudhi(graph: _Edges) -> tuple[str | None, Any]:
    if graph.points == 0:
        return None, None
    if graph.ends is None:
        return "full distance matrix", squareform(graph.lengths, checks=False)
    return "distance coo_matrix", coo_matrix((graph.lengths, graph.ends.T), (graph.points,) * 2)


def _name_founders(generators: Array, deaths: Array) -> None:
    """Fill in the point that founds each component, from the edges at which components die."""
    points, mortal = len(generators), np.flatnonzero(deaths < np.inf)
    values = np.r_[np.zeros(points), deaths[mortal]]
    founder, killer = ordinary_pairs(values, generators[mortal, 1].T, points)[0].T
    generators[mortal[killer[killer >= 0] - points], 0, 0] = founder[killer >= 0]
    generators[deaths == np.inf, 0, 0] = founder[killer < 0]
