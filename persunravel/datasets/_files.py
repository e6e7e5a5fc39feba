"""Readers for the TU collection of graphs and the UCR archive of time series."""

import re
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from persunravel.diagrams.text import ENCODING, FilePath, read_lines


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


def read_tu(path: FilePath) -> GraphSet:
    """Read a classification set in the TUDataset format, from its zip file or its folder.

    It needs the files NAME_A.txt, NAME_graph_indicator.txt and NAME_graph_labels.txt.
    """
    texts = _tu_texts(Path(path))

    def table(part: str, dtype: type, rows: int | None = None, columns: int | None = None) -> Any:
        if part not in texts:
            raise ValueError(
                f"{path} has no file NAME_{part}.txt. Pass a TU data set's zip or folder."
            )
        name, text = texts[part]
        if not text.strip():
            raise ValueError(f"{path}, {name}: the file is empty.")
        try:
            values = np.loadtxt(re.sub('[,;"]', " ", text).splitlines(), ndmin=2)
        except ValueError as error:
            raise ValueError(f"{path}, {name}: {error}") from None
        if dtype is np.int64 and (odd := ~np.isfinite(values) | (values != values.round())).any():
            raise ValueError(f"{path}, {name}: expected integers, but found {values[odd][0]}.")
        wanted = (len(values) if rows is None else rows, columns or values.shape[1])
        if values.shape != wanted:
            raise ValueError(
                f"{path}, {name}: expected {wanted} numbers, but found {values.shape}."
            )
        return values.astype(dtype)

    batch = table("graph_indicator", np.int64, columns=1)[:, 0] - 1
    if (np.diff(batch, prepend=0) < 0).any():
        raise ValueError(f"{path}: the graph indicator must ascend, counting from 1.")
    labels = table("graph_labels", np.int64, int(batch.max(initial=-1)) + 1, 1)[:, 0]
    edges = table("A", np.int64, columns=2) - 1
    if ((edges < 0) | (edges >= len(batch))).any() or np.diff(batch[edges]).any():
        raise ValueError(f"{path}: each edge must join vertices of one graph, counting from 1.")
    codes = np.sort(np.r_[edges, edges[:, ::-1]] @ [len(batch), 1])
    codes = codes[np.diff(codes, prepend=-1) > 0]  # `np.unique` hashes, which scales worse.
    vertex_labels, attributes = (
        torch.from_numpy(table(part, dtype, len(batch))) if part in texts else None
        for part, dtype in (("node_labels", np.int64), ("node_attributes", np.float64))
    )
    return GraphSet(
        torch.from_numpy(np.stack(np.divmod(codes, len(batch)))),
        torch.from_numpy(batch),
        torch.from_numpy(np.unique(labels, return_inverse=True)[1]),
        vertex_labels,
        None if attributes is None else attributes.to(torch.get_default_dtype()),
    )


_TU_FILE = re.compile(r"[^.].*?_(A|graph_indicator|graph_labels|node_labels|node_attributes)\.txt")


def _tu_texts(path: Path) -> dict[str, tuple[str, str]]:
    """The name and the text of each file of a TU data set, by the end of its name."""
    if path.is_dir():
        files = [(f.name, f.read_bytes()) for f in path.rglob("*") if _TU_FILE.fullmatch(f.name)]
    else:
        try:
            with zipfile.ZipFile(path) as archive:
                members = [(Path(member).name, member) for member in archive.namelist()]
                files = [(name, archive.read(m)) for name, m in members if _TU_FILE.fullmatch(name)]
        except zipfile.BadZipFile as error:
            raise ValueError(
                f"{path} is neither a folder nor a whole zip file ({error})."
            ) from None
    texts = {
        _TU_FILE.sub(r"\1", name): (name, data.decode(ENCODING, "replace")) for name, data in files
    }
    if len(texts) < len(files):
        raise ValueError(f"{path} holds several data sets. Pass the folder of one.")
    return texts


def read_ucr(path: FilePath, *, encoding: str = ENCODING) -> tuple[Tensor | list[Tensor], Tensor]:
    """Read a file of the UCR archive: one series a line, after its label.

    Tabs, commas or spaces separate the numbers. The NaN that pads a short series is dropped.

    Returns:
        The series, as a (samples, length) tensor or, if their lengths differ, a list. Then their
        integer labels, as the file has them, so that a training and a test file agree.
    """
    lines, series, labels = read_lines(path, encoding), [], []
    if not lines:
        raise ValueError(f"{path} is empty, but should hold one series a line.")
    separator = next((mark for mark in "\t;," if mark in lines[0].text.strip()), None)
    width = None
    for line in lines:
        cells = line.text.replace('"', "").strip().rstrip(",;").split(separator)
        label, values = line.parse(cells[0]), line.parse_all(cells[1:])
        if label % 1 != 0 or abs(label) > 2**53:
            raise line.error(f"a line must start with an integer label, but starts with {label}.")
        if len(values) == 0 or len(values) != (width := width or len(values)):
            raise line.error(
                f"{len(values)} values follow the label, but all lines must have the same number, "
                "and at least one. Pad a short series with NaN."
            )
        length = np.flatnonzero(~np.isnan(values)).max(initial=-1) + 1
        series.append(torch.tensor(values[:length], dtype=torch.get_default_dtype()))
        labels.append(int(label))
    return torch.stack(series) if len(set(map(len, series))) == 1 else series, torch.tensor(labels)
