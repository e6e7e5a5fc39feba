"""Ordinary and extended persistence of graphs."""

import math
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from persunravel._engines.graph import ValuedGraphs, find_bars
from persunravel._engines.pairs import Array
from persunravel._runtime import threads
from persunravel._runtime.arrays import as_float, as_tensor, on_host, with_one_type
from persunravel._runtime.batches import Cost
from persunravel._runtime.checks import check_count
from persunravel._runtime.memory import check_fits
from persunravel.diagrams import Diagrams
from persunravel.persistence._inputs.batch import first_invalid
from persunravel.persistence._inputs.graphs import Graphs
from persunravel.persistence._inputs.steps import GraphList
from persunravel.persistence._layer import Persistence


class GraphPersistence(Persistence):
    """Persistence of the sublevel sets of values on graphs, in degrees 0 and 1.

    A vertex enters at its value, or at 0 if only edges have values. An edge enters at the greatest
    of its own value and its ends' values. Each endpoint passes its gradient to the value that it
    is. Graphs are simple and undirected: loops are ignored, and of repeated edges the first to
    enter counts. A graph of n vertices and edges takes O(n log n).

    Args:
        extended: Follow the sublevel sets with the superlevel sets, so that every bar is finite.
            Each column of vertex values gives four channels: ordinary (degree 0), relative (1),
            extended+ (0) and extended− (1). Bars are stored as (least, greatest).
        superlevel: Filter from the greatest value down. The bars hold the negated values.
        generators: Attach what gives each bar's birth and death, (bars, 2, 2): a vertex (v, −1) or
            an edge (u, v), numbered within its own graph.
        progress: Show a bar in the terminal when the work is long.

    Example:
        >>> cycle = torch.tensor([[0, 1, 2, 3], [1, 2, 3, 0]])
        >>> GraphPersistence()(cycle, torch.tensor([0.0, 3, 1, 4])).bars
        tensor([[1., 3.],
                [0., inf],
                [4., inf]])
    """

    def __init__(
        self,
        *,
        extended: bool = False,
        superlevel: bool = False,
        generators: bool = False,
        progress: bool = True,
    ) -> None:
        super().__init__(1, generators, progress)
        self.extended = extended
        self.superlevel = superlevel

    def forward(
        self,
        edge_index: Any,
        vertex_values: Any = None,
        *,
        edge_values: Any = None,
        batch: Any = None,
        num_graphs: int | None = None,
    ) -> Diagrams:
        """Return one diagram a graph.

        Args:
            edge_index: (2, edges) ends, in one direction or both.
            vertex_values: (vertices,) or (vertices, channels). In ordinary persistence the masked
                entries of a masked array never enter.
            edge_values: (edges,) or (edges, channels), with masks as for the vertices.
            batch: (vertices,) the graph of each vertex, ascending. By default there is one graph.
            num_graphs: Needed only if the last graphs have no vertices.
        """
        on_vertices = self._given("vertex_values", vertex_values)
        on_edges = self._given("edge_values", edge_values)
        vertices = None if on_vertices is None else on_vertices.shape[:1].numel()
        graphs = Graphs.of(edge_index, batch, vertices, num_graphs)
        cells = self._cell_values(graphs, on_vertices, on_edges)
        channels = check_count("The number of channels", cells.shape[1]) if cells.ndim > 1 else None
        width = channels or 1
        table = on_host(cells).reshape(-1, width)
        _refuse_nan(table, graphs)
        vertices = len(graphs.owners)
        items = ValuedGraphs(
            table[:vertices],
            table[vertices:],
            graphs.edges,
            graphs.vertex_starts,
            graphs.edge_starts,
        )

        def values_at(owners: Tensor, places: Tensor) -> Tensor:
            return cells.reshape(-1).gather(0, places.flatten().clamp(min=0))

        def vertices_at(owners: Tensor, places: Tensor) -> Tensor:
            named = _vertices_of_rows(graphs, with_edges=on_edges is not None)
            generators = _look_up(named, on_host(places[..., 0]), width)
            return torch.from_numpy(generators).to(places.device)

        return self._diagrams(
            partial(find_bars, extended=self.extended, first_edge_row=vertices),
            items,
            self._cost(graphs, width),
            data=cells,
            measure=values_at,
            rename=vertices_at,
            channels=4 * width if self.extended else channels,
        )

    def _given(self, name: str, values: Any) -> Tensor | None:
        """In extended persistence even ∞ enters, so a mask has no meaning there."""
        if values is None:
            return None
        never = -math.inf if self.superlevel else math.inf
        return as_tensor(values, name=name, masked=None if self.extended else never, copy=False)

    def _cell_values(
        self, graphs: Graphs, on_vertices: Tensor | None, on_edges: Tensor | None
    ) -> Tensor:
        """The values that the filtration ascends: the vertices', then any of the edges."""
        check_rows("vertex", on_vertices, len(graphs.owners))
        check_rows("edge", on_edges, len(graphs.columns))
        if on_edges is not None:
            cells = self._with_edges(graphs, on_vertices, on_edges)
        elif on_vertices is not None:
            cells = on_vertices
        else:
            raise ValueError("Pass vertex_values, edge_values or both, but got neither.")
        cells = as_float(cells)
        return 0 - cells if self.superlevel else cells

    def _with_edges(self, graphs: Graphs, on_vertices: Tensor | None, on_edges: Tensor) -> Tensor:
        if self.extended:
            raise ValueError("Extended persistence takes vertex_values alone. Drop edge_values.")
        if on_vertices is None:
            if self.superlevel or (on_edges < 0).any():
                first = "greatest" if self.superlevel else "least"
                raise ValueError(
                    "Without vertex_values the vertices enter at 0, and no edge can enter before "
                    "them. For negative edge_values or superlevel=True, pass vertex_values too: "
                    f"the {first} edge value at every vertex lets each edge enter at its own value."
                )
            on_vertices = on_edges.new_zeros(len(graphs.owners), *on_edges.shape[1:])
        if on_edges.shape[1:] != on_vertices.shape[1:] and len(on_edges):
            raise ValueError(
                "vertex_values and edge_values must have the same channels, but have shapes "
                f"{tuple(on_vertices.shape)} and {tuple(on_edges.shape)}."
            )
        in_order = on_edges[torch.from_numpy(graphs.columns)].to(on_vertices.device)
        in_order = in_order.reshape(len(in_order), *on_vertices.shape[1:])
        return torch.cat(with_one_type([on_vertices, in_order]))

    def _cost(self, graphs: Graphs, channels: int) -> Cost:
        cells = np.diff(graphs.vertex_starts + graphs.edge_starts)
        memory = check_fits(
            cells * (80.0 + 32 * channels),
            lambda i: f"a graph of {cells[i]:,} vertices and edges, in {channels} channels,",
            "Take fewer channels at a time.",
        )
        return Cost(cells * channels * (3e-8 if self.extended else 1e-8), memory)

    def _step(self, samples: object) -> Diagrams:
        graphs = GraphList(samples)
        on_vertices = graphs.joined("vertex_values")
        on_edges = graphs.joined("edge_values")
        if on_vertices is None and on_edges is None:
            raise ValueError(
                "These graphs have no values. Put a HeatKernelSignature before this step, or pass "
                "each as Graph(edge_index, vertex_values)."
            )
        return self.forward(
            graphs.edge_index,
            on_vertices,
            edge_values=on_edges,
            batch=graphs.batch,
            num_graphs=len(graphs.sizes),
        )


def check_rows(cell: str, values: Tensor | None, rows: int) -> None:
    """Refuse values that have not one row for each "vertex" or "edge"."""
    if values is not None and (values.ndim not in (1, 2) or len(values) != rows):
        raise ValueError(
            f"{cell}_values must have shape ({rows},) or ({rows}, channels), a row for each "
            f"{cell}, but has shape {tuple(values.shape)}."
        )


def _refuse_nan(table: Array, graphs: Graphs) -> None:
    first = first_invalid(table, infinite=True)
    if first is None:
        return
    row = first // table.shape[1]
    edge = row - len(graphs.owners)
    if edge < 0:
        sample = graphs.owners[row]
        place = f"row {row} of vertex_values"
    else:
        sample = graphs.owners[graphs.edges[0, edge]]
        place = f"row {graphs.columns[edge]} of edge_values"
    raise ValueError(f"Sample {sample} holds nan in {place}. Replace it.")


def _vertices_of_rows(graphs: Graphs, with_edges: bool) -> Array:
    """The generator (2,) of each row of values, and then (−1, −1), which row −1 picks."""
    vertices = len(graphs.owners)
    firsts = graphs.vertex_starts[graphs.owners]
    named = np.full((vertices + with_edges * len(graphs.columns) + 1, 2), -1)
    named[:vertices, 0] = np.arange(vertices) - firsts
    if with_edges:
        named[vertices:-1] = (graphs.edges - firsts[graphs.edges[0]]).T
    return named


def _look_up(named: Array, places: Array, channels: int) -> Array:
    """The generators of the (bars, 2) places. On one thread this would hold up all the others."""
    generators = np.empty((len(places), 2, 2), np.int64)

    def fill(run: tuple[int, int]) -> None:
        part = slice(*run)
        named.take(places[part] // channels, 0, generators[part], mode="wrap")

    threads.run(fill, threads.cut(len(places), threads.shares(2 * len(places)), most=2**15))
    return generators
