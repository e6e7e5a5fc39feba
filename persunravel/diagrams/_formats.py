"""The text formats that hold diagrams: Ripser's printed output, gudhi's `.pers`, and CSV."""

import contextlib
import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from persunravel.diagrams.text import Line, Lines

#: A line, and its numbers by the names of their columns.
Row = tuple[Line, dict[str, float]]

COLUMNS = ("sample", "channel", "degree", "birth", "death", "weight")

_ALIASES = {
    **{name + ending: name for name in COLUMNS for ending in ("", "s", "id", "index", "time")},
    **dict.fromkeys(["dim", "dimension", "homologydimension", "homologydegree"], "degree"),
}
_PERS = {
    2: ["birth", "death"],
    3: ["degree", "birth", "death"],
    4: ["", "degree", "birth", "death"],
}
_DELIMITERS = ("\t", ";", ",", "|", " ")

_RIPSER_SECTION = re.compile(r"\s*persistence intervals in dim (\d+):\s*", re.IGNORECASE)
_RIPSER_BAR = re.compile(r"\s*\[([^,]+),([^,)]*)\)\s*(:.*)?")

#: A comma that cannot be separating thousands.
_DECIMAL_COMMA = re.compile(r"[-−+]?(0,\d+|\d+,(\d\d?|\d{4,}))([eE][-+]?\d+)?")


class Table(NamedTuple):
    """The lines that hold bars, and the columns that any of them states, masked in the others."""

    lines: Sequence[Line]
    columns: dict[str, NDArray[np.float64]]


def _tabulate(rows: Iterable[Row]) -> Table:
    listed = list(rows)
    columns: dict[str, NDArray[np.float64]] = {}
    for name in {name for _, row in listed for name in row}:
        values = [row.get(name, 0.0) for _, row in listed]
        columns[name] = np.ma.array(values, np.float64, mask=[name not in row for _, row in listed])
    return Table([line for line, _ in listed], columns)


def is_ripser(lines: Lines) -> bool:
    """Whether some line is one of Ripser's headings."""
    return any(_RIPSER_SECTION.fullmatch(lines.texts[i]) for i in lines.holding("intervals"))


def ripser_table(lines: Sequence[Line]) -> Table:
    """Read what Ripser prints."""
    return _tabulate(_ripser_rows(lines))


def _ripser_rows(lines: Sequence[Line]) -> Iterator[Row]:
    """A section's heading gives a row of padding, so that its degree counts even if it is empty."""
    degree = None
    for line in lines:
        if section := _RIPSER_SECTION.fullmatch(line.text):
            if degree is not None and float(section[1]) <= degree:
                raise line.error("a second diagram starts here. Save each run in its own file.")
            degree = float(section[1])
            yield line, {"degree": degree, "birth": 0, "death": 0}
        elif bar := _RIPSER_BAR.fullmatch(line.text):
            if degree is None:
                raise line.error("a bar comes before any line 'persistence intervals in dim k:'.")
            birth, death = line.parse(bar[1]), line.parse(bar[2].strip() or "inf")
            yield line, {"degree": degree, "birth": birth, "death": death}
        elif degree is not None:
            raise line.error(f"expected '[birth,death)', but found {line.text[:40]!r}.")
    if degree is None:
        raise lines[0].error("no line 'persistence intervals in dim k:' follows, as Ripser prints.")


def delimited_table(
    lines: Lines, columns: Sequence[str | None] | None, decimal: str | None, pers: bool
) -> Table:
    """Read by `columns`, or else by the header, or else by the positions of a `.pers` file."""
    header = _header(lines)
    if header is None:
        lines, delimiter, names = _below_titles(lines), " ", None
        if lines and not pers:
            delimiter = next((d for d in _DELIMITERS if d in lines[0].text.strip()), " ")
    else:
        lines, delimiter, names = header
    names = names if columns is None else [name or "" for name in columns]
    if lines and decimal != "," and (pers or names is not None):
        with contextlib.suppress(ValueError):
            return _plain_table(lines, delimiter, names)
    return _tabulate(_delimited_rows(lines, delimiter, names, decimal, pers))


def _plain_table(lines: Lines, delimiter: str, names: list[str] | None) -> Table:
    """Most files hold nothing but a rectangle of numbers, which NumPy reads ten times faster."""
    values = np.loadtxt(lines.texts, delimiter=delimiter.strip(" ") or None, comments=None, ndmin=2)
    named = zip(_PERS.get(values.shape[1], []) if names is None else names, values.T, strict=True)
    return Table(lines, {name: column for name, column in named if name})


def _delimited_rows(
    lines: Sequence[Line], delimiter: str, names: list[str] | None, decimal: str | None, pers: bool
) -> Iterator[Row]:
    rows = [(line, cells) for line in lines if any(cells := _cells(line, delimiter))]
    if decimal is None:
        commas = any(_DECIMAL_COMMA.fullmatch(cell) for _, cells in rows for cell in cells)
        decimal = "," if commas and delimiter != "," else "."
    for line, cells in rows:
        if names is None and not pers:
            raise line.error(
                "no header above names the columns birth and death, and tools differ in their "
                'order. Pass it, as in columns=["degree", "birth", "death"].'
            )
        these = _PERS.get(len(cells), []) if names is None else names
        if any(cells[len(these) :]) or any(these[len(cells) :]):
            wanted = "[[field] degree] birth death" if names is None else f"{len(names)} columns"
            raise line.error(f"expected {wanted}, but found {line.text[:60]!r}.")
        named = zip(these, cells, strict=False)
        yield line, {name: _number(line, name, cell, decimal) for name, cell in named if name}


def _cells(line: Line, delimiter: str) -> list[str]:
    text = "" if line.text.lstrip().startswith("#") else line.text
    if delimiter == " ":
        return [cell.strip('"') for cell in text.partition("#")[0].split()]
    try:
        cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise line.error(f"{error}.") from None
    return [cell.strip() for cell in cells]


def _header(lines: Lines) -> tuple[Lines, str, list[str]] | None:
    """The lines below the header, its delimiter and its names, with "" for those of no use."""
    for i in lines.holding("birth"):
        line = lines[i]
        bare = line._replace(text=line.text.lstrip("# "))
        for delimiter in _DELIMITERS:
            cells = _cells(bare, delimiter)
            names = [_ALIASES.get(re.sub(r"\(.*\)|[\W_]", "", c.lower()), "") for c in cells]
            prose = (delimiter == " " or line.text.startswith("#")) and not all(names)
            if {"birth", "death"} <= set(names) and not prose:
                if twice := [name for name in COLUMNS if names.count(name) > 1]:
                    raise line.error(f"two columns hold the {twice[0]}. Remove one.")
                if any(_is_bar(above) for above in lines[:i]):
                    raise line.error("the header comes after some bars. Move it to the top.")
                return lines[i + 1 :], delimiter, names
    return None


def _is_bar(line: Line) -> bool:
    return bool(re.fullmatch(r"(?i)(?=.*\d)([-−+.,;|\"\d\se∞]|inf)+", line.text))


def _below_titles(lines: Lines) -> Lines:
    """Skip comments and lines of words, unless nothing else follows them."""
    kept = np.ones(len(lines), bool)
    kept[[i for i in lines.holding("#") if lines.texts[i].lstrip().startswith("#")]] = False
    lines = lines.select(kept)
    words = re.compile(r"(?i)\W*(?!inf|nan)[^\W\d]|[\s,;]*$")
    return next((lines[i:] for i, line in enumerate(lines) if not words.match(line.text)), lines)


def _number(line: Line, name: str, cell: str, decimal: str) -> float:
    if decimal == ",":
        if "." in cell:
            raise line.error(
                f"{cell!r} has a point, but the decimal mark is a comma. Use only one."
            )
        cell = cell.replace(",", ".")
    if name == "degree":
        cell = cell.removeprefix("H")
    repair = "If the comma is a decimal mark, pass decimal=','." if "," in cell else ""
    return line.parse(cell, "Write inf for a bar that never dies." if not cell else repair)
