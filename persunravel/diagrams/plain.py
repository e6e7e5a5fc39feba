"""The fast route for what most files hold: a rectangle of numbers, and nothing else.

It gives what Python's `float` gives for each cell, or else nothing. All errors are left to the
readers that go cell by cell.

pandas has the fastest parser, but would also fill short rows, take a long one's first cell for an
index, and read True as 1. So the characters and the shape are checked here, and pandas sees one
column of numbers. That also spares its cost for each column, which long series would feel.
"""

import io

import numpy as np
from numpy.typing import NDArray

from persunravel._runtime import threads
from persunravel.diagrams.text import Lines

Floats = NDArray[np.float64]

#: What numbers are made of, with "infinity" and "nan" in either case.
_NUMERALS = b"0123456789.+-eEinftyaINFTYA"

#: Below this many bytes `float` takes a few milliseconds, and importing pandas takes 250.
_WORTH_PANDAS = 2**18

#: The bytes of one task. Its copies stay in the cache, and outweigh the cost of calling pandas.
_PART = 2**21


def plain_numbers(lines: Lines, delimiter: str) -> Floats | None:
    """The numbers of some lines, or None unless they have as many cells and each is a number.

    The delimiter " " stands for any run of spaces and tabs.
    """
    if not lines:
        return None
    width = len(lines[0].text.split(delimiter.strip(" ") or None))
    size = int(lines.stops[-1] - lines.starts[0])
    if len(lines) * width > size:  # The first line is far wider than the others.
        return None
    values = np.empty((len(lines), width))

    def fill(rows: slice) -> bool:
        try:
            column = _as_column(lines[rows], delimiter.encode(), width)
            values[rows] = _parse(column).reshape(values[rows].shape)
        except ValueError:
            return False
        return True

    parts = [slice(*part) for part in threads.cut(len(lines), 1 + size // _PART)]
    return values if all(threads.run(fill, parts)) else None


def _as_column(lines: Lines, delimiter: bytes, width: int) -> bytes:
    """The cells, one a line. Raises a `ValueError` unless they are a rectangle of numerals."""
    # Without its numbers and the spaces round them, a rectangle is nothing but its delimiters.
    skeleton = (delimiter * (width - 1) + b"\n") * len(lines)
    filling = (_NUMERALS + b" \t").replace(delimiter, b"")
    data = lines.joined()
    found = data.translate(None, filling)
    if found != skeleton and delimiter == b" ":
        data = _single_spaced(data)
        found = data.translate(None, filling)
    if found != skeleton:
        raise ValueError("The lines are not a rectangle of numbers.")
    return data.replace(delimiter, b"\n")


def _single_spaced(data: bytes) -> bytes:
    """One space between the cells of a line, and none at its ends."""
    data = data.replace(b"\t", b" ")
    while b"  " in data:
        data = data.replace(b"  ", b" ")
    return data.replace(b" \n", b"\n").replace(b"\n ", b"\n").lstrip(b" ")


def _parse(column: bytes) -> Floats:
    """The number on each line. Raises a `ValueError` if one has none."""
    if len(column) < _WORTH_PANDAS or not _pandas_is_exact():
        return np.array(column.splitlines(), np.float64)
    import pandas

    table = pandas.read_csv(
        io.BytesIO(column),
        header=None,
        dtype=np.dtype(np.float64),
        keep_default_na=False,
        na_values=["nan", "NaN"],
        skip_blank_lines=False,
        skipinitialspace=b" " in column,
    )
    values: Floats = table.to_numpy()
    return values


def _pandas_is_exact() -> bool:
    """Before 3.1, pandas either gets the last digits wrong or calls Python's parser itself."""
    import pandas

    major, minor = pandas.__version__.split(".")[:2]
    return (int(major), int(minor)) >= (3, 1)
