"""Finding a table's header and its two sides, from its first rows. An unclear layout gives a message."""

import re
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from nmtkit.errors import InputError, MissingLanguageError, option
from nmtkit.formats.corpus.labels import is_language_name, known_language
from nmtkit.formats.corpus.tables.columns import (
    Wanted,
    find_columns,
    find_columns_by_one_language,
    looks_like_label,
)
from nmtkit.formats.corpus.tables.rows import HEADER_WITHIN_LINES, Row
from nmtkit.system.log import logger

_MAX_TITLE_ROWS = 2  # the most rows of several cells that may stand above the header
_MAX_COLUMNS = 1000
_NUMBER = re.compile(r"\d[\d.,]*")
_NOT_A_SENTENCE = re.compile(r"[\W\d_]*|https?://\S*")


class Layout(NamedTuple):
    header: Row | None
    indices: list[int]
    """The columns of the two sides."""
    size: int
    """The number of cells in a row."""
    has_unused_columns: bool = False


def layout_from_header(rows: list[Row], name: str, wanted: Wanted) -> Layout | None:
    """The layout, if one of the first rows is a header that shows it."""
    if wanted.has_header is False:
        return None
    for titles, (top, below) in enumerate(_possible_headers(rows)):
        if titles > _MAX_TITLE_ROWS or (titles and not below[1:]):
            break
        if indices := _columns_under(top, below, name, wanted):
            if titles:
                logger.warning(
                    f"{name}: line {top.first_line} is the header, so what is above it is left out."
                )
            return _with_header(top, indices, name, wanted)
    return None


def layout_from_content(rows: list[Row], name: str, wanted: Wanted) -> Layout:
    """The layout of a table in which no header names both sides."""
    top, below = next(_possible_headers(rows), (rows[0], rows[1:]))
    if wanted.has_header is not False and not wanted.columns:
        indices = find_columns_by_one_language(_labels(top, below), wanted.languages)
        if indices and not _repeats(top, below, indices):
            return _with_header(top, indices, name, wanted)
    shown = ", ".join(f"{cell!r:.40}" for cell in top.cells[:10])
    if (wanted.columns and not wanted.indices) or (
        wanted.has_header is None and _names_languages(top, below)
    ):
        if_a_pair = "" if wanted.columns else f" If this row is a pair, add {_no_header()}."
        raise (InputError if wanted.columns else MissingLanguageError)(
            f"{name}, line {top.first_line}: there are no columns "
            f"{' and '.join(wanted.columns or wanted.languages)}, but {shown}. "
            f"Choose two with {option('columns')}, by name or number.{if_a_pair}"
        )
    size = statistics.mode([len(row.cells) for row in rows if len(row.cells) > 1] or [1])
    # A column counts if most rows fill it. A stray cell beyond them is refused when its row is read.
    filled = [index for index in range(min(size, _MAX_COLUMNS)) if _is_mostly_filled(_column(rows, index))]
    has_notes = not wanted.indices and len(filled) > 2
    if has_notes and [index for index in filled if not _is_metadata(_column(rows, index))] != filled[:2]:
        raise InputError(
            f"{name}, line {top.first_line}: there are {len(filled)} columns ({shown}), and no header names "
            f"{' and '.join(wanted.languages)}. Choose two with {option('columns')}, such as 1,2."
        )
    indices = wanted.indices or (filled[:2] if len(filled) > 1 else [0, 1])
    if wanted.has_header is None:
        _warn_of_a_header(top, rows, indices, name)
    header = top if wanted.has_header else None
    layout = Layout(
        header,
        indices,
        size if wanted.indices or has_notes else indices[1] + 1,
        has_notes or (header is not None and sum(map(bool, header.cells)) > 2),
    )
    return _checked(layout, top._replace(cells=[""] * size), name)


def pairs_in(rows: Iterable[Row], layout: Layout, name: str) -> Iterator[tuple[str, str]]:
    """The pairs of the rows below the header."""
    first, second = layout.indices
    header = layout.header.cells if layout.header else None
    for row in rows:
        pair = (row.cells[first], row.cells[second])
        if header and pair == (header[second], header[first]):
            raise InputError(
                f"{name}, line {row.first_line}: a second header has the columns in another order."
            )
        if row.cells != header:  # files joined by `cat` repeat it
            yield pair


def _with_header(header: Row, indices: list[int], name: str, wanted: Wanted) -> Layout:
    if wanted.has_header is None and not wanted.columns and _may_be_a_pair(header):
        logger.info(
            f"{name}: line {header.first_line} is read as a header. If it is a pair, add {_no_header()}."
        )
    return _checked(
        Layout(header, indices, len(header.cells), sum(map(bool, header.cells)) > 2), header, name
    )


def _labels(top: Row, below: list[Row]) -> list[str]:
    """A header's cells, but blank above numbers, because `Id` and `No` are also the codes of languages."""
    return [
        "" if below and all(map(_NUMBER.fullmatch, _column(below, index))) else cell
        for index, cell in enumerate(top.cells)
    ]


def _columns_under(top: Row, below: list[Row], name: str, wanted: Wanted) -> list[int] | None:
    """The columns of the two sides, if `top` is a header."""
    names = None if wanted.indices else wanted.columns
    try:
        indices = None if names else find_columns(_labels(top, below), wanted.languages, None)
        indices = indices or find_columns(top.cells, wanted.languages, names)
    except ValueError as error:
        if not wanted.indices:
            raise InputError(f"{name}, line {top.first_line}: {error}.") from None
        indices = wanted.indices
    if (indices and not _repeats(top, below, indices)) or (wanted.indices and _names_languages(top, below)):
        return wanted.indices or indices
    return None


def _no_header() -> str:
    name = option("header")
    return option("no_header") if name.startswith("--") else f"{name}=false"


def _column(rows: list[Row], index: int) -> list[str]:
    return [row.cells[index] if index < len(row.cells) else "" for row in rows]


def _is_mostly_filled(cells: list[str]) -> bool:
    return 2 * sum(map(bool, cells)) >= len(cells)


def _is_metadata(cells: list[str]) -> bool:
    """Whether a column holds numbers, addresses, or the same label or licence on every row."""
    cells = list(filter(None, cells))
    ((_, alike),) = Counter(cell[:10] for cell in cells).most_common(1)
    wordless = sum(1 for cell in cells if _NOT_A_SENTENCE.fullmatch(cell))
    return wordless >= 0.9 * len(cells) or alike >= max(2, 0.9 * len(cells))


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


def _may_be_a_pair(header: Row) -> bool:
    """Whether a header's two cells are also ordinary words, such as `English` or `It`."""
    cells = list(filter(None, header.cells))
    return len(cells) == 2 and any(
        is_language_name(cell) or (len(cell) < 4 and cell.istitle()) for cell in cells
    )


def _checked(layout: Layout, top: Row, name: str) -> Layout:
    if max(layout.indices) >= len(top.cells):
        raise InputError(
            f"{name}, line {top.first_line}: there are only {len(top.cells)} columns. "
            f"Check {option('columns')}."
        )
    return layout


def _warn_of_a_header(top: Row, rows: list[Row], indices: list[int], name: str) -> None:
    def is_label(row: Row) -> bool:
        return all(looks_like_label(cell) for index, cell in enumerate(row.cells) if index in indices)

    if top is not rows[0] and len(rows[0].cells) > 1:
        logger.warning(
            f"{name}, line {rows[0].first_line}: this is read as a pair with a blank side. "
            "If it is a title, remove it."
        )
    if len(rows) > 2 and is_label(top) and 10 * (sum(map(is_label, rows)) - 1) < len(rows):
        labels = ",".join(f"{top.cells[index]:.40}" for index in indices if index < len(top.cells))
        logger.warning(
            f"{name}, line {top.first_line}: this is read as a pair. "
            f"If it is a header, add {option('header')} or {option('columns')} '{labels}'."
        )
