"""A named column of a table: CSV with commas, semicolons or tabs, and a header."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from nmtkit.errors import InputError, suggest
from nmtkit.text.lines import COMPRESSED_SUFFIXES, MAX_LINE_CHARACTERS, display_name, normalize, read_lines

_DELIMITERS = ",;\t"
_HEADER_WITHIN_LINES = 10  # a spreadsheet may put a title above it
_STARTS_WITH_A_QUOTATION = re.compile(r'(?:^|(?<=\t))"(?:[^"\t]|"")*+"[^\t]+')


class _Row(NamedTuple):
    line: int
    """The last that it takes up."""
    delimiter: str
    cells: list[str]

    @property
    def width(self) -> int:
        return max((place for place, cell in enumerate(self.cells, 1) if cell), default=0)

    def places(self, column: str) -> list[int]:
        exact = [place for place, cell in enumerate(self.cells) if cell == column]
        return exact or [place for place, cell in enumerate(self.cells) if cell.lower() == column.lower()]


def read_texts(path: Path, column: str | None, encoding: str | None) -> Iterator[str]:
    """Normalized texts: the cells of a column or, with none named, the lines.

    A .txt file without that column gives its lines too, so that it can go with a table.
    """
    name = display_name(path)
    suffix = ["", *(one for one in map(str.lower, path.suffixes) if one not in COMPRESSED_SUFFIXES)][-1]
    # The csv module would end a row at a stray CR.
    lines: Iterator[str] = (line.replace("\r", " ") for line in read_lines(path, encoding))
    if column is None:
        if suffix in (".csv", ".tsv"):
            raise InputError(
                f"{name} is a table. Name the column with the text, with --column (data.column in a recipe). "
                f"Its line 1 is: {next(lines, ''):.200}"
            )
        return map(normalize, lines)

    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS * _HEADER_WITHIN_LINES))
    head, column = list(itertools.islice(lines, _HEADER_WITHIN_LINES)), normalize(column)
    readings = [_read_head(head, delimiter) for delimiter in _DELIMITERS]
    header = _find_header(readings, column)
    if suffix in (".txt", ".text") and not (header and header.width > 1):
        return map(normalize, itertools.chain(head, lines))
    if header is None:
        raise _missing(readings, column, name)
    return map(normalize, _read_cells(itertools.chain(head[header.line :], lines), header, column, name))


def _read_head(lines: list[str], delimiter: str) -> list[_Row]:
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
    rows = [_Row(reader.line_num, delimiter, list(map(normalize, cells))) for cells in reader]
    return [row for row in rows if row.width and not row.cells[0].startswith("sep=")]


def _find_header(readings: list[list[_Row]], column: str) -> _Row | None:
    """The widest row that names the column. Only a narrower one, a title, may stand above it."""
    candidates = [
        row
        for rows in readings
        for number, row in enumerate(rows)
        if row.places(column) and all(above.width < max(2, row.width) for above in rows[:number])
    ]
    header = max(candidates, key=lambda row: row.width, default=None)
    if header and header.width == 1:  # it may only be the title of a table that lacks the column
        for rows in readings:
            widths = [len(row.cells) for row in rows if row.line > header.line and row.width > 1]
            if 1 < len(widths) == sum(row.line > header.line for row in rows) and len(set(widths)) == 1:
                return None
    return header


def _missing(readings: list[list[_Row]], column: str, name: str) -> InputError:
    tops = (next((row for row in rows if row.width > 1), rows[0]) for rows in readings if rows)
    if (top := max(tops, key=lambda row: row.width, default=None)) is None:
        return InputError(f"{name}, line 1: there is no header, so no column {column!r}.")
    names = [f"{cell:.40}" for cell in top.cells[:40] if cell]
    return InputError(f"{name}, line {top.line}: there is no column {column!r}. {suggest(column, names)}")


def _quote_quotations(line: str, tabs: int) -> str:
    """Many files with tabs quote nothing. A cell that goes on after its closing quote means its quotes."""
    if line.count("\t") != tabs:
        return line
    return _STARTS_WITH_A_QUOTATION.sub(lambda cell: '"' + cell[0].replace('"', '""') + '"', line)


def _read_cells(lines: Iterable[str], header: _Row, column: str, name: str) -> Iterator[str]:
    """A cell for each row that is not blank."""
    place, *others = header.places(column)
    if others:
        raise InputError(f"{name}, line {header.line}: {len(others) + 1} columns are named {column!r}.")
    size = len(header.cells)
    # With nothing to part, a comma may well be left unquoted.
    delimiter = header.delimiter if size > 1 else "\0"
    if delimiter == "\t":
        lines = (_quote_quotations(line, size - 1) for line in lines)
    rows = csv.reader(
        (f"{line}\n" for line in lines), delimiter=delimiter, strict=True, skipinitialspace=True
    )
    start = header.line + 1
    try:
        for row in rows:
            if delimiter == "\t" and any(re.search("\n.*\t", cell) for cell in row):
                raise csv.Error("a quote takes in the next row")
            if any(map(str.strip, row)):
                if len(row) <= place or any(map(str.strip, row[size:])):
                    raise InputError(
                        f"{name}, line {start}: this row has {len(row)} cells, and the header {size}. "
                        f"A cell that holds a {delimiter!r} or a line end needs double quotes around it."
                    )
                yield row[place]
            start = header.line + rows.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{name}, line {start}: the double quotes of this row do not pair up ({error}). "
            'Inside a quoted cell, one is written twice: "".'
        ) from None
