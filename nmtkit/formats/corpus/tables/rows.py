"""Reading the rows of CSV and TSV. Many TSV files do not quote cells, so quoting is detected."""

import contextlib
import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from nmtkit.errors import InputError
from nmtkit.formats.lines import MAX_LINE_CHARACTERS
from nmtkit.system.log import logger
from nmtkit.system.unicode import normalize

DELIMITERS = "\t;,"
BARS = "|||"  # as fast_align and other aligners separate the sides
HEADER_WITHIN_LINES = 10  # a spreadsheet may put a title above it

_LOOK_AHEAD_LINES, _LOOK_AHEAD_CHARACTERS = 1000, 1_000_000
_QUOTED = r' *+"((?:[^"]++|"")*+)"'
_CELL = re.compile(rf"(?:{_QUOTED}|([^\t\n]*+))[\t\n]")
_QUOTATION = re.compile(r'(?:^|(?<=\t))"(?:[^"\t]++|"")*+"[^\t]+')


class Row(NamedTuple):
    first_line: int
    last_line: int
    cells: list[str]
    """The normalized text of each cell."""

    @property
    def width(self) -> int:
        """The number of cells up to the last one with text."""
        return max((index for index, cell in enumerate(self.cells, 1) if cell), default=0)


def look_ahead(lines: Iterator[str]) -> list[str]:
    """Take the next lines, as many as are needed to detect a table's layout."""
    block = []
    size = 0
    for line in itertools.islice(lines, _LOOK_AHEAD_LINES):
        block.append(line)
        size += len(line)
        if size > _LOOK_AHEAD_CHARACTERS:
            break
    return block


def _quotes_cells(lines: list[str]) -> bool | None:
    """Whether a program has quoted these tab-separated cells. None if that is unclear."""
    cells = _CELL.findall("\n".join(lines) + "\n")
    quoted, plain = ([cell[kind] for cell in cells if cell[kind]] for kind in (0, 1))
    regular = len({line.count("\t") for line in lines if line.strip()}) == 1
    if regular and any(re.search("[\t\n]", cell) for cell in quoted):
        return False  # literal quotes in two different cells only look like a pair
    needing_quotes = sum(1 for cell in quoted if re.search('["\t\r\n]', cell))
    unquoted_with_quotes = sum(1 for cell in plain if '"' in cell)
    if needing_quotes or unquoted_with_quotes:
        return needing_quotes >= unquoted_with_quotes
    # Some programs quote all text, and Excel all text that has a comma.
    all_text_quoted = quoted and not any(re.search(r"[^\W\d]", cell) for cell in plain)
    with_commas = (
        len(quoted) > 2
        and all("," in cell or ";" in cell for cell in quoted)
        and not any("," in cell for cell in plain)
    )
    return True if all_text_quoted or with_commas else None


def _tab_rows(lines: Iterator[str], name: str, number: int, *, quiet: bool) -> Iterator[Row]:
    quoting = None
    while block := look_ahead(lines):
        if quoting is None and any('"' in line for line in block):
            if quoting := _quotes_cells(block):
                yield from _quoted_rows(itertools.chain(block, lines), "\t", name, number)
                return
            if quoting is None and not quiet:
                quiet = True
                first = next(index for index, line in enumerate(block, number) if '"' in line)
                logger.warning(
                    f"{name}, line {first}: the double quotes around a cell are read as text. "
                    "If a spreadsheet added them, save the file as CSV."
                )
        for line in block:
            yield Row(number, number, list(map(normalize, line.split("\t"))))
            number += 1


def _quoted_rows(lines: Iterable[str], delimiter: str, name: str, number: int) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    start = number

    def prepared() -> Iterator[str]:
        for current, line in enumerate(lines, number):
            if delimiter == "\t" and current == start and line.count('"') % 2 == 0:
                # If a cell goes on after its closing quote, its quotes are text, so escape them.
                line = _QUOTATION.sub(lambda cell: '"' + cell[0].replace('"', '""') + '"', line)
            yield line.replace("\r", " ").rstrip(" ") + "\n"  # the csv module would end a row at a stray CR

    reader = csv.reader(prepared(), delimiter=delimiter, strict=True, skipinitialspace=True)
    try:
        for cells in reader:
            if delimiter == "\t" and any("\t" in cell.partition("\n")[2] for cell in cells):
                raise csv.Error("a quoted cell runs into the next row")
            yield Row(start, number + reader.line_num - 1, list(map(normalize, cells)))
            start = number + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{name}, line {start}: the double quotes of this row do not pair up ({error}). "
            'Inside a quoted cell, one is written twice: "".'
        ) from None


def read_rows(
    lines: Iterable[str], delimiter: str, name: str, first_line: int = 1, *, quiet: bool = False
) -> Iterator[Row]:
    """Read the rows of a table, without the blank ones."""
    if delimiter == "\t":
        rows = _tab_rows(iter(lines), name, first_line, quiet=quiet)
    elif delimiter == BARS:
        rows = (
            Row(number, number, list(map(normalize, line.split(BARS))))
            for number, line in enumerate(lines, first_line)
        )
    else:
        rows = _quoted_rows(lines, delimiter, name, first_line)
    return (
        row
        for row in rows
        if any(row.cells) and not (row.first_line == 1 and row.cells[0].startswith("sep="))
    )


def try_rows(lines: list[str], delimiter: str) -> list[Row]:
    """The rows up to the first error, to test whether the delimiter is right."""
    rows = []
    with contextlib.suppress(InputError):
        for row in read_rows(lines, delimiter, "", quiet=True):
            rows.append(row)
    return rows


def too_wide_or_narrow(row: Row, size: int, delimiter: str, name: str) -> InputError:
    what = "tab" if delimiter == "\t" else repr(delimiter)
    if len(row.cells) == 1:
        remedy = "Remove it if it is a title or a note. Otherwise, a side or a separator is missing"
    elif delimiter == BARS:
        remedy = f"{BARS} has to stand between the two sides, and nowhere else"
    else:
        remedy = f"A cell that holds a {what} or a line end needs double quotes around it"
    return InputError(
        f"{name}, line {row.first_line}: this row has {len(row.cells)} cells, and the table {size}. {remedy}."
    )
