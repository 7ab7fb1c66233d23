"""Parallel text in a sheet of an Excel workbook."""

import contextlib
import datetime
import itertools
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

from nmtkit.errors import InputError, needing_extra, suggest
from nmtkit.formats.corpus.tables.columns import Wanted
from nmtkit.formats.corpus.tables.layout import Layout, layout_from_content, layout_from_header, pairs_in
from nmtkit.formats.corpus.tables.rows import Row
from nmtkit.formats.files import File, naming_damage, open_binary
from nmtkit.formats.lines import MAX_LINE_CHARACTERS
from nmtkit.system.unicode import normalize_given

MAX_ROWS = 1_048_576  # as in Excel
_LOOK_AHEAD_ROWS = 1000


def read_workbook(file: File, wanted: Wanted) -> Iterator[tuple[str, str]]:
    with needing_extra("tables", f"Reading {file}"):
        import defusedxml  # noqa: F401 (with it, openpyxl refuses XML entities)
        import openpyxl

    with naming_damage(str(file)), open_binary(file) as stream:
        with warnings.catch_warnings(action="ignore"):  # they are about styles and extensions
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
        with contextlib.closing(book):
            sheets = {sheet.title: sheet for sheet in book.worksheets}
            title, layout = _choose_sheet(sheets, str(file), wanted)
            name = f"{file}/{title}"
            skipped = layout.header.last_line if layout.header else 0
            rows = (row for row in _rows(sheets[title], name) if row.first_line > skipped)
            rows = (_padded(row, layout.size) for row in rows)
            yield from filter(any, pairs_in(rows, layout, name))


def _choose_sheet(sheets: dict[str, Any], name: str, wanted: Wanted) -> tuple[str, Layout]:
    """The sheet that the user named, the only one with a table, or the only one whose header fits."""
    if wanted.part and wanted.part not in sheets:
        raise InputError(f"{name} has no sheet {wanted.part!r}. {suggest(wanted.part, sheets)}")
    visible = [title for title, sheet in sheets.items() if sheet.sheet_state == "visible"]
    heads = {title: _head(sheets[title], name) for title in ([wanted.part] if wanted.part else visible)}
    tables = {
        title: rows for title, rows in heads.items() if any(sum(map(bool, row.cells)) > 1 for row in rows)
    }
    if not tables:
        raise InputError(f"{name} has no sheet with two columns of text.")
    layouts = {title: layout_from_header(rows, f"{name}/{title}", wanted) for title, rows in tables.items()}
    title, *others = [title for title, layout in layouts.items() if layout] or tables
    if others:
        raise InputError(
            f"{name} has several sheets: {', '.join([title, *others]):.200}. "
            f"Name one, as in '{name}/{title}'."
        )
    return title, layouts[title] or layout_from_content(tables[title], f"{name}/{title}", wanted)


def _head(sheet: Any, name: str) -> list[Row]:
    rows = list(itertools.islice(_rows(sheet, name), _LOOK_AHEAD_ROWS))
    size = max((len(row.cells) for row in rows), default=0)
    return [_padded(row, size) for row in rows]


def _padded(row: Row, size: int) -> Row:
    return row._replace(cells=row.cells + [""] * (size - len(row.cells)))


def _rows(sheet: Any, name: str) -> Iterator[Row]:
    """The rows that are not blank, each up to its last cell with text."""
    sheet.reset_dimensions()  # some programs declare a wrong size
    for number, cells in enumerate(sheet.iter_rows(), 1):
        if number > MAX_ROWS:
            raise InputError(f"{name} has over {MAX_ROWS:,} rows, which is the limit.")
        if cells and (texts := dict(_texts(cells, f"{name}, line {number}"))):
            yield Row(number, number, [texts.get(index, "") for index in range(max(texts) + 1)])


def _texts(cells: Iterable[Any], location: str) -> Iterator[tuple[int, str]]:
    """The index and the text of each cell that has some. An error, such as #N/A, counts as none."""
    from openpyxl.utils.escape import unescape

    for index, cell in enumerate(cells):
        value = cell.value
        if value is None or cell.data_type == "e":
            continue
        if isinstance(value, datetime.datetime) and value.time() == datetime.time():
            value = value.date()
        if isinstance(value, float):
            value = f"{value:.15g}"  # as Excel shows it
        if len(text := str(value)) > MAX_LINE_CHARACTERS:
            raise InputError(f"{location}: a cell is longer than {MAX_LINE_CHARACTERS:,} characters.")
        if text := normalize_given(unescape(text)):
            yield index, text
