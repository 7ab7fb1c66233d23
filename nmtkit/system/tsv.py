"""Writing TSV files whose text stays text in a spreadsheet."""

import contextlib
import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TextIO

Row = Sequence[str | int | float]

_BREAK = re.compile(r"[\t\r\n]")
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")


def _as_text(cell: str) -> str:
    cell = _BREAK.sub(" ", cell)
    return f"'{cell}" if _FORMULA.match(cell) else cell


def without_guard(cell: str) -> str:
    """A cell's text without the apostrophe that kept a spreadsheet from running it."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def _row_writer(file: TextIO) -> Callable[[Row], None]:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe.

    A cell with a quotation mark is quoted, as spreadsheets and `csv.excel_tab` expect.
    """
    writer = csv.writer(file, csv.excel_tab, lineterminator="\n")
    return lambda row: writer.writerow(_as_text(cell) if isinstance(cell, str) else cell for cell in row)


@contextlib.contextmanager
def tsv_writer(path: Path, header: Sequence[str]) -> Iterator[Callable[[Row], None]]:
    """Write the header, and yield a function that writes one row as one line."""
    with path.open("w", encoding="utf-8", newline="") as file:
        write_row = _row_writer(file)
        write_row(header)
        yield write_row


def as_tsv(header: Sequence[str], rows: Iterable[Row]) -> str:
    file = io.StringIO()
    write_row = _row_writer(file)
    for row in (header, *rows):
        write_row(row)
    return file.getvalue()
