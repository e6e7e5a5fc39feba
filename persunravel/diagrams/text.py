"""The lines of text files, with errors that name the file and the line."""

import io
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

FilePath = str | os.PathLike[str]
Places = NDArray[np.intp]

#: UTF-8, with or without the mark that Windows puts first.
ENCODING = "utf-8-sig"


#: How the binary files start that users mistake for text, and what to do with them.
_BINARY = {
    b"\x93NUMPY": "a NumPy array. Open it with numpy.load",
    b"PK\x03\x04": "a zip archive, such as an Excel workbook or an .npz file. Export a workbook as "
    "CSV, and open saved diagrams with Diagrams.load",
    b"\xd0\xcf\x11\xe0": "an Excel workbook. Export it as CSV",
    b"\x1f\x8b": "compressed by gzip, as R's .rds files are too. Unpack it, or export it as CSV",
    b"\x89HDF": "an HDF5 file. Export it as CSV",
    b"MATLAB 5": "a MATLAB file. Open it with scipy.io.loadmat",
    b"PAR1": "a Parquet file. Export it as CSV",
    (8067171840).to_bytes(8, "little"): "a binary file of DIPHA. Export it as CSV",
    **{bytes([0x80, protocol]): "a pickle, which is never opened here" for protocol in range(2, 6)},
}


class Line(NamedTuple):
    """A line of a file that is not blank."""

    path: FilePath
    number: int
    text: str

    def error(self, cause: str) -> ValueError:
        """The error to raise for this line."""
        return ValueError(f"{self.path}, line {self.number}: {cause}")


@dataclass(frozen=True)
class Lines(Sequence[Line]):
    """Some lines of a file, as places in its text.

    A string for each line would take longer than parsing the numbers, so none is made unasked.
    """

    path: FilePath
    #: The whole text in UTF-8.
    data: bytes
    #: For each line its number, the place of its first byte, and that after its line break.
    numbers: Places
    starts: Places
    stops: Places

    def __len__(self) -> int:
        return len(self.numbers)

    @overload
    def __getitem__(self, index: int) -> Line: ...
    @overload
    def __getitem__(self, index: slice) -> "Lines": ...
    def __getitem__(self, index: int | slice) -> "Line | Lines":
        if isinstance(index, slice):
            return self.select(index)
        text = self.data[self.starts[index] : self.stops[index] - 1].decode()
        return Line(self.path, int(self.numbers[index]), text)

    def select(self, kept: NDArray[np.bool_] | Places | slice) -> "Lines":
        """The lines that a mask, their places or a slice marks."""
        places = (self.numbers[kept], self.starts[kept], self.stops[kept])
        return Lines(self.path, self.data, *places)

    def joined(self) -> bytes:
        """The lines in UTF-8, each with its line break."""
        if not self:
            return b""
        # Lines that follow each other in the file are copied in one piece.
        gaps = np.flatnonzero(self.starts[1:] != self.stops[:-1])
        starts = [self.starts[0], *self.starts[gaps + 1].tolist()]
        stops = [*self.stops[gaps].tolist(), self.stops[-1]]
        return b"".join(self.data[start:stop] for start, stop in zip(starts, stops, strict=True))

    def texts(self) -> list[str]:
        """The text of every line, which is much faster than asking for each."""
        return self.joined().decode().split("\n")[:-1]

    def with_texts(self, texts: list[str]) -> "Lines":
        """The same lines, each with a new text."""
        return replace(_all_lines(self.path, "\n".join([*texts, ""])), numbers=self.numbers)

    def holding(self, word: str) -> Iterator[int]:
        """The places of the lines that hold a lower-case ASCII word, in either case."""
        # One letter is found ten times faster than a word, and numbers lack most letters.
        if not all(c.encode() in self.data or c.upper().encode() in self.data for c in word):
            return
        folded = self.data.lower()
        i = 0
        while i < len(self):
            found = folded.find(word.encode(), self.starts[i], self.stops[-1])
            if found < 0:
                return
            i = int(self.stops.searchsorted(found, "right"))
            if self.starts[i] <= found:  # Otherwise the word is in a line that was left out.
                yield i
                i += 1


def read_lines(path: FilePath, encoding: str) -> Lines:
    """The lines of a file that are not blank."""
    return lines_of(path, decode(path, Path(path).read_bytes(), encoding))


def decode(path: FilePath, data: bytes, encoding: str) -> str:
    """The text of the file that errors call `path`."""
    for start, kind in _BINARY.items():
        if data.startswith(start):
            raise ValueError(f"{path} is not text, but {kind}.")
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding).read()
    except UnicodeError as error:
        raise ValueError(f"{path} is not {encoding} text ({error}). Pass its encoding=.") from None


def lines_of(path: FilePath, text: str) -> Lines:
    """The lines of a text that are not blank."""
    lines = _all_lines(path, text if text.endswith("\n") else text + "\n")
    kept = lines.stops - lines.starts > 1
    # A line that starts or ends with a visible character of ASCII needs no closer look.
    codes = np.frombuffer(lines.data, np.uint8)
    doubtful = kept.copy()
    for edge in (codes[lines.starts], codes.take(lines.stops - 2, mode="clip")):
        doubtful &= (edge < ord("!")) | (edge > ord("~"))
    kept[doubtful] = [bool(text.strip()) for text in lines.select(doubtful).texts()]
    return lines if kept.all() else lines.select(kept)


def _all_lines(path: FilePath, text: str) -> Lines:
    """The lines of a text that ends with a line break."""
    data = text.encode()
    breaks = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
    bounds = np.concatenate([[0], breaks + 1])
    return Lines(path, data, np.arange(1, len(bounds)), bounds[:-1], bounds[1:])
