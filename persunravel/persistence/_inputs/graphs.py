"""Batches of graphs in the layout of PyTorch Geometric, checked and put on the host."""

from typing import Any, NamedTuple

import numpy as np
import torch

from persunravel._runtime.arrays import as_array
from persunravel._runtime.checks import check_count
from persunravel._runtime.memory import require_memory
from persunravel._runtime.ragged import Sizes

#: The engines number the vertices and edges of a graph in 32 bits.
_MOST_CELLS = 2**31 - 2


class Graphs(NamedTuple):
    """Graphs side by side, with their vertices numbered through.

    Attributes:
        edges: (2, edges) ends, graph after graph. Loops and repeated edges are still there.
        columns: (edges,) where each edge stood in `edge_index`.
        owners: (vertices,) the graph of each vertex.
        vertex_starts: Where each graph's vertices start, and where the last graph's end.
        edge_starts: The same for edges.
    """

    edges: Sizes
    columns: Sizes
    owners: Sizes
    vertex_starts: Sizes
    edge_starts: Sizes

    @staticmethod
    def of(edge_index: Any, batch: Any, vertices: int | None, graphs: int | None) -> "Graphs":
        """Check `edge_index` and `batch`. Counts that are None are the least that fit."""
        edges = checked_edges(edge_index)
        if batch is None:
            owners = _one_graph(int(edges.max(initial=-1)) + 1 if vertices is None else vertices)
            least = 1
        else:
            owners = _owners(batch)
            least = int(owners[-1]) + 1 if len(owners) else 0
        graphs = least if graphs is None else check_count("num_graphs", graphs, least)
        require_memory(200 * graphs, f"{graphs:,} graphs", "Number them from 0, without gaps.")
        edge_owners = _owners_of_edges(edges, owners)
        columns = np.arange(edges.shape[1])
        if not _ascends(edge_owners):
            columns = edge_owners.argsort(kind="stable")
            edges = edges.take(columns, 1)
            edge_owners = edge_owners[columns]
        vertex_starts = owners.searchsorted(np.arange(graphs + 1))
        edge_starts = edge_owners.searchsorted(np.arange(graphs + 1))
        if np.diff(vertex_starts + edge_starts).max(initial=0) > _MOST_CELLS:
            raise ValueError(f"A graph may have at most {_MOST_CELLS:,} vertices and edges.")
        return Graphs(edges, columns, owners, vertex_starts, edge_starts)


def checked_edges(edge_index: Any) -> Sizes:
    """`edge_index` as (2, edges) integers on the host."""
    sparse = hasattr(edge_index, "toarray") or (
        isinstance(edge_index, torch.Tensor) and edge_index.layout != torch.strided
    )
    edges = edge_index if sparse else as_array(edge_index, name="edge_index")
    if not sparse and edges.shape in ((0,), (0, 2)):  # What a list of no pairs becomes.
        return np.empty((2, 0), np.int64)
    if sparse or edges.ndim != 2 or len(edges) != 2:
        raise ValueError(
            f"edge_index must be dense and of shape (2, edges), but has shape {tuple(edges.shape)}. "
            "Transpose a list of pairs. For an adjacency matrix, pass its nonzero rows and columns: "
            "matrix.nonzero() in NumPy and SciPy, and matrix.to_sparse().indices() in torch."
        )
    return _integers("edge_index", edges)


def _one_graph(vertices: int) -> Sizes:
    what = f"A graph of {vertices:,} vertices"
    require_memory(200 * vertices, what, "Number the vertices from 0, without gaps.")
    return np.zeros(vertices, np.int64)


def _owners(batch: Any) -> Sizes:
    owners = _integers("batch", as_array(batch, name="batch"))
    if owners.ndim != 1 or not _ascends(owners) or (owners[:1] < 0).any():
        raise ValueError(
            "batch must give the graph of each vertex, in ascending order and counting from 0. "
            "Sort the vertices and their values by graph, and renumber edge_index to match."
        )
    return owners


def _owners_of_edges(edges: Sizes, owners: Sizes) -> Sizes:
    if edges.size and not 0 <= edges.min() <= edges.max() < len(owners):
        raise ValueError(
            f"edge_index must hold vertices from 0 to {len(owners) - 1}, but holds "
            f"{edges.min()} to {edges.max()}. Number the vertices from 0, through all graphs."
        )
    first, second = owners.take(edges, mode="wrap")
    if (crossing := first != second).any():
        edge = crossing.argmax()
        raise ValueError(
            f"Edge {edge} joins sample {first[edge]} to sample {second[edge]}. "
            "Number the vertices through all graphs, as batch does."
        )
    return np.asarray(first)


def _ascends(values: Sizes) -> bool:
    return bool((values[1:] >= values[:-1]).all())


def _integers(name: str, values: np.ndarray[Any, Any]) -> Sizes:
    """Whole floats are taken from NumPy's and pandas's readers, whose float64 rounds no vertex."""
    whole = values.dtype == np.float64 and np.array_equal(values, values.round().clip(-1, 2**53))
    if values.size and values.dtype.kind not in "iu" and not whole:
        raise TypeError(f"{name} must hold integers, but has type {values.dtype}.")
    return values.astype(np.int64, copy=False)
