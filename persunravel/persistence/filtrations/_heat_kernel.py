"""The heat kernel signature of graphs."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from scipy import special
from torch import Tensor

from persunravel._engines.arrays import Floats
from persunravel._engines.graph.heat import chebyshev_diagonals
from persunravel._runtime import threads
from persunravel._runtime.arrays import as_array
from persunravel._runtime.checks import check_count
from persunravel._runtime.memory import check_fits
from persunravel._runtime.module import Step
from persunravel._runtime.ragged import Sizes
from persunravel._runtime.stopping import call_stoppable
from persunravel.persistence._inputs.graphs import Graphs
from persunravel.persistence._inputs.steps import Graph, GraphList


class HeatKernelSignature(Step):
    """How much heat is left at each vertex after a time t: the diagonal of exp(−tL).

    L = I − D^(−1/2) A D^(−1/2) is the normalised Laplacian of the simple, undirected graph, and is
    zero at an isolated vertex. A graph of n vertices and m edges takes O(nm√t) or O(n³), whichever
    is less, and is computed in float64.

    Args:
        times: One t for each column of the (vertices, times) output.

    Example:
        >>> HeatKernelSignature(times=[1.0])(torch.tensor([[0], [1]]))
        tensor([[0.5677],
                [0.5677]])
    """

    def __init__(self, *, times: Sequence[float] = (0.1, 10.0)) -> None:
        super().__init__()
        self.times = tuple(as_array(times, name="times").ravel().astype(float).tolist())
        if not self.times or not all(0 <= time < math.inf for time in self.times):
            raise ValueError(f"times must be finite and at least 0, but got {times}.")

    def forward(
        self, edge_index: Any, *, batch: Any = None, num_nodes: int | None = None
    ) -> Tensor:
        """Return the (vertices, times) signature.

        Args:
            edge_index: (2, edges) ends, in one direction or both.
            batch: (vertices,) the graph of each vertex, ascending. By default there is one graph.
            num_nodes: The vertices of a single graph. Needed only if its last ones have no edges.
        """
        vertices = None if num_nodes is None else check_count("num_nodes", num_nodes, 0)
        graphs = Graphs.of(edge_index, batch, vertices, None)
        signature = _signature(graphs, np.array(self.times))
        device = edge_index.device if isinstance(edge_index, Tensor) else "cpu"
        return torch.from_numpy(signature).to(device, torch.get_default_dtype())

    def _step(self, samples: object) -> list[Graph]:
        """In a pipeline the graphs pass on, with the signature as their vertex values."""
        graphs = GraphList(samples)
        return graphs.with_vertex_values(self(graphs.edge_index, batch=graphs.batch))


def _signature(graphs: Graphs, times: Floats) -> Floats:
    """Each graph takes a series or its spectrum, by rough nanoseconds that depend on it alone."""
    sizes = np.diff(graphs.vertex_starts).astype(float)
    # The terms beyond these are below 1e-16.
    terms = 2 * math.ceil(4.3 * math.sqrt(times.max()) + 3) + 1
    by_series = 0.1 * terms * sizes * (np.diff(graphs.edge_starts) + 3 * sizes)
    by_spectrum = 5e4 + sizes**2 * (60 + 0.2 * sizes)
    spectral = by_spectrum < by_series
    check_fits(
        40 * spectral * sizes**2,
        lambda i: f"the spectrum of a graph of {sizes[i]:,.0f} vertices",
        "Use shorter times, or cheaper values such as the vertices' degrees.",
    )
    signature = np.zeros((len(graphs.owners), len(times)))
    for graph in np.flatnonzero(spectral):
        start, stop = graphs.vertex_starts[graph : graph + 2]
        edges = graphs.edges[:, graphs.edge_starts[graph] : graphs.edge_starts[graph + 1]]
        signature[start:stop] = _from_spectrum(edges - start, stop - start, times)
    listed = np.flatnonzero(~spectral & (sizes > 0))
    if len(listed):
        _add_series(graphs, listed, by_series[listed], _coefficients(times, terms), signature)
    return signature


def _coefficients(times: Floats, terms: int) -> Floats:
    """exp(−t(1 − x)) as a sum of Chebyshev polynomials in x, (terms, times)."""
    coefficients: Floats = special.ive(np.arange(terms)[:, None], times)
    coefficients[1:] *= 2
    return coefficients


def _add_series(
    graphs: Graphs, listed: Sizes, nanoseconds: Floats, coefficients: Floats, signature: Floats
) -> None:
    layout = np.ascontiguousarray(graphs.edges), graphs.vertex_starts, graphs.edge_starts

    def add(run: tuple[int, int]) -> None:
        call_stoppable(chebyshev_diagonals, *layout, listed[slice(*run)], coefficients, signature)

    runs = threads.cut_by_cost(nanoseconds, threads.shares(nanoseconds.sum()))
    if nanoseconds.sum() > 1e8:
        threads.interruptibly(lambda: threads.run(add, runs))
    else:
        threads.run(add, runs)


def _from_spectrum(edges: Sizes, vertices: int, times: Floats) -> Floats:
    adjacency = np.zeros((vertices, vertices))
    adjacency[edges[0], edges[1]] = 1
    adjacency[edges[1], edges[0]] = 1
    np.fill_diagonal(adjacency, 0)
    valences = adjacency.sum(1)
    scale = 1 / np.sqrt(valences.clip(min=1))
    laplacian = scale[:, None] * (np.diag(valences) - adjacency) * scale
    rates, modes = (part.numpy() for part in torch.linalg.eigh(torch.from_numpy(laplacian)))
    return np.asarray(modes**2 @ np.exp(-rates.clip(min=0)[:, None] * times))
