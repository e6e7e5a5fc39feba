"""The TU collection of graphs."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from persunravel._runtime.ragged import Sizes
from persunravel.datasets._folders import files_in
from persunravel.diagrams import cells
from persunravel.diagrams.plain import Floats, plain_numbers
from persunravel.diagrams.text import ENCODING, FilePath, Lines, decode, lines_of

_FILE = re.compile(r".+?_(A|graph_(?:indicator|labels)|(?:node|edge)_(?:labels|attributes))\.txt")


class GraphSet(NamedTuple):
    """Graphs in the layout of PyTorch Geometric, as `GraphPersistence` takes them.

    Attributes:
        edge_index: (2, edges) ends, each edge once in both directions, sorted.
        batch: (vertices,) the graph of each vertex.
        labels: (graphs,) classes, numbered from 0 in the order of their values in the file.
        vertex_labels: (vertices, k) integers, if the set has them.
        vertex_attributes: (vertices, k) real numbers, if the set has them.
    """

    edge_index: Tensor
    batch: Tensor
    labels: Tensor
    vertex_labels: Tensor | None
    vertex_attributes: Tensor | None


class _Text(NamedTuple):
    """One file of a set."""

    name: str
    text: str

    def lines(self) -> Lines:
        return lines_of(self.name, self.text)


def read_tu(path: FilePath, *, encoding: str = ENCODING) -> GraphSet:
    """Read a classification set in the TUDataset format.

    Args:
        path: Its zip file or its folder, with the files NAME_A.txt, NAME_graph_indicator.txt and
            NAME_graph_labels.txt.
        encoding: The files' encoding.
    """
    files = _texts(Path(path), encoding)
    batch = _integers(files["graph_indicator"], columns=1)[:, 0] - 1
    if (falling := np.diff(batch, prepend=0) < 0).any():
        line = files["graph_indicator"].lines()[int(falling.argmax())]
        raise line.error("the graph indicator must ascend, counting from 1.")
    labels = _integers(files["graph_labels"], rows=int(batch[-1]) + 1, columns=1)[:, 0]
    edges = _edges(files["A"], batch)
    _refuse_lost_edges(files, edges, batch)
    codes = np.sort(np.r_[edges, edges[:, ::-1]] @ [len(batch), 1])
    codes = codes[np.diff(codes, prepend=-1) > 0]  # `np.unique` hashes, which scales worse.
    vertex_labels = attributes = None
    if "node_labels" in files:
        vertex_labels = torch.from_numpy(_integers(files["node_labels"], rows=len(batch)))
    if "node_attributes" in files:
        attributes = _attributes(files["node_attributes"], len(batch))
    return GraphSet(
        torch.from_numpy(np.stack(np.divmod(codes, len(batch)))),
        torch.from_numpy(batch),
        torch.from_numpy(np.unique(labels, return_inverse=True)[1]),
        vertex_labels,
        attributes,
    )


def _texts(path: Path, encoding: str) -> dict[str, _Text]:
    """The files of a set, by the ends of their names."""
    texts = {}
    for name, read in files_in(path, _FILE):
        part = _FILE.sub(r"\1", name)
        if part in texts:
            raise ValueError(f"{path} holds several data sets. Pass the folder of one.")
        texts[part] = _Text(f"{path}, {name}", decode(f"{path}, {name}", read(), encoding))
    for part in ("graph_indicator", "A", "graph_labels"):
        if part not in texts:
            raise ValueError(
                f"{path} has no file NAME_{part}.txt. Pass the zip file or the folder of a "
                "classification set of the TU collection."
            )
    return texts


def _numbers(file: _Text, rows: int | None, columns: int | None = None) -> Floats:
    if not file.text.strip(", ;\t\n"):
        raise ValueError(f"{file.name}: the file is empty.")
    lines = file.lines()
    values = plain_numbers(lines, ",")
    if values is None:
        values = cells.rectangle(lines)
    wanted = (len(values) if rows is None else rows, columns or values.shape[1])
    if values.shape != wanted:
        raise ValueError(
            f"{file.name}: expected {wanted} numbers, but found {values.shape}. Check that no "
            "file of the set is cut short."
        )
    return values


def _integers(file: _Text, rows: int | None = None, columns: int | None = None) -> Sizes:
    values = _numbers(file, rows, columns)
    if (odd := values != values.round().clip(-(2**53), 2**53)).any():
        line = file.lines()[int(odd.any(1).argmax())]
        raise line.error(f"expected integers, but found {values[odd][0]}.")
    return values.astype(np.int64)


def _attributes(file: _Text, rows: int) -> Tensor:
    values = _numbers(file, rows)
    only_commas = not re.search(r"[.;\t]|\d +[-+]?\d", file.text)
    doubtful = only_commas and values.shape[1] > 1 and re.search(r"\d,\d", file.text)
    if doubtful and (values.shape[1] == 2 or ", " in file.text):
        raise file.lines()[0].error(
            "the comma may be a decimal mark, or may separate two numbers. Write a point for the "
            "one, and a comma and a space for the other."
        )
    return torch.from_numpy(values).to(torch.get_default_dtype())


def _edges(file: _Text, batch: Sizes) -> Sizes:
    edges = _integers(file, columns=2) - 1
    graphs = batch.take(edges, mode="clip")
    if edges.min() < 0 or edges.max() >= len(batch) or (graphs[:, 0] != graphs[:, 1]).any():
        bad = ((edges < 0) | (edges >= len(batch)) | (graphs != graphs[:, :1])).any(1)
        raise file.lines()[int(bad.argmax())].error(
            "each edge must join vertices of one graph, counting from 1. Check that no file of "
            "the set is cut short."
        )
    return edges


def _refuse_lost_edges(files: dict[str, _Text], edges: Sizes, batch: Sizes) -> None:
    """No file states the number of edges, so look for the traces that a cut leaves."""
    name = files["A"].name
    companions = [files[part] for part in ("edge_labels", "edge_attributes") if part in files]
    for file in companions:
        if file.text.strip().count("\n") + 1 != len(edges) != len(file.lines()):
            raise ValueError(
                f"{name} has {len(edges)} edges, but {file.name} has {len(file.lines())} rows. "
                "One of them is cut short."
            )
    if companions:
        return
    owners = batch[edges[:, 0]]
    first, last = owners.min(), owners.max()
    if (
        first < last
        and _both_ways(edges[owners == first])
        and not _both_ways(edges[owners == last])
    ):
        raise ValueError(
            f"{name} is cut short: it lists the edges of graph {first + 1} in both directions, "
            f"but not those of graph {last + 1}."
        )
    bare = (np.bincount(batch) > 1) & (np.bincount(owners, minlength=batch[-1] + 1) == 0)
    if bare[last:].sum() > 1 and not bare[:last].any():
        raise ValueError(
            f"{name} is cut short: no graph after graph {last + 1} has an edge. If that is right, "
            "confirm it by a file NAME_edge_labels.txt with a row for each edge."
        )


def _both_ways(edges: Sizes) -> bool:
    forwards, backwards = (np.unique(ends @ [2**31, 1]) for ends in (edges, edges[:, ::-1]))
    return np.array_equal(forwards, backwards)
