"""The diagonal of a polynomial in a graph's normalised adjacency matrix N, without a dense matrix.

The polynomial is a sum of Chebyshev polynomials T_k. A vertex's unit vector goes through their
recurrence, and as T_2k = 2 T_k² − 1 and T_2k+1 = 2 T_k T_k+1 − T_1, each step yields two terms. It
touches only the vertices within k edges. Neighbouring vertices go together, one in each lane.
"""

import numpy as np
from numpy.typing import NDArray

from persunravel._engines.arrays import Floats, Indices, Offsets
from persunravel._engines.graph.edges import order_by, simple_edges
from persunravel._runtime import simd
from persunravel._runtime.jit import compiled, inlined, signed, stop_requested, unsigned
from persunravel._runtime.stopping import StopFlag

LANES = simd.BYTES // 8


@compiled
def chebyshev_diagonals(
    ends: Offsets,
    vertex_starts: Offsets,
    edge_starts: Offsets,
    graphs: Offsets,
    coefficients: Floats,
    diagonals: Floats,
    stop: StopFlag,
) -> None:
    """Write the diagonals of the listed `graphs` into their vertices' rows of `diagonals`.

    `coefficients` is (terms, polynomials), with an odd number of terms. N is 1 at a lone vertex.
    """
    for graph in graphs:
        first = vertex_starts[graph]
        vertices = vertex_starts[graph + 1] - first
        listed = edge_starts[graph + 1] - edge_starts[graph]
        edges, _ = simple_edges(ends, edge_starts[graph], listed, first, vertices)
        starts, neighbours, weights = _normalised_rows(edges, vertices)
        vectors = np.zeros((2, vertices, LANES))
        reached = np.empty(vertices, np.int32)
        seen = np.zeros(vertices, np.bool_)
        for source in range(0, vertices, LANES):
            if stop_requested(stop):
                return
            lanes = min(LANES, vertices - source)
            for lane in range(lanes):
                reached[lane] = source + lane
            moments = _moments(
                starts, neighbours, weights, vectors, reached, seen, lanes, len(coefficients)
            )
            for column in range(coefficients.shape[1]):
                total = simd.zeros(moments)
                for term in range(len(moments)):
                    moment = simd.load(moments, LANES * term, total)
                    total = total + moment * coefficients[term, column]
                for lane in range(lanes):
                    diagonals[first + source + lane, column] = simd.pick(total, lane)


@compiled
def _normalised_rows(edges: Indices, vertices: int) -> tuple[Offsets, Indices, Floats]:
    """N in compressed rows: where each row starts, and its entries' columns and values."""
    flat = edges.ravel()
    valences = np.zeros(vertices, np.int64)
    for end in flat:
        valences[end] += 1
    order = order_by(flat, vertices)
    starts = np.zeros(vertices + 1, np.int64)
    neighbours = np.empty(len(flat) + vertices, np.int32)
    weights = np.empty(len(flat) + vertices)
    taken = 0
    for vertex in range(vertices):
        at = starts[vertex]
        neighbours[at] = vertex
        weights[at] = 1
        for i in range(valences[vertex]):
            neighbour = flat[order[taken + i] ^ 1]  # The other end of the same edge.
            neighbours[at + i] = neighbour
            weights[at + i] = 1 / np.sqrt(valences[vertex] * valences[neighbour])
        taken += valences[vertex]
        starts[vertex + 1] = at + max(valences[vertex], 1)
    return starts, neighbours, weights


@compiled
def _moments(
    starts: Offsets,
    neighbours: Indices,
    weights: Floats,
    vectors: Floats,
    reached: Indices,
    seen: NDArray[np.bool_],
    lanes: int,
    terms: int,
) -> Floats:
    """T_k(N) at the first `lanes` vertices of `reached`, (terms, LANES).

    `vectors` and `seen` are scratch, which arrives and leaves all zero.
    """
    moments = np.zeros((terms, LANES))
    zero = simd.zeros(moments)
    for lane in range(lanes):
        vectors[0, reached[lane], lane] = 1
        seen[reached[lane]] = True
        moments[0, lane] = 1
    frontier = 0
    count = lanes
    for step in range(terms // 2):
        known = count
        count = _widen(starts, neighbours, reached, seen, frontier, count)
        frontier = known
        # The next vector, 2 N current − previous, takes the place of the previous one.
        current = step % 2 * len(seen) * LANES
        previous = len(seen) * LANES - current
        factor = 2.0 if step else 1.0
        products = zero
        squares = zero
        for i in range(count):
            vertex = signed(reached[i])
            row = zero
            for entry in range(starts[unsigned(vertex)], starts[unsigned(vertex + 1)]):
                at = current + LANES * neighbours[unsigned(entry)]
                row = row + simd.load(vectors, at, zero) * weights[unsigned(entry)]
            row = row * factor - simd.load(vectors, previous + LANES * vertex, zero)
            simd.store(vectors, previous + LANES * vertex, row)
            products = products + row * simd.load(vectors, current + LANES * vertex, zero)
            squares = squares + row * row
        odd = products * factor - simd.load(moments, LANES, zero)
        simd.store(moments, (2 * step + 1) * LANES, odd)
        simd.store(moments, (2 * step + 2) * LANES, squares * 2.0 - 1.0)
    for i in range(count):
        seen[reached[i]] = False
        simd.store(vectors, LANES * reached[i], zero)
        simd.store(vectors, LANES * (len(seen) + reached[i]), zero)
    return moments


@inlined
def _widen(
    starts: Offsets,
    neighbours: Indices,
    reached: Indices,
    seen: NDArray[np.bool_],
    frontier: int,
    count: int,
) -> int:
    """Append the unseen neighbours of `reached[frontier:count]`, and return the new count."""
    for i in range(frontier, count):
        for entry in range(starts[reached[i]], starts[reached[i] + 1]):
            neighbour = neighbours[entry]
            if not seen[neighbour]:
                seen[neighbour] = True
                reached[count] = neighbour
                count += 1
    return count
