"""Writing TSV files whose text stays text in a spreadsheet."""

import contextlib
import csv
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

Row = Sequence[str | int | float]

_BREAK = re.compile(r"[\t\r\n]")
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")


def _as_text(cell: str) -> str:
    cell = _BREAK.sub(" ", cell)
    return f"'{cell}" if _FORMULA.match(cell) else cell


@contextlib.contextmanager
def tsv_writer(path: Path, header: Sequence[str]) -> Iterator[Callable[[Row], None]]:
    """Write the header, and yield a function that writes one row as one line.

    Text that a spreadsheet would take for a formula gets a leading apostrophe.
    A cell with a quotation mark is quoted, as spreadsheets and `csv.excel_tab` expect.
    """
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, csv.excel_tab, lineterminator="\n")

        def write_row(row: Row) -> None:
            writer.writerow(_as_text(cell) if isinstance(cell, str) else cell for cell in row)

        write_row(header)
        yield write_row
