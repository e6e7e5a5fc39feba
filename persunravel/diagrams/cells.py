"""The cells of a line of text, and the numbers in them."""

import contextlib
import csv
import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from persunravel.diagrams.plain import Floats, plain_numbers
from persunravel.diagrams.text import Line, Lines

#: In the order in which they are tried. A comma beside a tab or a semicolon is a decimal mark.
DELIMITERS = ("\t", ";", ",", "|", " ")

#: A comma that cannot be separating thousands.
_DECIMAL_COMMA = re.compile(r"[-−+]?(0,\d+|\d+,(\d\d?|\d{4,})|\d,\d+(?=[eE]))([eE][-+]?\d+)?")

#: Two numbers with nothing but spaces between them.
_SPACED = re.compile(r"\d +[-−+]?\d")


def delimiter_of(line: Line) -> str:
    """The first delimiter that a line holds."""
    return next((mark for mark in DELIMITERS if mark in line.text.strip()), " ")


def split(lines: Lines, delimiter: str) -> list[list[str]]:
    """The cells of each line, without their quotes and the spaces round them."""
    rows = []
    for i, text in enumerate(lines.texts()):
        if '"' not in text:
            cells = text.split(delimiter.strip(" ") or None)
        else:
            spaced = " ".join(text.split()) if delimiter == " " else text
            try:
                cells = next(csv.reader([spaced], delimiter=delimiter, skipinitialspace=True))
            except csv.Error as error:
                raise lines[i].error(f"{error}.") from None
        rows.append([cell.strip() for cell in cells])
    return rows


def decimal_mark(cells: Iterable[str]) -> str:
    """A comma if one of the cells can be read in no other way, and otherwise a point."""
    return "," if any("," in cell and _DECIMAL_COMMA.fullmatch(cell) for cell in cells) else "."


def is_number(cell: str) -> bool:
    """Whether a cell holds a number, with either decimal mark."""
    return _number(cell.replace(",", ".")) is not None


def parse(
    cells: Sequence[str], line_of: Callable[[int], Line], decimal: str = ".", repair: str = ""
) -> Floats:
    """The numbers in some cells.

    Args:
        cells: Their texts.
        line_of: The line of each cell, for errors.
        decimal: The decimal mark.
        repair: What to do about a cell whose comma may or may not be a decimal mark.
    """
    if decimal == ".":
        with contextlib.suppress(ValueError):
            return np.array(cells, np.float64)
    values = []
    for i, cell in enumerate(cells):
        if decimal == "," and "." in cell:
            raise line_of(i).error(
                f"{cell!r} has a point, but the decimal mark is a comma. Use only one."
            )
        value = _number(cell.replace(decimal, "."))
        if value is None:
            advice = repair if is_number(cell) else ""
            raise line_of(i).error(f"expected a number, but found {cell[:40]!r}. {advice}".strip())
        values.append(value)
    return np.array(values, np.float64)


def _number(cell: str) -> float | None:
    try:
        return float(cell.replace("−", "-").replace("∞", "inf"))
    except ValueError:
        return None


def without_numbered_header(lines: Lines, delimiter: str) -> Lines:
    """Drop the header 0, 1, 2, … that pandas writes above columns without names.

    Beside an index it starts with an empty cell. Without one it looks like a row, and is suspect
    only if the rows below it are written as floats, which always have a point.
    """
    first, *below = split(lines[:20], delimiter)
    numbered = [str(column) for column in range(len(first))]
    if len(first) > 2 and first == ["", *numbered[:-1]]:
        return lines[1:]
    floats = all("." in cell or not cell[-1:].isdigit() for row in below for cell in row[1:])
    if first == numbered and delimiter == "," and below and floats:
        raise lines[0].error(
            "this is a row, or the header that pandas gives columns without names. Remove a "
            "header, and write a row's first 0 as 0.0."
        )
    return lines


def rectangle(lines: Lines, repair: str = "") -> Floats:
    """The numbers of lines that all have as many cells. An empty cell is NaN.

    `repair` says what to do about a line with fewer.
    """
    delimiter = delimiter_of(lines[0])
    values = plain_numbers(lines, delimiter)
    if values is not None:
        return values
    rows = split(lines, " " if delimiter == "," and _SPACED.search(lines[0].text) else delimiter)
    lines = lines.select(np.fromiter(map(any, rows), bool, len(rows)))
    rows = [row for row in rows if any(row)]
    if not rows:
        raise ValueError(f"{lines.path}: the file is empty.")
    # Spreadsheets add empty columns, and may write them on some lines alone.
    width = max(max(i for i, cell in enumerate(row) if cell or i == 0) for row in rows) + 1
    flat = [cell or "nan" for row in rows for cell in (row + [""] * width)[:width]]
    advice = "Write decimal marks as points, and leave out separators of thousands."
    values = parse(flat, lambda i: lines[i // width], decimal_mark(flat), advice)
    for i, row in enumerate(rows):
        if len(row) < width:
            cause = f"expected {width} numbers, as on other lines, but found {len(row)}. {repair}"
            raise lines[i].error(cause.strip())
    return values.reshape(-1, width)
