"""Parallel text in a table that is a text file: TSV, CSV, or `source ||| target`."""

import itertools
import statistics
from collections.abc import Iterable, Iterator

from nmtkit.errors import InputError
from nmtkit.formats.corpus.tables.columns import Wanted
from nmtkit.formats.corpus.tables.layout import Layout, layout_from_content, layout_from_header, pairs_in
from nmtkit.formats.corpus.tables.rows import (
    BARS,
    DELIMITERS,
    HEADER_WITHIN_LINES,
    Row,
    look_ahead,
    read_rows,
    too_wide_or_narrow,
    try_rows,
)


def read_delimited(lines: Iterator[str], name: str, suffix: str, wanted: Wanted) -> Iterator[tuple[str, str]]:
    head = look_ahead(lines)
    if not any(map(str.strip, head)) and not any(map(str.strip, lines)):
        return
    delimiter, layout = _find_layout(head, name, suffix, wanted)
    skipped = layout.header.last_line if layout.header else 0
    rows = read_rows(itertools.chain(head[skipped:], lines), delimiter, name, skipped + 1)
    may_be_wider = bool(wanted.columns) and delimiter == "\t" and not layout.header
    yield from pairs_in(_of_even_width(rows, layout, delimiter, name, may_be_wider), layout, name)


def _of_even_width(
    rows: Iterable[Row], layout: Layout, delimiter: str, name: str, may_be_wider: bool
) -> Iterator[Row]:
    """Refuse a row with a cell too many or too few. Its text has shifted, perhaps into an unused column."""
    min_cells = max(layout.indices) + 1
    if layout.has_unused_columns:
        min_cells = max(min_cells, layout.header.width if layout.header else layout.size)
    for row in rows:
        count = len(row.cells)
        is_wider = count > layout.size and (layout.has_unused_columns or row.width > layout.size)
        if count < min_cells or (is_wider and not may_be_wider):
            raise too_wide_or_narrow(row, layout.size, delimiter, name)
        yield row


def _find_layout(head: list[str], name: str, suffix: str, wanted: Wanted) -> tuple[str, Layout]:
    rows_by_delimiter = {delimiter: try_rows(head, delimiter) for delimiter in (*DELIMITERS, BARS, "|")}
    for delimiter, rows in rows_by_delimiter.items():
        if layout := layout_from_header(rows, name, wanted):
            return delimiter, layout
    delimiter = _choose_delimiter(rows_by_delimiter, head, name, suffix)
    return delimiter, layout_from_content(rows_by_delimiter[delimiter], name, wanted)


def _choose_delimiter(
    rows_by_delimiter: dict[str, list[Row]], head: list[str], name: str, suffix: str
) -> str:
    """Prefer tabs, then bars. A comma or semicolon has to split rows evenly, mostly without a space."""
    lines = [line for line in head if line.strip() and not line.startswith("sep=")]

    def evenness(delimiter: str) -> tuple[bool, float]:
        sizes = [len(row.cells) for row in rows_by_delimiter[delimiter] if len(row.cells) > 1]
        unspaced = sum(line.count(delimiter) > line.count(delimiter + " ") for line in lines)
        share = sizes.count(statistics.mode(sizes)) / len(rows_by_delimiter[delimiter]) if sizes else 0
        return 2 * unspaced > len(lines), share

    tabbed = sum(len(row.cells) > 1 for row in rows_by_delimiter["\t"])
    if tabbed and (2 * tabbed >= len(rows_by_delimiter["\t"]) or suffix == ".tsv"):
        return "\t"
    if 2 * sum(BARS in line for line in lines) > len(lines):
        return BARS
    best = max(";,", key=evenness)
    unspaced, share = evenness(best)
    if share >= 0.5 and (suffix == ".csv" or (unspaced and share > 0.9)):
        return best
    if evenness("|")[1] > 0.9:
        return "|"
    if suffix == ".csv":  # report broken quotes, if there are any, rather than the general error below
        for delimiter in ",;":
            list(read_rows(head[:HEADER_WITHIN_LINES], delimiter, name))
    raise InputError(
        f"{name}, line {head.index(lines[0]) + 1 if lines else 1}: found no tab between two sides, "
        "and it is not CSV or another format of corpus. For two files, "
        "give their common prefix without the language, or both names with a comma between them."
    )
