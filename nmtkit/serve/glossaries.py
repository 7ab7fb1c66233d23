"""The glossaries that clients have made. Each is a JSON file, so that it survives a restart."""

import csv
import datetime
import functools
import io
import json
import re
import threading
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import cast

from pydantic import BaseModel, Field

from nmtkit.formats.corpus.glossary import is_row_for
from nmtkit.serve.http.errors import HttpError
from nmtkit.store import formats
from nmtkit.store.documents import GlossaryDocument
from nmtkit.system.files import DamagedError, write_atomically
from nmtkit.system.log import logger
from nmtkit.system.unicode import is_blank, normalize_given
from nmtkit.text.glossary import Entry, Glossary

MAX_GLOSSARY_BYTES = 10 << 20
_MAX_TERM_BYTES = 1024
_MAX_GLOSSARIES = 1000
_MAX_STORE_BYTES = 100 << 20
_QUOTA_SPENT = 456  # DeepL's status. Its client would retry a 429
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")


class Dictionary(BaseModel, frozen=True):
    """The terms for one direction."""

    source: str
    target: str
    tsv: str
    """A line for each entry, with no line end after the last."""

    @property
    def pair(self) -> tuple[str, str]:
        return self.source, self.target

    @property
    def size(self) -> int:
        return self.tsv.count("\n") + 1

    def terms(self) -> dict[str, str]:
        return dict(line.split("\t") for line in self.tsv.split("\n"))

    def with_terms(self, terms: dict[str, str]) -> "Dictionary":
        return Dictionary(source=self.source, target=self.target, tsv=_as_tsv(self.terms() | terms))


def _now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class StoredGlossary(BaseModel, frozen=True):
    id: str = Field(default_factory=lambda: str(uuid.uuid4()))
    creation_time: str = Field(default_factory=_now)
    name: str
    dictionaries: Sequence[Dictionary]

    def dictionary(self, pair: tuple[str, str], *, status: int = 404) -> Dictionary:
        for dictionary in self.dictionaries:
            if dictionary.pair == pair:
                return dictionary
        raise HttpError(status, f"The glossary has no terms from {pair[0]} into {pair[1]}.")

    def without(self, pair: tuple[str, str]) -> "StoredGlossary":
        return self.model_copy(
            update={
                "dictionaries": [dictionary for dictionary in self.dictionaries if dictionary.pair != pair]
            }
        )

    def replacing(self, new: Dictionary) -> "StoredGlossary":
        return self.model_copy(update={"dictionaries": [*self.without(new.pair).dictionaries, new]})

    def merging(self, new: Dictionary) -> "StoredGlossary":
        old = next((dictionary for dictionary in self.dictionaries if dictionary.pair == new.pair), None)
        return self.replacing(old.with_terms(new.terms()) if old else new)


def _as_tsv(terms: dict[str, str]) -> str:
    return "\n".join(f"{source}\t{target}" for source, target in terms.items())


def parse_dictionary(pair: tuple[str, str], entries: str, *, is_csv: bool) -> Dictionary:
    """A row of CSV may go on with the codes of its languages. One for another pair is left out."""
    if len(entries.encode()) > MAX_GLOSSARY_BYTES:
        raise HttpError(413, f"A glossary may have {MAX_GLOSSARY_BYTES >> 20} MiB.")
    lines = io.StringIO(entries.removeprefix("\ufeff"), newline=None)
    try:
        rows = (
            [row[:2] if is_row_for(row, pair) else [] for row in csv.reader(lines)]
            if is_csv
            else [line.split("\t") for line in lines]
        )
    except csv.Error:
        raise HttpError(400, "The entries are not valid CSV.") from None
    terms: dict[str, str] = {}
    for number, row in enumerate(rows, 1):
        cells = [cell.strip() for cell in row]
        if not any(cells):
            continue
        if len(cells) != 2 or any(is_blank(normalize_given(cell)) for cell in cells):
            separator = "comma" if is_csv else "tab"
            raise HttpError(400, f"Entry {number} is not a source term, a {separator} and a target term.")
        if any(_CONTROL.search(cell) or len(cell.encode()) > _MAX_TERM_BYTES for cell in cells):
            raise HttpError(
                400, f"Entry {number} has a control character, or over {_MAX_TERM_BYTES:,} bytes."
            )
        if cells[0] in terms:
            raise HttpError(400, f"Entry {number} repeats a source term.")
        terms[cells[0]] = cells[1]
    if not terms:
        raise HttpError(400, "There are no entries.")
    return Dictionary(source=pair[0], target=pair[1], tsv=_as_tsv(terms))


@functools.lru_cache(maxsize=8)
def indexed(dictionaries: tuple[Dictionary, ...]) -> Glossary:
    """The terms, ready for the pipeline. Where two dictionaries have a term, the first one's holds."""
    terms: dict[str, str] = {}
    for dictionary in reversed(dictionaries):
        terms |= dictionary.terms()
    # Terms that share a line are synonyms, so none is reported in the log as a conflict.
    return Glossary((Entry(1, *map(normalize_given, pair)) for pair in terms.items()), "glossary")


class GlossaryStore:
    """Any thread may use it. A glossary is kept until a client deletes it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.RLock()
        self._glossaries: dict[str, StoredGlossary] = {}
        self._sizes: dict[str, int] = {}
        for path in folder.glob("*.json"):
            try:
                document = formats.GLOSSARY.read_file(path)
            except DamagedError:  # its message could quote the glossary
                logger.warning(f"{path} is damaged, so that glossary is left out.")
                continue
            self._glossaries[path.stem] = StoredGlossary.model_validate({**document, "id": path.stem})
            self._sizes[path.stem] = path.stat().st_size

    def _path(self, id: str) -> Path:
        return self._folder / f"{id}.json"

    def all(self) -> list[StoredGlossary]:
        return sorted(self._glossaries.copy().values(), key=lambda glossary: glossary.creation_time)

    def get(self, id: str) -> StoredGlossary:
        glossary = self._glossaries.get(id)
        if glossary is None:
            raise HttpError(404, "There is no such glossary.")
        return glossary

    def use(self, id: str, pair: tuple[str, str]) -> Dictionary:
        """The terms for a translation."""
        return self.get(id).dictionary(pair, status=400)

    def save(self, glossary: StoredGlossary) -> StoredGlossary:
        document = cast(GlossaryDocument, glossary.model_dump(mode="json"))
        content = json.dumps(formats.GLOSSARY.stamped(document), ensure_ascii=False).encode()
        if len(content) > MAX_GLOSSARY_BYTES:
            raise HttpError(413, f"A glossary may have {MAX_GLOSSARY_BYTES >> 20} MiB.")
        with self._lock:
            sizes = self._sizes | {glossary.id: len(content)}
            if len(sizes) > _MAX_GLOSSARIES or sum(sizes.values()) > _MAX_STORE_BYTES:
                raise HttpError(_QUOTA_SPENT, "There is no room for more glossaries. Delete some.")
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(self._path(glossary.id), content)
            self._sizes = sizes
            self._glossaries[glossary.id] = glossary
        return glossary

    def change(self, id: str, edit: Callable[[StoredGlossary], StoredGlossary]) -> StoredGlossary:
        with self._lock:
            return self.save(edit(self.get(id)))

    def remove(self, id: str) -> None:
        with self._lock:
            self._path(self.get(id).id).unlink(missing_ok=True)
            del self._glossaries[id]
            del self._sizes[id]
