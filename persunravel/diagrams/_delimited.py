"""Tables of bars in CSV and `.pers` files: where their rows start, and what their cells hold."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from persunravel.diagrams import cells
from persunravel.diagrams._columns import (
    COLUMNS,
    LABELS,
    NUMBERS,
    Column,
    Table,
    are_whole,
    as_labels,
    may_group,
    meaning_of,
)
from persunravel.diagrams.plain import plain_numbers
from persunravel.diagrams.text import Lines

#: The columns of a `.pers` line, by their number.
_PERS = {
    2: ["birth", "death"],
    3: ["degree", "birth", "death"],
    4: ["", "degree", "birth", "death"],
}

_WORDS = re.compile(r"(?i)\W*(?!inf|nan)[^\W\d]|[\s,;]*$")
_BAR = re.compile(r"(?i)(?=.*\d)([-−+.,;|\"\d\se∞]|inf)+")
_SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average")
_SECTION = re.compile(r"(?i)\W*(dim(ension)?|degree|h)\W*\d+\W*$")


class Options(NamedTuple):
    """What the user has said about a file."""

    pers: bool
    columns: list[str] | None
    degree: int | None
    decimal: str | None


class _Body(NamedTuple):
    """The lines below any titles and header, and the layout of their cells."""

    lines: Lines
    delimiter: str
    #: What each column holds, or "". None if that goes by the number of cells, as in `.pers`.
    names: list[str] | None
    #: The headers of the columns whose meaning nobody has stated, by their places.
    unknown: dict[int, str]


def delimited_table(lines: Lines, options: Options) -> Table:
    """Read by the user's columns, or else by the header, or else by the places of a `.pers` file."""
    body = _below_header(lines, options) or _below_titles(lines, options)
    body = body._replace(lines=_without_comments(body))
    table = _plain_table(body) if options.decimal != "," else None
    if table is None:
        table = _table_by_cells(body, options)
    if "degree" not in table.columns:
        _refuse_sections(lines)
    return table


def _below_header(lines: Lines, options: Options) -> _Body | None:
    for i in lines.holding("birth"):
        text = lines[i].text
        commented = text.startswith("#")
        bare = lines[i : i + 1].with_texts([text.lstrip("# ")])
        for delimiter in cells.DELIMITERS:
            (headers,) = cells.split(bare, delimiter)
            names = [meaning_of(header) for header in headers]
            prose = (commented or delimiter == " ") and not all(names) and '"' not in text
            if {"birth", "death"} <= set(names) and not prose:
                if any(map(_BAR.fullmatch, lines[:i].texts())):
                    raise lines[i].error("the header comes after some bars. Move it to the top.")
                return _named_by_header(lines[i:], delimiter, headers, options)
    return None


def _named_by_header(lines: Lines, delimiter: str, headers: list[str], options: Options) -> _Body:
    if options.columns is not None:
        return _Body(lines[1:], delimiter, options.columns, {})
    # R's write.table gives its quoted row names no header.
    if len(lines) > 1 and lines[0].text.startswith('"') and lines[1].text.startswith('"'):
        (first,) = cells.split(lines[1:2], delimiter)
        headers = ["", *headers] if len(first) == len(headers) + 1 and first[-1] else headers
    names = [meaning_of(header) for header in headers]
    if twice := [name for name in COLUMNS if names.count(name) > 1]:
        raise lines[0].error(f"two columns hold the {twice[0]}. Choose one with columns=.")
    unknown = {i: header for i, header in enumerate(headers) if not names[i] and may_group(header)}
    return _Body(lines[1:], delimiter, names, unknown)


def _below_titles(lines: Lines, options: Options) -> _Body:
    """Skip comments and lines of words. If nothing else follows, the words are to blame."""
    start = next((i for i in range(len(lines)) if not _is_title(lines[i : i + 1], options)), None)
    if start is None:
        start = next((i for i, line in enumerate(lines) if not _is_comment(line.text)), len(lines))
    lines = lines[start:]
    if not lines:
        return _Body(lines, " ", options.columns, {})
    delimiter = " " if options.pers else cells.delimiter_of(lines[0])
    if options.columns is None and not options.pers:
        raise lines[0].error(_advice_on_columns(len(cells.split(lines[:1], delimiter)[0])))
    return _Body(cells.without_numbered_header(lines, delimiter), delimiter, options.columns, {})


def _is_comment(text: str) -> bool:
    return text.lstrip().startswith("#")


def _is_title(line: Lines, options: Options) -> bool:
    """A row may start with a word too: a sample's name, or a degree such as H1."""
    if _is_comment(line[0].text):
        return not _are_rows_behind_hash(line, cells.delimiter_of(line[0]), options.columns)[0]
    if not _WORDS.match(line[0].text):
        return False
    (row,) = cells.split(line, " " if options.pers else cells.delimiter_of(line[0]))
    names = options.columns or _PERS.get(len(row), [])
    ends = [cell for name, cell in zip(names, row, strict=False) if name in ("birth", "death")]
    numbers = sum(map(cells.is_number, ends))
    if len(row) != len(names):
        return True
    return numbers < (2 if options.pers or names[0] in NUMBERS else 1)


def _advice_on_columns(count: int) -> str:
    if count == 2:
        advice = 'Pass columns=["birth", "death"].'
    else:
        advice = (
            f"Tools differ in their order, so name all {count} in columns=, with None for one to "
            'skip. gudhi and cripser start with "degree", "birth", "death", while giotto-tda has '
            '"birth", "death", "degree".'
        )
    return f"no header above names the columns birth and death. {advice}"


def _without_comments(body: _Body) -> Lines:
    lines = body.lines
    # Row numbers never start with #, but a name may.
    names = None if body.unknown.get(0) == "" else body.names
    marked = np.fromiter(lines.holding("#"), np.intp)
    if len(marked) == 0:
        return lines
    comments = marked[[_is_comment(text) for text in lines.select(marked).texts()]]
    kept = np.ones(len(lines), bool)
    kept[comments] = _are_rows_behind_hash(lines.select(comments), body.delimiter, names)
    return lines.select(kept)


def _are_rows_behind_hash(lines: Lines, delimiter: str, names: list[str] | None) -> list[bool]:
    """Which lines that start with # are whole rows, whose first cell is a name such as #1."""
    if names is None or names[0] in NUMBERS:
        return [False] * len(lines)
    return [
        len(row) == len(names) and cells.is_number(row[names.index("birth")])
        for row in cells.split(lines, delimiter)
    ]


def _plain_table(body: _Body) -> Table | None:
    values = plain_numbers(body.lines, body.delimiter)
    if values is None:
        return None
    names = body.names or _PERS.get(values.shape[1], [])
    if len(names) != values.shape[1]:
        return None
    columns = {name: values[:, i] for i, name in enumerate(names) if name}
    if not all(are_whole(columns[name]) for name in LABELS if name in columns):
        return None
    return Table(body.lines, columns, {header: values[:, i] for i, header in body.unknown.items()})


def _table_by_cells(body: _Body, options: Options) -> Table:
    lines = body.lines
    if body.delimiter == " ":
        texts = [text.partition(" #")[0].partition("\t#")[0] for text in lines.texts()]
        lines = lines.with_texts(texts)
    rows = cells.split(lines, body.delimiter)
    lines = lines.select(np.fromiter(map(any, rows), bool, len(rows)))
    rows = [row for row in rows if any(row)]
    if len(rows) > 1 and rows[-1][0].lower() in _SUMMARIES and rows[-1][0] != rows[-2][0]:
        raise lines[-1].error("this looks like a row of totals, and not like a bar. Remove it.")
    names = body.names or _align_pers(lines, rows, options.degree)
    for i, row in enumerate(rows):
        if len(row) != len(names):
            if any(row[len(names) :]) or any(names[len(row) :]):
                found = lines[i].text[:60]
                raise lines[i].error(f"expected {len(names)} columns, but found {found!r}.")
            rows[i] = (row + [""] * len(names))[: len(names)]
    by_place = list(zip(*rows, strict=True)) or [()] * len(names)
    texts_of = {name: by_place[i] for i, name in enumerate(names) if name}
    decimal = options.decimal or cells.decimal_mark(
        cell for name in NUMBERS for cell in texts_of.get(name, ())
    )
    columns = {name: _column(name, column, lines, decimal) for name, column in texts_of.items()}
    others = {header: as_labels(by_place[i]) for i, header in body.unknown.items()}
    return Table(lines, columns, others)


def _align_pers(lines: Lines, rows: list[list[str]], degree: int | None) -> list[str]:
    """Give the rows of a `.pers` file the same cells, in place, and return their names."""
    stated = any(len(row) > 2 for row in rows)
    for i, row in enumerate(rows):
        if len(row) not in _PERS:
            found = lines[i].text[:60]
            raise lines[i].error(f"expected [[field] degree] birth death, but found {found!r}.")
        if stated and len(row) == 2:
            if degree is None:
                raise lines[i].error("the bar states no degree. Pass degree= for such bars.")
            row.insert(0, str(degree))
        del row[:-3]
    return _PERS[3 if stated else 2]


def _column(name: str, texts: Sequence[str], lines: Lines, decimal: str) -> Column:
    for missing in ("", "NA"):
        if missing in texts and (name in NUMBERS or not missing):
            repair = "Write inf for a bar that never dies." if name == "death" else "Fill it in."
            raise lines[texts.index(missing)].error(f"the {name} is missing. {repair}")
    if name in LABELS:
        return as_labels(texts)
    if name == "degree":
        texts = [text.lstrip("Hh_") for text in texts]
    repair = "If the comma is a decimal mark, pass decimal=','. Else remove it."
    return cells.parse(texts, lines.__getitem__, decimal, repair)


def _refuse_sections(lines: Lines) -> None:
    """Comments such as "# dim 1" divide a file into degrees, which `degree=` would merge."""
    headings = [i for i in lines.holding("#") if _SECTION.match(lines[i].text)]
    if len(headings) > 1:
        raise lines[headings[1]].error(
            "a second degree starts here. Put each bar's degree in a column, or save each degree "
            "in its own file."
        )
