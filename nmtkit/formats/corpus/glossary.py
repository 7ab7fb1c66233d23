"""Glossaries in TSV, CSV or TBX."""

import functools
import itertools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from nmtkit.errors import InputError, option
from nmtkit.formats.corpus.labels import known_language, labels_for
from nmtkit.formats.corpus.tables.columns import find_columns
from nmtkit.formats.corpus.tables.rows import DELIMITERS, Row, look_ahead, read_rows, try_rows
from nmtkit.formats.corpus.tbx import read_tbx
from nmtkit.formats.encodings import XML_DECLARATION, TextDecoder, declared_encoding
from nmtkit.formats.files import display_name, read_bytes
from nmtkit.formats.lines import lines_of, naming_file, peek
from nmtkit.languages import is_same_language
from nmtkit.system.log import logger
from nmtkit.system.unicode import normalize_given
from nmtkit.text.glossary import Entry, Glossary

MAX_TERM_CHARACTERS = 500

# These words say nothing about a column's side, as in `sourceString` or `Target term`.
_FILLER = re.compile(r"[ _-]?(?:string|term|word|phrase)s?$|^terms?[ _]", re.IGNORECASE)
_LANGUAGE_CODE = re.compile("[A-Za-z]{2}(?:[-_][A-Za-z]{2,4})?")


def load_glossary(
    source: str | os.PathLike[str] | Mapping[str, str] | Glossary,
    languages: tuple[str, str],
    encoding: str | None = None,
) -> Glossary:
    """Read a file, or take a mapping from source terms to target terms."""
    if isinstance(source, Glossary):
        return source
    if isinstance(source, Mapping):
        entries = []
        for number, pair in enumerate(source.items(), 1):
            if not all(isinstance(term, str) and term.strip() for term in pair):
                raise InputError(f"{option('glossary')}: {pair!r:.80} is not a source and a target term.")
            entries.append(Entry(number, *map(normalize_given, pair)))
        return Glossary(entries, option("glossary"))
    path = Path(source)
    if not path.is_file():  # a pipe, or an error for the reader to name
        return Glossary(read_glossary(path, languages, encoding), str(path))
    status = path.stat()
    return _load_file(path, (status.st_ino, status.st_size, status.st_mtime_ns), languages, encoding)


@functools.lru_cache(maxsize=4)
def _load_file(
    path: Path, state: tuple[int, ...], languages: tuple[str, str], encoding: str | None
) -> Glossary:
    """A file is read again only when its `state` changes."""
    return Glossary(read_glossary(path, languages, encoding), str(path))


def read_glossary(path: Path, languages: tuple[str, str], encoding: str | None = None) -> list[Entry]:
    """`encoding` is that of the text to translate. A glossary in UTF-8 goes with any."""
    name = display_name(path)
    content = b"".join(read_bytes(path))
    with naming_file(path):
        decoder = TextDecoder(content, encoding, declared_encoding(content, XML_DECLARATION) or "utf-8")
        start, chunks = peek(iter(list(decoder.decode([content]))))
    if re.match(r"<(?:[?!]|martif|tbx)", start, re.IGNORECASE):
        found = list(itertools.starmap(Entry, read_tbx(chunks, name, languages)))
    else:
        found = list(_read_table(lines_of(chunks, name), name, languages))
    for entry in found:
        if max(len(entry.source), len(entry.target)) > MAX_TERM_CHARACTERS:
            raise InputError(f"{name}, line {entry.line}: a term has over {MAX_TERM_CHARACTERS} characters.")
    entries = [entry for entry in found if entry.source and entry.target]
    if not entries:
        raise InputError(f"{name} has no terms. A row is a source term, a tab or a comma, and a target term.")
    if len(entries) < len(found):
        lines = [str(entry.line) for entry in found if not (entry.source and entry.target)]
        more = f" and {len(lines) - 5:,} more" if len(lines) > 5 else ""
        logger.warning(f"{name}, line {', '.join(lines[:5])}{more}: left out, because a side is missing.")
    return entries


def _read_table(lines: Iterator[str], name: str, languages: tuple[str, str]) -> Iterator[Entry]:
    head = look_ahead(lines)
    tables = {delimiter: try_rows(head, delimiter) for delimiter in DELIMITERS}
    delimiter = _choose_delimiter(tables, head, name)
    rows = read_rows(itertools.chain(head, lines), delimiter, name)
    sample = [row for row in tables[delimiter] if sum(map(bool, row.cells)) > 1]
    if any(pair_of_row(row.cells) for row in sample) and not _has_header(sample, languages):
        for row in rows:
            if any(row.cells) and is_row_for(row.cells, languages):
                yield Entry(row.first_line, *[*row.cells, ""][:2])
        return
    header, columns = _find_header(sample, name, languages)
    # People line up two columns by typing several tabs.
    is_lined_up = (
        not header
        and all(row.cells[0] and sum(map(bool, row.cells)) == 2 for row in sample)
        and delimiter == "\t"
    )
    columns = columns or ([0, 1] if is_lined_up else _first_two_columns(sample, name))
    if header:
        _check_language_columns(header, sample, name, languages)
    widths = [row.width for row in sample]
    width = header.width if header else max(set(widths), key=widths.count, default=2)
    padding = [""] * max(columns)
    for row in rows:
        if header and (row.first_line <= header.first_line or row.cells == header.cells):
            continue
        if delimiter != "\t" and any(row.cells[width:]):
            raise InputError(
                f"{name}, line {row.first_line}: this row has {row.width} cells, and the others {width}. "
                f"A term that holds a {delimiter!r} needs double quotes around it."
            )
        cells = (list(filter(None, row.cells)) if is_lined_up and row.cells[0] else row.cells) + padding
        yield Entry(row.first_line, cells[columns[0]], cells[columns[1]])


def pair_of_row(cells: Sequence[str]) -> tuple[str, str] | None:
    """The languages that a row names after its two terms, as DeepL's CSV does."""
    if len(cells) == 4 and all(_LANGUAGE_CODE.fullmatch(cell.strip()) for cell in cells[2:]):
        return cells[2].strip(), cells[3].strip()
    return None


def is_row_for(cells: Sequence[str], languages: tuple[str, str]) -> bool:
    return all(map(is_same_language, pair_of_row(cells) or languages, languages))


def _has_header(rows: list[Row], languages: tuple[str, str]) -> bool:
    first = rows[0].cells
    return (len(first) > 2 and not pair_of_row(first)) or bool(labels_for(languages[0], first[:2]))


def _choose_delimiter(tables: dict[str, list[Row]], head: list[str], name: str) -> str:
    """The delimiter that splits the most rows. In a tie, a comma or semicolon before a space is text."""
    counts = {delimiter: sum(len(row.cells) > 1 for row in rows) for delimiter, rows in tables.items()}
    best = [delimiter for delimiter, count in counts.items() if count == max(counts.values())]
    if best != [";", ","]:
        return best[0]
    text = "\n".join(head)
    unspaced = [delimiter for delimiter in best if re.search(rf"{delimiter}\S", text)]
    if len(unspaced) == 2:
        raise InputError(f"{name}: every row has both a comma and a semicolon. Add a header, or use tabs.")
    return (unspaced or best)[0]


def _label(cell: str) -> str:
    """A header's cell as `find_columns` knows it. A bare `Term` names the source."""
    return "source" if _FILLER.fullmatch(cell) else _FILLER.sub("", cell)


def _find_header(
    rows: list[Row], name: str, languages: tuple[str, str]
) -> tuple[Row, list[int]] | tuple[None, None]:
    """The header is the first row, or the second if the first is a title."""
    for row in rows[:2]:
        try:
            columns = find_columns(list(map(_label, row.cells)), languages, None)
        except ValueError:
            raise InputError(f"{name}, line {row.first_line}: several columns name one language.") from None
        if columns:
            if row is not rows[0]:
                logger.warning(
                    f"{name}: line {row.first_line} is the header, so what is above it is left out."
                )
            return row, columns
    # Languages that are named in the second row too are data, and not a header.
    named = [{known_language(_label(cell)) for cell in row.cells} - {None} for row in rows[:2]]
    if named and len(named[0]) > 1 and named[0] not in named[1:]:
        columns_named = ", ".join(filter(None, rows[0].cells))
        raise InputError(
            f"{name}, line {rows[0].first_line}: the columns are {columns_named:.100}, "
            f"but the translation is from {languages[0]} into {languages[1]}."
        )
    return None, None


def _first_two_columns(rows: list[Row], name: str) -> list[int]:
    """Without a header, the terms are in the first two columns with words. Later ones are comments."""
    width = max((row.width for row in rows), default=0)
    with_words = [
        column
        for column in range(min(width, 100))
        if 2 * sum(any(map(str.isalpha, "".join(row.cells[column : column + 1]))) for row in rows) > len(rows)
    ]
    if len(with_words) > 3:
        raise InputError(
            f"{name}, line {rows[0].first_line}: there are {len(with_words)} columns, and no header says "
            "which hold the terms. Name two of them after the languages, or `source` and `target`."
        )
    return with_words[:2] if len(with_words) > 1 else [0, 1]


def _check_language_columns(header: Row, rows: list[Row], name: str, languages: tuple[str, str]) -> None:
    """Refuse a table whose `sourceLang` or `targetLang` column names another language."""
    labels = [re.sub("[ _-]", "", cell.lower()).removesuffix("uage") for cell in header.cells]
    for row in rows[rows.index(header) + 1 :]:
        cells = dict(zip(labels, row.cells, strict=False))
        for side, language in zip(("source", "target"), languages, strict=True):
            label = cells.get(f"{side}lang", "")
            if known_language(label) and known_language(language) and not labels_for(language, [label]):
                raise InputError(
                    f"{name}, line {row.first_line}: the {side} language is {label}, "
                    f"but the translation is from {languages[0]} into {languages[1]}."
                )
