"""The UCR and UEA archives of time series: rows of numbers, and the `.ts` format."""

import re
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from persunravel.datasets._folders import files_in
from persunravel.diagrams import cells
from persunravel.diagrams.plain import Floats
from persunravel.diagrams.text import ENCODING, FilePath, Line, Lines, decode, lines_of, read_lines

Series = Tensor | list[Tensor]
Labels = Tensor | NDArray[np.str_] | None

#: A download holds the same series in several of these. The first that is there is read.
_ENDINGS = (".ts", ".tsv", ".txt", ".csv", "")


def read_ucr(
    path: FilePath, *, split: Literal["train", "test"] | None = None, encoding: str = ENCODING
) -> tuple[Series, Labels]:
    """Read series of the UCR or UEA archive: a `.ts` file, or one series a line after its label.

    Args:
        path: A file, or a data set's folder or zip file.
        split: Which file of a folder or a zip file to read.
        encoding: The file's encoding.

    Returns:
        The series, as a (samples, [channels,] length) tensor or, if their lengths differ, a list.
        The NaN that pads a short series is dropped. Then the labels as the file has them, so that
        a training and a test file agree: a tensor of numbers, an array of names, or None.
    """
    lines = _lines(Path(path), split, encoding)
    start = next((i for i, line in enumerate(lines) if line.text.lstrip()[0] not in "#%"), None)
    if start is None:
        raise ValueError(f"{lines.path} is empty, but should hold one series a line.")
    read = _read_ts if lines[start].text.lstrip().startswith("@") else _read_rows
    return read(lines[start:])


def _lines(path: Path, split: str | None, encoding: str) -> Lines:
    if not path.is_dir() and path.suffix.lower() != ".zip":
        if split is not None:
            raise ValueError(f"split= chooses a file of a folder, but {path} is not one. Omit it.")
        return read_lines(path, encoding)
    if split not in ("train", "test"):
        raise ValueError(f"{path} holds a whole data set. Pass split='train' or split='test'.")
    for ending in _ENDINGS:
        files = files_in(path, re.compile(f"(?i).+_{split}{re.escape(ending)}"))
        if len(files) > 1:
            raise ValueError(f"{path} holds both {files[0][0]} and {files[1][0]}. Pass one file.")
        if files:
            name, read = files[0]
            return lines_of(f"{path}, {name}", decode(f"{path}, {name}", read(), encoding))
    raise ValueError(f"{path} has no file NAME_{split.upper()}.ts, .tsv or .txt.")


def _read_rows(lines: Lines) -> tuple[Series, Labels]:
    if cells.without_numbered_header(lines, cells.delimiter_of(lines[0])) is not lines:
        raise lines[0].error(
            "pandas has written a header and an index. Save with header=False, index=False."
        )
    if lines[0].text.lstrip(' "')[:1].isalpha():
        raise lines[0].error("a line must start with an integer label. Remove a title or a header.")
    values = cells.rectangle(lines, "Pad a short series with NaN, unless the file is cut short.")
    labels = values[:, 0]
    if values.shape[1] < 2:
        raise lines[0].error("no values follow the label.")
    if (odd := labels != labels.round().clip(-(2**53), 2**53)).any():
        first = int(odd.argmax())
        raise lines[first].error(f"a line must start with an integer label, not {labels[first]}.")
    return _without_padding(values[:, 1:]), torch.from_numpy(labels.astype(np.int64))


def _without_padding(series: Floats | list[Floats]) -> Series:
    dtype = torch.get_default_dtype()
    if isinstance(series, list) or np.isnan(series[:, -1]).any():
        series = [one[..., : _length(one)] for one in series]
        if len({one.shape for one in series}) > 1:
            return [torch.tensor(one, dtype=dtype) for one in series]
    return torch.tensor(np.asarray(series), dtype=dtype)


def _length(series: Floats) -> int:
    """The steps up to the last one that any channel has measured."""
    measured = ~np.isnan(np.atleast_2d(series)).all(0)
    return int(np.flatnonzero(measured).max(initial=-1)) + 1


def _read_ts(lines: Lines) -> tuple[Series, Labels]:
    """A line holds its channels and then its label, with colons between them."""
    tags, lines = _tags(lines)
    classes = _flag(tags, "classlabel")
    labelled = classes or _flag(tags, "targetlabel")
    series, names = [], []
    for line in lines:
        parts = line.text.replace("?", "nan").split(":")
        if labelled:
            if len(parts) == 1 or not parts[-1].strip() or "," in parts[-1]:
                raise line.error("the series has no label. The file may be cut short.")
            names.append(parts.pop().strip())
        series.append(_channels(line, parts))
    _check_shapes(lines, series, tags)
    labels = (
        _labels(lines, names, tags["classlabel"][1:] if classes else None) if labelled else None
    )
    return _without_padding([one[0] if len(one) == 1 else one for one in series]), labels


def _tags(lines: Lines) -> tuple[dict[str, list[str]], Lines]:
    """The words after each @tag, and the lines after @data."""
    tags: dict[str, list[str]] = {}
    for i, line in enumerate(lines):
        tag, *words = line.text.split()
        tag = tag.lower()
        if tag in ("@relation", "@attribute"):
            raise line.error(
                "this is an ARFF or .tsf file, which is not read. Pass the set's .ts or .tsv file."
            )
        if tag == "@data" and i + 1 < len(lines):
            if _flag(tags, "timestamps"):
                raise ValueError(f"{lines.path} is a .ts file with time stamps, which is not read.")
            return tags, lines[i + 1 :]
        if tag[0] not in "@#%":
            raise line.error("a series comes before the line @data.")
        tags[tag[1:]] = words
    raise ValueError(f"{lines.path} has no series after a line @data. It may be cut short.")


def _flag(tags: dict[str, list[str]], tag: str) -> bool:
    return [word.lower() for word in tags.get(tag, [])[:1]] == ["true"]


def _channels(line: Line, parts: list[str]) -> Floats:
    channels = [cells.parse(part.split(","), lambda _: line) for part in parts]
    if len(lengths := {len(channel) for channel in channels}) > 1:
        raise line.error(f"the channels have the lengths {sorted(lengths)}, but must have one.")
    return np.stack(channels)


def _check_shapes(lines: Lines, series: list[Floats], tags: dict[str, list[str]]) -> None:
    channels, length = series[0].shape
    equal = _flag(tags, "equallength")
    for i, one in enumerate(series):
        if len(one) != channels or (equal and one.shape[1] != length):
            raise lines[i].error(
                f"the series has {len(one)} channels of length {one.shape[1]}, but the first has "
                f"{channels} of length {length}. The file may be cut short."
            )


def _labels(lines: Lines, names: list[str], classes: list[str] | None) -> Labels:
    """The declared classes decide the type, so that it is the same for both files of a set."""
    if classes is None:
        return torch.from_numpy(cells.parse(names, lines.__getitem__))
    numbered = all(re.fullmatch(r"[-+]?\d{1,15}(\.0*)?", name) for name in classes or names)

    def key(name: str) -> float | str:
        return float(name) if numbered and re.fullmatch(r"[-+]?\d+\.?\d*", name) else name.lower()

    declared = set(map(key, classes or names))
    for i, name in enumerate(names):
        if key(name) not in declared:
            raise lines[i].error(f"@classLabel lacks {name!r}. The file may be cut short.")
    return torch.tensor([int(key(name)) for name in names]) if numbered else np.array(names)
