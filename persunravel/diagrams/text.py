"""Lines and numbers of text files, with errors that name the file and the line."""

import os
from pathlib import Path
from typing import NamedTuple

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


def read_lines(path: FilePath, encoding: str) -> list[Line]:
    """The lines that are not blank."""
    try:
        text = Path(path).read_text(encoding)
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not {encoding} text ({error}). Pass its encoding=.") from None
    return [Line(path, i, line) for i, line in enumerate(text.split("\n"), 1) if line.strip()]
