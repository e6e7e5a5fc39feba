"""Samples that consist of several arrays, as a pipeline passes them: in a list, one entry each.

scikit-learn gives a step one argument, and splits it by its first axis.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from persunravel._runtime.arrays import as_list, as_tensor, with_one_type
from persunravel._runtime.ragged import Sizes, starts_of
from persunravel.persistence._inputs.graphs import Graphs, checked_edges


class Graph(NamedTuple):
    """One graph, as a sample of a scikit-learn pipeline.

    Attributes:
        edge_index: (2, edges) ends, with the vertices numbered from 0.
        vertex_values: (vertices,) or (vertices, channels). A `HeatKernelSignature` step sets them.
        edge_values: (edges,) or (edges, channels).
        num_nodes: Needed only if the last vertices have neither edges nor values.
    """

    edge_index: Any
    vertex_values: Any = None
    edge_values: Any = None
    num_nodes: int | None = None


def split_graphs(
    edge_index: Any, vertex_values: Any = None, *, edge_values: Any = None, batch: Any
) -> list[Graph]:
    """Cut a batch of graphs into a list, which scikit-learn can split into folds.

    Args:
        edge_index: (2, edges) ends, with the vertices numbered through all graphs.
        vertex_values: (vertices,) or (vertices, channels).
        edge_values: (edges,) or (edges, channels).
        batch: (vertices,) the graph of each vertex, ascending.

    Example:
        >>> split_graphs([[0, 2], [1, 3]], batch=[0, 0, 1, 1, 1])[1]
        Graph(edge_index=array([[0],
               [1]]), vertex_values=None, edge_values=None, num_nodes=3)
    """
    graphs = Graphs.of(edge_index, batch, None, None)
    vertices = np.diff(graphs.vertex_starts).tolist()
    edges = np.diff(graphs.edge_starts).tolist()
    local = graphs.edges - graphs.vertex_starts[:-1].repeat(edges)
    if edge_values is not None:
        edge_values = _rows_of("edge_values", edge_values, sum(edges))[graphs.columns]
    if vertex_values is not None:
        vertex_values = _rows_of("vertex_values", vertex_values, sum(vertices))
    fields = (
        np.split(local, graphs.edge_starts[1:-1], 1)[: len(edges)],
        [None] * len(edges) if vertex_values is None else vertex_values.split(vertices),
        [None] * len(edges) if edge_values is None else edge_values.split(edges),
        vertices,
    )
    return [Graph(*graph) for graph in zip(*fields, strict=True)]


class GraphList:
    """A pipeline's graphs, joined into the batch that the layers take.

    A sample is a `Graph`, a graph of networkx, an object with an `edge_index` such as PyTorch
    Geometric's `Data`, or a bare `edge_index`. A whole batch with its `batch` is cut up first.
    """

    def __init__(self, samples: Any) -> None:
        if getattr(samples, "batch", None) is not None:
            samples = split_graphs(samples.edge_index, batch=samples.batch)
        self.graphs = [_graph(sample, i) for i, sample in enumerate(as_list(samples))]
        self.sizes = np.array([graph.num_nodes for graph in self.graphs], np.int64)
        self.batch = np.arange(len(self.sizes)).repeat(self.sizes)
        starts = starts_of(self.sizes)
        shifted = [graph.edge_index + starts[i] for i, graph in enumerate(self.graphs)]
        self.edge_index: Sizes = np.hstack([np.empty((2, 0), np.int64), *shifted])

    def joined(self, name: str) -> Tensor | None:
        """The `vertex_values` or `edge_values` of all graphs, if they have any."""
        parts = [getattr(graph, name) for graph in self.graphs]
        missing = [part is None for part in parts]
        if all(missing):
            return None
        if any(missing):
            raise ValueError(f"Sample {missing.index(True)} has no {name}, but others have.")
        return torch.cat(with_one_type(parts))

    def with_vertex_values(self, values: Tensor) -> list[Graph]:
        """The graphs, each with its part of the values."""
        parts = zip(self.graphs, values.split(self.sizes.tolist()), strict=True)
        return [graph._replace(vertex_values=part) for graph, part in parts]


def clouds_and_weights(samples: Any) -> tuple[Any, Any]:
    """Take pairs (points, weights) apart. Any other samples are clouds without weights."""
    if not isinstance(samples, list) or not samples or not all(map(_is_weighted, samples)):
        return samples, None
    return [points for points, _ in samples], [weights for _, weights in samples]


def _is_weighted(sample: Any) -> bool:
    """A cloud of two points may be a pair too, but then its first entry has one axis."""
    return isinstance(sample, tuple | list) and len(sample) == 2 and np.ndim(sample[0]) == 2


def _graph(sample: Any, index: int) -> Graph:
    """A `Graph` whose fields have been checked against one another, and whose size is known."""
    if hasattr(sample, "nodes") and hasattr(sample, "edges"):
        number = {node: i for i, node in enumerate(sample.nodes)}
        pairs = np.array([(number[u], number[v]) for u, v in sample.edges()], np.int64)
        sample = Graph(pairs.reshape(-1, 2).T, num_nodes=len(number))
    elif not hasattr(sample, "edge_index"):
        sample = Graph(sample)
    elif not isinstance(sample, Graph):
        sample = Graph(sample.edge_index, num_nodes=getattr(sample, "num_nodes", None))
    edge_index, on_vertices, on_edges, size = sample
    edges = checked_edges(edge_index)
    if size is None:
        size = int(edges.max(initial=-1)) + 1 if on_vertices is None else len(on_vertices)
    if edges.size and not 0 <= edges.min() <= edges.max() < size:
        raise ValueError(
            f"Sample {index} has {size} vertices, but its edge_index holds {edges.min()} to "
            f"{edges.max()}. Number each graph's vertices from 0."
        )
    if on_vertices is not None:
        on_vertices = _rows_of(f"The vertex_values of sample {index}", on_vertices, size)
    if on_edges is not None:
        on_edges = _rows_of(f"The edge_values of sample {index}", on_edges, edges.shape[1])
    return Graph(edges, on_vertices, on_edges, size)


def _rows_of(name: str, values: Any, rows: int) -> Tensor:
    tensor = as_tensor(values, name=name)
    if tensor.shape[:1] != (rows,):
        raise ValueError(f"{name} must have {rows} rows, but has shape {tuple(tensor.shape)}.")
    return tensor
