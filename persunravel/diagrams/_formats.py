"""What Ripser prints, and the names of the text formats that are not read."""

import re

import numpy as np

from persunravel.diagrams._columns import Table
from persunravel.diagrams.cells import parse
from persunravel.diagrams.text import Lines

_RIPSER_SECTION = re.compile(r"\s*persistence intervals in dim (\d+):\s*", re.IGNORECASE)
_RIPSER_BAR = re.compile(r"\s*\[([^,]+),([^,)]*)\)\s*(:.*)?")

#: A line that gives each of these away.
_OTHER_FORMATS = {
    "what JavaPlex prints": re.compile(r"Dimension: \d+\s*$"),
    "JSON, or a printed list": re.compile(r'\s*(\{\s*("|$)|\[\s*([\[({]|array|$))'),
    "XML or HTML": re.compile(r"\s*<[?!a-zA-Z]"),
}


def refuse_other_formats(lines: Lines) -> None:
    """Name a format that would otherwise fail as a bad table."""
    for name, pattern in _OTHER_FORMATS.items():
        if lines and pattern.match(lines[0].text):
            raise lines[0].error(
                f"this looks like {name}, which is not read. Write a CSV file with the columns "
                "degree, birth and death, or pass the arrays to Diagrams.from_arrays."
            )


def is_ripser(lines: Lines) -> bool:
    """Whether some line is one of Ripser's headings."""
    return any(_RIPSER_SECTION.fullmatch(lines[i].text) for i in lines.holding("intervals"))


def ripser_table(lines: Lines) -> Table:
    """A section's heading gives a row of padding, so that its degree counts even if it is empty."""
    rows: list[tuple[str, str, str]] = []
    kept = np.zeros(len(lines), bool)
    degree = None
    for i, text in enumerate(lines.texts()):
        if section := _RIPSER_SECTION.fullmatch(text):
            if degree is not None and float(section[1]) <= float(degree):
                raise lines[i].error("a second diagram starts here. Save each run in its own file.")
            degree = section[1]
            rows.append((degree, "0", "0"))
        elif bar := _RIPSER_BAR.fullmatch(text):
            if degree is None:
                raise lines[i].error("a bar comes before any 'persistence intervals in dim k:'.")
            rows.append((degree, bar[1], bar[2].strip() or "inf"))
        elif degree is not None:
            raise lines[i].error(f"expected '[birth,death)', but found {text[:40]!r}.")
        kept[i] = degree is not None
    if degree is None:
        raise lines[0].error("no line 'persistence intervals in dim k:' follows, as Ripser prints.")
    lines = lines.select(kept)
    columns = zip(("degree", "birth", "death"), zip(*rows, strict=True), strict=True)
    return Table(lines, {name: parse(cells, lines.__getitem__) for name, cells in columns}, {})
