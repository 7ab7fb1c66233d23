"""A named column of a table: CSV with commas, semicolons or tabs, and a header."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from nmtkit.errors import InputError, suggest
from nmtkit.text.lines import COMPRESSED_SUFFIXES, MAX_LINE_CHARACTERS, display_name, normalize, read_lines

_DELIMITERS = ",;\t"
_HEADER_WITHIN_LINES = 10  # a spreadsheet may put a title above it


def _suffix(path: Path) -> str:
    suffixes = [suffix for suffix in map(str.lower, path.suffixes) if suffix not in COMPRESSED_SUFFIXES]
    return suffixes[-1] if suffixes else ""


def read_texts(path: Path, column: str | None, encoding: str | None) -> Iterator[str]:
    """Normalized texts: the cells of a column or, with none named and in any .txt file, the lines."""
    if column and _suffix(path) != ".txt":
        return map(normalize, read_column(read_lines(path, encoding), column, display_name(path)))
    if _suffix(path) in (".csv", ".tsv"):
        header = next(read_lines(path, encoding), "")
        raise InputError(
            f"{path} is a table. Name the column with the text, with --column (data.column in a recipe). "
            f"Its line 1 is: {header:.200}"
        )
    return map(normalize, read_lines(path, encoding))


def _cells(line: str, delimiter: str) -> list[str]:
    return [normalize(cell) for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def _find_header(lines: Iterable[str], column: str, name: str) -> tuple[int, str, list[str]]:
    """Its line number, the delimiter and its cells."""
    above = []
    for number, line in enumerate(itertools.islice(lines, _HEADER_WITHIN_LINES), 1):
        readings = {delimiter: _cells(line, delimiter) for delimiter in _DELIMITERS}
        for delimiter, cells in readings.items():
            if column.casefold() in map(str.casefold, cells):
                return number, delimiter, cells
        if names := [f"{cell:.40}" for cell in max(readings.values(), key=len)[:40] if cell]:
            above.append((number, names))
    if not above:
        raise InputError(f"{name}, line 1: there is no header, so no column {column!r}.")
    number, names = next((row for row in above if len(row[1]) > 1), above[0])
    raise InputError(f"{name}, line {number}: there is no column {column!r}. {suggest(column, names)}")


def read_column(lines: Iterable[str], column: str, name: str) -> Iterator[str]:
    """A cell for each row that is not blank. The name's case matters only between two that differ in it."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS + 1))
    lines = (re.sub("[\r\0]", " ", line) for line in lines)  # the csv module would end a row at a stray CR
    column = normalize(column)
    top, delimiter, header = _find_header(lines, column, name)
    places = [place for place, cell in enumerate(header) if cell == column] or [
        place for place, cell in enumerate(header) if cell.casefold() == column.casefold()
    ]
    if len(places) > 1:
        raise InputError(
            f"{name}, line {top}: {len(places)} columns are named {column!r}. Rename the others."
        )

    if len(header) == 1:  # with nothing to part, a comma may well be left unquoted
        delimiter = "\0"
    rows = csv.reader(
        (f"{line}\n" for line in lines), delimiter=delimiter, strict=True, skipinitialspace=True
    )
    start = top + 1
    try:
        for row in rows:
            if any(map(str.strip, row)):
                if len(row) <= places[0] or any(map(str.strip, row[len(header) :])):
                    raise InputError(
                        f"{name}, line {start}: this row has {len(row)} cells, and the header {len(header)}. "
                        f"A cell that holds a {delimiter!r} or a line end needs double quotes around it."
                    )
                yield row[places[0]]
            start = top + rows.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{name}, line {start}: the double quotes of this row do not pair up ({error}). "
            'Inside a quoted cell, one is written twice: "".'
        ) from None
