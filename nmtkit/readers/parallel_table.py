"""Parallel text in two columns of a table. An unclear layout gives an error or a warning."""

import itertools
import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nmtkit.errors import InputError, MissingLanguageError, option
from nmtkit.readers.columns import find_columns
from nmtkit.readers.languages import known_language
from nmtkit.readers.rows import (
    DELIMITERS,
    HEADER_WITHIN_LINES,
    Row,
    look_ahead,
    read_rows,
    too_wide_or_narrow,
    try_rows,
)
from nmtkit.system.log import logger

_MAX_TITLE_ROWS = 2  # the most rows of several cells that may stand above the header


class _Layout(NamedTuple):
    delimiter: str
    header: Row | None
    indices: list[int]
    size: int


def read_table(
    lines: Iterator[str],
    name: str,
    suffix: str,
    languages: tuple[str, str],
    columns: Sequence[str] | None,
    has_header: bool | None = None,
) -> Iterator[tuple[str, str]]:
    head = look_ahead(lines)
    if not any(map(str.strip, head)) and not any(map(str.strip, lines)):
        return
    delimiter, header, indices, size = _find_layout(head, name, suffix, languages, columns, has_header)
    # A cell too many or too few means that text has shifted. With unused columns, that could go unnoticed.
    has_unused_columns = header is not None and sum(map(bool, header.cells)) > 2
    open_ended = bool(columns) and delimiter == "\t" and not header
    min_cells = header.width if header and has_unused_columns else max(indices) + 1
    skipped = header.last_line if header else 0
    for row in read_rows(itertools.chain(head[skipped:], lines), delimiter, name, skipped + 1):
        count = len(row.cells)
        if count < min_cells or (
            count > size and (has_unused_columns or row.width > size) and not open_ended
        ):
            raise too_wide_or_narrow(row, size, delimiter, name)
        left, right = row.cells[indices[0]], row.cells[indices[1]]
        if header and (left, right) == (header.cells[indices[1]], header.cells[indices[0]]):
            raise InputError(
                f"{name}, line {row.first_line}: a second header has the columns in another order."
            )
        if not (header and row.cells == header.cells):  # files joined by `cat` repeat it
            yield left, right


def _find_layout(
    head: list[str],
    name: str,
    suffix: str,
    languages: tuple[str, str],
    columns: Sequence[str] | None,
    has_header: bool | None,
) -> _Layout:
    rows_by_delimiter = {delimiter: try_rows(head, delimiter) for delimiter in DELIMITERS}
    numbers = (
        [int(column) - 1 for column in columns] if columns and all(map(str.isdecimal, columns)) else None
    )
    for delimiter, rows in rows_by_delimiter.items():
        for title, (top, below) in enumerate(_possible_headers(rows)):
            if has_header is False or title > _MAX_TITLE_ROWS or (title and not below[1:]):
                break
            try:
                indices = find_columns(top.cells, languages, None if numbers else columns)
            except ValueError as error:
                if not numbers:
                    raise InputError(f"{name}, line {top.first_line}: {error}.") from None
                indices = numbers
            if (indices and not _repeats(top, below, indices)) or (numbers and _names_languages(top, below)):
                if title:
                    logger.warning(
                        f"{name}: line {top.first_line} is the header, so what is above it is left out."
                    )
                return _checked(_Layout(delimiter, top, numbers or indices or [], len(top.cells)), top, name)

    delimiter = _choose_delimiter(rows_by_delimiter, head, name, suffix)
    rows = rows_by_delimiter[delimiter]
    top, below = next(_possible_headers(rows), (rows[0], rows[1:]))
    shown = ", ".join(f"{cell!r:.40}" for cell in top.cells[:10])
    if (columns and not numbers) or (has_header is None and _names_languages(top, below)):
        raise (InputError if columns else MissingLanguageError)(
            f"{name}, line {top.first_line}: there are no columns {' and '.join(columns or languages)}, "
            f"but {shown}. Choose two with {option('columns')}, by name or number."
        )
    size = statistics.mode(len(row.cells) for row in rows if len(row.cells) > 1)
    # A column counts if most rows fill it. A stray cell beyond them is refused when its row is read.
    filled = [
        index
        for index in range(min(size, 1000))
        if 2 * sum(any(row.cells[index : index + 1]) for row in rows) >= len(rows)
    ]
    if not numbers and len(filled) > 2:
        raise InputError(
            f"{name}, line {top.first_line}: there are {len(filled)} columns ({shown}), and no header names "
            f"{' and '.join(languages)}. Choose two with {option('columns')}, such as 1,2."
        )
    indices = numbers or (filled if len(filled) == 2 else [0, 1])
    if has_header is None:
        _warn_of_a_header(top, rows, indices, name)
    return _checked(
        _Layout(delimiter, top if has_header else None, indices, size if numbers else indices[1] + 1),
        top._replace(cells=[""] * size),
        name,
    )


def _possible_headers(rows: list[Row]) -> Iterator[tuple[Row, list[Row]]]:
    """The first rows that have more than one cell, each with the next few."""
    for number, row in enumerate(rows[:HEADER_WITHIN_LINES]):
        if sum(map(bool, row.cells)) > 1:
            yield row, rows[number + 1 : number + 3]


def _repeats(row: Row, below: list[Row], indices: list[int]) -> bool:
    """Whether the rows below repeat these cells, as when every row names the languages."""
    return bool(below) and all(
        other.cells[index : index + 1] == row.cells[index : index + 1] for other in below for index in indices
    )


def _names_languages(row: Row, below: list[Row]) -> bool:
    indices = {known_language(cell): index for index, cell in enumerate(row.cells) if len(cell) < 40}
    indices.pop(None, None)
    return len(indices) > 1 and not _repeats(row, below, list(indices.values()))


def _checked(layout: _Layout, top: Row, name: str) -> _Layout:
    if max(layout.indices) >= len(top.cells):
        raise InputError(
            f"{name}, line {top.first_line}: there are only {len(top.cells)} columns. "
            f"Check {option('columns')}."
        )
    return layout


def _choose_delimiter(
    rows_by_delimiter: dict[str, list[Row]], head: list[str], name: str, suffix: str
) -> str:
    """Prefer tabs. A comma or semicolon has to split rows evenly, mostly with no space after it."""
    lines = [line for line in head if line.strip() and not line.startswith("sep=")]

    def evenness(delimiter: str) -> tuple[bool, float]:
        sizes = [len(row.cells) for row in rows_by_delimiter[delimiter] if len(row.cells) > 1]
        unspaced = sum(line.count(delimiter) > line.count(delimiter + " ") for line in lines)
        share = sizes.count(statistics.mode(sizes)) / len(rows_by_delimiter[delimiter]) if sizes else 0
        return 2 * unspaced > len(lines), share

    tabbed = sum(len(row.cells) > 1 for row in rows_by_delimiter["\t"])
    if tabbed and (2 * tabbed >= len(rows_by_delimiter["\t"]) or suffix == ".tsv"):
        return "\t"
    best = max(";,", key=evenness)
    unspaced, share = evenness(best)
    if share >= 0.5 and (suffix == ".csv" or (unspaced and share > 0.9)):
        return best
    if suffix == ".csv":  # report broken quotes, if there are any, rather than the general error below
        for delimiter in ",;":
            list(read_rows(head[:HEADER_WITHIN_LINES], delimiter, name))
    raise InputError(
        f"{name}, line {head.index(lines[0]) + 1 if lines else 1}: found no tab between two sides, "
        "and it is not CSV, TMX or JSON Lines. For two files, "
        "give their common prefix without the language."
    )


def _warn_of_a_header(top: Row, rows: list[Row], indices: list[int], name: str) -> None:
    def is_label(row: Row) -> bool:
        cells = [cell for index, cell in enumerate(row.cells) if index in indices]
        return all(cell.count(" ") < 2 and cell[-1:].isalnum() for cell in cells)

    if top is not rows[0] and len(rows[0].cells) > 1:
        logger.warning(
            f"{name}, line {rows[0].first_line}: this is read as a pair with a blank side. "
            "If it is a title, remove it."
        )
    if len(rows) > 2 and is_label(top) and 10 * (sum(map(is_label, rows)) - 1) < len(rows):
        labels = ",".join(f"{top.cells[index]:.40}" for index in indices if index < len(top.cells))
        logger.warning(
            f"{name}, line {top.first_line}: this is read as a pair. "
            f"If it is a header, add {option('columns')} '{labels}'."
        )
