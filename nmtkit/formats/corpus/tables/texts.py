"""Reading one named column of a table: CSV with commas, semicolons or tabs, and a header."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

from nmtkit.errors import InputError, option, suggest
from nmtkit.formats.corpus.tables.columns import indices_named
from nmtkit.formats.corpus.tables.rows import (
    DELIMITERS,
    HEADER_WITHIN_LINES,
    Row,
    read_rows,
    too_wide_or_narrow,
    try_rows,
)
from nmtkit.formats.files import display_name, suffix_of
from nmtkit.formats.lines import read_lines
from nmtkit.system.unicode import normalize

RowsByDelimiter = dict[str, list[Row]]
"""A table's first rows, as each possible delimiter would split them."""


def read_texts(path: Path, column: str | None, encoding: str | None) -> Iterator[str]:
    """Normalized texts: the cells of a column or, with none named, the lines.

    A .txt file without that column gives its lines too, so that it can be given together with a table.
    """
    name = display_name(path)
    suffix = suffix_of(path)
    lines = read_lines(path, encoding)
    if column is None:
        if suffix in (".csv", ".tsv"):
            raise InputError(
                f"{name} is a table. Name the column with the text, with {option('column')}. "
                f"Its line 1 is: {next(lines, ''):.200}"
            )
        return map(normalize, lines)

    head = list(itertools.islice(lines, HEADER_WITHIN_LINES))
    column = normalize(column)
    rows_by_delimiter = {delimiter: try_rows(head, delimiter) for delimiter in DELIMITERS}
    found = _find_header(rows_by_delimiter, column)
    if suffix in (".txt", ".text") and not (found and found[1].width > 1):
        return map(normalize, itertools.chain(head, lines))
    if found is None:
        raise _missing_column_error(rows_by_delimiter, column, name)
    return _read_cells(itertools.chain(head, lines), *found, column, name)


def _find_header(rows_by_delimiter: RowsByDelimiter, column: str) -> tuple[str, Row] | None:
    """The widest row that names the column. Only a narrower one, a title, may stand above it."""
    candidates = [
        (delimiter, row)
        for delimiter, rows in rows_by_delimiter.items()
        for number, row in enumerate(rows)
        if indices_named(row.cells, column)
        and all(above.width < max(2, row.width) for above in rows[:number])
    ]
    found = max(candidates, key=lambda candidate: candidate[1].width, default=None)
    if found and found[1].width == 1:  # it may only be the title of a table that lacks the column
        for rows in rows_by_delimiter.values():
            below = [row for row in rows if row.first_line > found[1].last_line]
            if (
                len(below) > 1
                and all(row.width > 1 for row in below)
                and len({len(row.cells) for row in below}) == 1
            ):
                return None
    return found


def _missing_column_error(rows_by_delimiter: RowsByDelimiter, column: str, name: str) -> InputError:
    tops = (
        next((row for row in rows if row.width > 1), rows[0]) for rows in rows_by_delimiter.values() if rows
    )
    if (top := max(tops, key=lambda row: row.width, default=None)) is None:
        return InputError(f"{name}, line 1: there is no header, so no column {column!r}.")
    names = [f"{cell:.40}" for cell in top.cells[:40] if cell]
    return InputError(
        f"{name}, line {top.first_line}: there is no column {column!r}. {suggest(column, names)}"
    )


def _read_cells(lines: Iterable[str], delimiter: str, header: Row, column: str, name: str) -> Iterator[str]:
    index, *others = indices_named(header.cells, column)
    if others:
        raise InputError(f"{name}, line {header.first_line}: {len(others) + 1} columns are named {column!r}.")
    size = len(header.cells)
    # A table of one column may leave commas unquoted, so nothing is split.
    delimiter = delimiter if size > 1 else "\0"
    for row in read_rows(
        itertools.islice(lines, header.last_line, None), delimiter, name, header.last_line + 1
    ):
        if len(row.cells) <= index or row.width > size:
            raise too_wide_or_narrow(row, size, delimiter, name)
        yield row.cells[index]
