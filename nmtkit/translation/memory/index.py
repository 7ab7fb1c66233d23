"""A memory as an SQLite index in the cache. It is made at the first use, and again if the file changes."""

import contextlib
import functools
import hashlib
import itertools
import os
import re
import sqlite3
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from rapidfuzz import fuzz

from nmtkit import __version__
from nmtkit.data.pairs import Pair, find_text
from nmtkit.errors import InputError, MissingLanguageError
from nmtkit.formats.corpus.locate import TwoFiles, locate
from nmtkit.formats.files import Member
from nmtkit.formats.lines import read_lines
from nmtkit.languages import is_same_language, language_code, language_name
from nmtkit.system.files import cache_folder, fingerprint, locked
from nmtkit.system.log import logger
from nmtkit.system.tsv import without_guard
from nmtkit.system.unicode import WORD_OR_SYMBOL
from nmtkit.text.language_id import foreign_languages
from nmtkit.text.segment import Segment
from nmtkit.translation.memory.patterns import carried_over, pattern_of, readings
from nmtkit.translation.protocol import NearMatch

_CANDIDATES = 50
_RAREST_WORDS = 5
_COMMON = 2000  # entries. A word that is in more only slows the search
_MIN_SIMILARITY = 0.6
_LONGEST_ENTRY = 10_000  # characters
_SAMPLE = 200  # pairs, whose languages are checked
_SENTENCE = 30  # characters. A shorter text does not show its language
_VERSION = 1  # of the index's tables and patterns


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest(), signed=True)


def _words(text: str) -> list[str]:
    return [word for word in re.findall(WORD_OR_SYMBOL, text.casefold()) if word[0].isalpha()]


class Memory:
    """Threads may share it."""

    def __init__(self, database: sqlite3.Connection, language: str) -> None:
        self._database = database
        self._language = language
        self._lock = threading.Lock()

    def _rows(self, query: str, *values: object) -> list[tuple[str, str, int]]:
        with self._lock:
            return self._database.execute(query, values).fetchall()

    def translation(self, segment: Segment) -> Segment | None:
        """That of a matching entry: one with the same numbers first, then the commonest, then the latest."""
        pattern = pattern_of(segment)
        for source, target, reading in self._candidates(_hash(pattern), _hash(segment.text.strip())):
            sides = readings(source)[reading], readings(target)[-reading]
            if pattern_of(sides[0].segment) == pattern and (
                found := carried_over(segment, *sides, self._language)
            ):
                return found
        return None

    def _candidates(self, pattern: int, exact: int) -> Iterator[tuple[str, str, int]]:
        query = f"SELECT source, target, reading FROM pairs WHERE pattern = ? {{}} LIMIT {_CANDIDATES}"
        for condition, values in (
            ("AND exact = ? ORDER BY rowid DESC", [exact]),
            ("ORDER BY exact DESC, rowid DESC", []),
        ):
            rows = self._rows(query.format(condition), pattern, *values)
            yield from (row for row, _ in Counter(rows).most_common())

    def near_matches(self, text: str, count: int = 3) -> list[NearMatch]:
        """The entries whose sources are most like a text, among those that share its rarest words."""
        with self._lock:
            frequencies = [
                row
                for word in set(_words(text))
                for row in self._database.execute("SELECT doc, term FROM frequencies WHERE term = ?", [word])
            ]
        if not frequencies:
            return []
        (_, first), *others = sorted(frequencies)[:_RAREST_WORDS]
        rarest = " OR ".join(
            f'"{word}"' for word in [first, *(word for uses, word in others if uses < _COMMON)]
        )
        rows = self._rows(
            "SELECT source, target, reading FROM pairs WHERE rowid IN "
            f"(SELECT rowid FROM words WHERE words MATCH ? ORDER BY rank LIMIT {_CANDIDATES})",
            rarest,
        )
        pairs = {
            (readings(source)[-1].segment.text, readings(target)[-1].segment.text)
            for source, target, _ in rows
        }
        matches = (NearMatch(fuzz.ratio(text, source) / 100, source, target) for source, target in pairs)
        return sorted((match for match in matches if match.similarity >= _MIN_SIMILARITY), reverse=True)[
            :count
        ]


def _checked(pairs: Iterator[Pair], name: str, languages: tuple[str, str]) -> Iterator[Pair]:
    """A table need not name its languages, and must not be used for others."""
    sample = list(itertools.islice(pairs, _SAMPLE))
    for side, language in enumerate(languages):
        found = foreign_languages([pair[side] for pair in sample if len(pair[side]) >= _SENTENCE], language)
        other, count = (Counter(found).most_common(1) or [(None, 0)])[0]
        if other and 2 * count > len(found):
            raise MissingLanguageError(
                f"{name} seems to have {language_name(other)} in place of {language_name(language)}."
            )
    yield from sample
    yield from pairs


def _check_report_languages(path: Path, languages: tuple[str, str], encoding: str | None) -> None:
    """The table of `translate --report` names its languages in its last column."""
    if path.suffix.lower() != ".tsv" or not path.is_file():
        return
    header, first, *_ = [*itertools.islice(read_lines(path, encoding), 2), "", ""]
    declared = first.rpartition("\t")[2].split() if header.rstrip().endswith("\tlanguages") else []
    if len(declared) == 2 and not all(map(is_same_language, declared, languages)):
        raise MissingLanguageError(f"{path} is from {declared[0]:.20} into {declared[1]:.20}.")


def _fill(database: sqlite3.Connection, pairs: Iterator[Pair], name: str) -> None:
    def rows() -> Iterator[tuple[int, int, str, str, int]]:
        for pair in pairs:
            source, target = map(without_guard, pair)
            if source and target and len(source) + len(target) <= _LONGEST_ENTRY:
                for index, reading in enumerate(readings(source)):
                    yield (
                        _hash(pattern_of(reading.segment)),
                        _hash(reading.segment.text),
                        source,
                        target,
                        index,
                    )

    database.executescript("""
        PRAGMA journal_mode = OFF;
        CREATE TABLE pairs (pattern INTEGER, exact INTEGER, source TEXT, target TEXT, reading INTEGER);
        CREATE VIRTUAL TABLE words USING fts5(text, content='', detail=none, tokenize=ascii);
        CREATE VIRTUAL TABLE vocabulary USING fts5vocab(words, row);
        CREATE TABLE frequencies (term TEXT PRIMARY KEY, doc INTEGER) WITHOUT ROWID;
    """)
    database.create_function("words_of", 1, lambda text: " ".join(_words(text)))
    with database:
        if not database.executemany("INSERT INTO pairs VALUES (?, ?, ?, ?, ?)", rows()).rowcount:
            raise InputError(f"{name} holds no pair of a source and its translation.")
        database.execute("CREATE INDEX patterns ON pairs (pattern, exact)")
        database.execute(
            "INSERT INTO words (rowid, text) SELECT rowid, words_of(source) FROM pairs WHERE reading = 0"
        )
        database.execute("INSERT INTO frequencies SELECT term, doc FROM vocabulary")


def open_memory(
    path: str | os.PathLike[str], languages: tuple[str, str], encoding: str | None = None
) -> Memory:
    """`languages` are tags. Raises MissingLanguageError for a memory in other languages."""
    name = os.fspath(path)
    # A corpus's files are named by bare codes, or by tags with an underscore.
    labels = languages[0].replace("-", "_"), languages[1].replace("-", "_")
    found = locate(name, labels)
    files = [found.first, found.second] if isinstance(found, TwoFiles) else [found.file]
    paths = [(file.archive if isinstance(file, Member) else file).absolute() for file in files]
    if not all(map(Path.is_file, paths)):
        raise InputError(f"A memory has to be an ordinary file, and {name} is not.")
    stamps = [(status.st_ino, status.st_size, status.st_mtime_ns) for status in map(Path.stat, paths)]
    place = fingerprint([list(map(str, paths)), str(Path(name).absolute()), labels])[:32]
    version = fingerprint([__version__, _VERSION, stamps, encoding])[:16]
    return _open(name, labels, encoding, place, version)


def covered_pairs(
    path: str | os.PathLike[str], pairs: Sequence[tuple[str, str]], encoding: str | None = None
) -> list[tuple[str, str]]:
    """The directions that a memory has. It is an error if it has none of them."""
    covered = []
    errors = []
    for pair in pairs:
        try:
            open_memory(path, pair, encoding)
            covered.append(pair)
        except MissingLanguageError as error:
            errors.append((pair, error))
    if not covered:
        raise errors[0][1]
    for pair, cause in errors:
        logger.warning(f"{'-'.join(pair)} is translated without the memory. {cause}")
    return covered


@functools.lru_cache(maxsize=32)
def _open(name: str, languages: tuple[str, str], encoding: str | None, place: str, version: str) -> Memory:
    def fill(database: sqlite3.Connection) -> None:
        logger.info(f"Indexing {name}, for this and later uses")
        _check_report_languages(Path(name), languages, encoding)
        pairs = find_text(name, languages, encoding, keeps_markup=True).read()
        _fill(
            database, _checked(pairs, name, (language_code(languages[0]), language_code(languages[1]))), name
        )

    try:
        index = _cached(cache_folder() / "memories" / f"{place}-{version}.sqlite", fill)
        database = sqlite3.connect(
            f"{index.absolute().as_uri()}?immutable=1", uri=True, check_same_thread=False
        )
    except (OSError, RuntimeError):  # there is no cache to write to
        database = sqlite3.connect(":memory:", check_same_thread=False)
        fill(database)
    return Memory(database, languages[1])


def _cached(index: Path, fill: Callable[[sqlite3.Connection], None]) -> Path:
    if index.exists():
        return index
    index.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with locked(index, wait=True):
        if not index.exists():
            for older in index.parent.glob(f"{index.name.partition('-')[0]}-*"):
                older.unlink()
            partial = index.with_suffix(".partial")
            with contextlib.closing(sqlite3.connect(partial)) as database:
                fill(database)
            partial.replace(index)
    return index
