"""Parallel text in two columns of a table. What the first rows leave in doubt is refused, or warned of."""

import itertools
import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nmtkit.errors import InputError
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

_CHOOSE = "--columns (data.columns in a recipe)"
_TITLE_ROWS = 2  # of several cells each


class _Layout(NamedTuple):
    delimiter: str
    header: Row | None
    places: list[int]
    size: int


def read_table(
    lines: Iterator[str], name: str, suffix: str, languages: tuple[str, str], columns: Sequence[str] | None
) -> Iterator[tuple[str, str]]:
    head = look_ahead(lines)
    if not any(map(str.strip, head)) and not any(map(str.strip, lines)):
        return
    delimiter, header, places, size = _find_layout(head, name, suffix, languages, columns)
    # A cell too many or too few means that text has shifted. Only unused columns could hide that.
    crowded = header is not None and sum(map(bool, header.cells)) > 2
    open_ended = bool(columns) and delimiter == "\t" and not header
    fewest, skipped = (
        header.width if header and crowded else max(places) + 1,
        header.last_line if header else 0,
    )
    for row in read_rows(itertools.chain(head[skipped:], lines), delimiter, name, skipped + 1):
        count = len(row.cells)
        if count < fewest or (count > size and (crowded or row.width > size) and not open_ended):
            raise too_wide_or_narrow(row, size, delimiter, name)
        left, right = row.cells[places[0]], row.cells[places[1]]
        if header and (left, right) == (header.cells[places[1]], header.cells[places[0]]):
            raise InputError(
                f"{name}, line {row.first_line}: a second header has the columns in another order."
            )
        if not (header and row.cells == header.cells):  # files joined by `cat` repeat it
            yield left, right


def _find_layout(
    head: list[str], name: str, suffix: str, languages: tuple[str, str], columns: Sequence[str] | None
) -> _Layout:
    readings = {delimiter: try_rows(head, delimiter) for delimiter in DELIMITERS}
    numbers = (
        [int(column) - 1 for column in columns] if columns and all(map(str.isdecimal, columns)) else None
    )
    for delimiter, rows in readings.items():
        for title, (top, below) in enumerate(_possible_headers(rows)):
            if title > _TITLE_ROWS or (title and not below[1:]):
                break
            try:
                places = find_columns(top.cells, languages, None if numbers else columns)
            except ValueError as error:
                if not numbers:
                    raise InputError(f"{name}, line {top.first_line}: {error}.") from None
                places = numbers
            if (places and not _repeats(top, below, places)) or (numbers and _names_languages(top, below)):
                if title:
                    logger.warning(
                        f"{name}: line {top.first_line} is the header, so what is above it is left out."
                    )
                return _checked(_Layout(delimiter, top, numbers or places or [], len(top.cells)), top, name)

    delimiter = _choose_delimiter(readings, head, name, suffix)
    rows = readings[delimiter]
    top, below = next(_possible_headers(rows), (rows[0], rows[1:]))
    shown = ", ".join(f"{cell!r:.40}" for cell in top.cells[:10])
    if (columns and not numbers) or _names_languages(top, below):
        raise InputError(
            f"{name}, line {top.first_line}: there are no columns {' and '.join(columns or languages)}, "
            f"but {shown}. Choose two with {_CHOOSE}, by name or number."
        )
    size = statistics.mode(len(row.cells) for row in rows if len(row.cells) > 1)
    # A column counts if most rows fill it. The odd cell beyond is refused when its row is read.
    filled = [
        place
        for place in range(min(size, 1000))
        if 2 * sum(any(row.cells[place : place + 1]) for row in rows) >= len(rows)
    ]
    if not numbers and len(filled) > 2:
        raise InputError(
            f"{name}, line {top.first_line}: there are {len(filled)} columns ({shown}), and no header names "
            f"{' and '.join(languages)}. Choose two with {_CHOOSE}, such as --columns 1,2."
        )
    places = numbers or (filled if len(filled) == 2 else [0, 1])
    _warn_of_a_header(top, rows, places, name)
    return _checked(
        _Layout(delimiter, None, places, size if numbers else places[1] + 1),
        top._replace(cells=[""] * size),
        name,
    )


def _possible_headers(rows: list[Row]) -> Iterator[tuple[Row, list[Row]]]:
    """The first rows that have more than one cell, each with the next few."""
    for number, row in enumerate(rows[:HEADER_WITHIN_LINES]):
        if sum(map(bool, row.cells)) > 1:
            yield row, rows[number + 1 : number + 3]


def _repeats(row: Row, below: list[Row], places: list[int]) -> bool:
    """Some tables name the languages in every row."""
    return bool(below) and all(
        other.cells[place : place + 1] == row.cells[place : place + 1] for other in below for place in places
    )


def _names_languages(row: Row, below: list[Row]) -> bool:
    places = {known_language(cell): place for place, cell in enumerate(row.cells) if len(cell) < 40}
    places.pop(None, None)
    return len(places) > 1 and not _repeats(row, below, list(places.values()))


def _checked(layout: _Layout, top: Row, name: str) -> _Layout:
    if max(layout.places) >= len(top.cells):
        raise InputError(
            f"{name}, line {top.first_line}: there are only {len(top.cells)} columns. Check {_CHOOSE}."
        )
    return layout


def _choose_delimiter(readings: dict[str, list[Row]], head: list[str], name: str, suffix: str) -> str:
    """Tabs are rare in text. A comma or a semicolon has to part the rows alike, and not as prose has them."""
    lines = [line for line in head if line.strip() and not line.startswith("sep=")]

    def evenness(delimiter: str) -> tuple[bool, float]:
        sizes = [len(row.cells) for row in readings[delimiter] if len(row.cells) > 1]
        unspaced = sum(line.count(delimiter) > line.count(delimiter + " ") for line in lines)
        share = sizes.count(statistics.mode(sizes)) / len(readings[delimiter]) if sizes else 0
        return 2 * unspaced > len(lines), share

    tabbed = sum(len(row.cells) > 1 for row in readings["\t"])
    if tabbed and (2 * tabbed >= len(readings["\t"]) or suffix == ".tsv"):
        return "\t"
    best = max(";,", key=evenness)
    unspaced, share = evenness(best)
    if share >= 0.5 and (suffix == ".csv" or (unspaced and share > 0.9)):
        return best
    for delimiter in ",;" * (suffix == ".csv"):  # broken quotes say more than what follows here
        list(read_rows(head[:HEADER_WITHIN_LINES], delimiter, name))
    raise InputError(
        f"{name}, line {head.index(lines[0]) + 1 if lines else 1}: found no tab between two sides, "
        "and it is not CSV, TMX or JSON Lines. For two files, "
        "give their common prefix without the language."
    )


def _warn_of_a_header(top: Row, rows: list[Row], places: list[int], name: str) -> None:
    def is_label(row: Row) -> bool:
        cells = [cell for place, cell in enumerate(row.cells) if place in places]
        return all(cell.count(" ") < 2 and cell[-1:].isalnum() for cell in cells)

    if top is not rows[0] and len(rows[0].cells) > 1:
        logger.warning(
            f"{name}, line {rows[0].first_line}: this is read as a pair with a blank side. "
            "If it is a title, remove it."
        )
    if len(rows) > 2 and is_label(top) and 10 * (sum(map(is_label, rows)) - 1) < len(rows):
        labels = ",".join(f"{top.cells[place]:.40}" for place in places if place < len(top.cells))
        logger.warning(
            f"{name}, line {top.first_line}: this is read as a pair. "
            f"If it is a header, add --columns '{labels}'."
        )
