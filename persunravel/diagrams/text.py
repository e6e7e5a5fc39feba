"""Lines and numbers of text files, with errors that name the file and the line."""

import contextlib
import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

FilePath = str | os.PathLike[str]

#: UTF-8, with or without the mark that Windows puts first.
ENCODING = "utf-8-sig"


class Line(NamedTuple):
    """A line of a file that is not blank."""

    path: FilePath
    number: int
    text: str

    def error(self, cause: str) -> ValueError:
        """The error to raise for this line."""
        return ValueError(f"{self.path}, line {self.number}: {cause}")

    def parse(self, cell: str, repair: str = "") -> float:
        """The number in one of this line's cells."""
        try:
            return float(cell.replace("−", "-").replace("∞", "inf"))
        except ValueError:
            raise self.error(
                f"expected a number, but found {cell[:40]!r}. {repair}".strip()
            ) from None

    def parse_all(self, cells: list[str]) -> NDArray[np.float64]:
        """The numbers in some of this line's cells."""
        with contextlib.suppress(ValueError):
            return np.array(cells, np.float64)
        return np.array([self.parse(cell) for cell in cells])


@dataclass(frozen=True)
class Lines(Sequence[Line]):
    """Some lines of a file. A `Line` is made only when it is asked for, as that outweighs its text."""

    path: FilePath
    numbers: NDArray[np.intp]
    texts: list[str]
    #: The whole file in lower case, which shows at once that no line holds some word.
    folded: str

    def __len__(self) -> int:
        return len(self.texts)

    @overload
    def __getitem__(self, index: int) -> Line: ...
    @overload
    def __getitem__(self, index: slice) -> "Lines": ...
    def __getitem__(self, index: int | slice) -> "Line | Lines":
        if isinstance(index, slice):
            return Lines(self.path, self.numbers[index], self.texts[index], self.folded)
        return Line(self.path, int(self.numbers[index]), self.texts[index])

    def holding(self, word: str) -> Iterator[int]:
        """The places of the lines that hold a lower-case word, in either case."""
        places = (i for i, text in enumerate(self.texts) if word in text.lower())
        return itertools.islice(places, self.folded.count(word))

    def select(self, kept: NDArray[np.bool_]) -> "Lines":
        """The lines that a mask marks."""
        texts = list(itertools.compress(self.texts, kept.tobytes()))
        return Lines(self.path, self.numbers[kept], texts, self.folded)


def read_lines(path: FilePath, encoding: str) -> Lines:
    """The lines that are not blank."""
    try:
        text = Path(path).read_text(encoding)
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not {encoding} text ({error}). Pass its encoding=.") from None
    texts = text.split("\n")
    lines = Lines(path, np.arange(1, len(texts) + 1), texts, text.lower())
    return lines.select(np.fromiter(map(str.strip, texts), bool, len(texts)))
