"""The XML of WMT's test sets since 2021, in which each document has its source and its references."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from nmtkit.errors import InputError, MissingLanguageError
from nmtkit.formats.corpus.inline_markup import SegmentReader
from nmtkit.formats.corpus.labels import is_reversed
from nmtkit.system.log import logger


class _Version(NamedTuple):
    """A document in one language: its source, or one translator's reference."""

    language: str
    translator: str
    segments: dict[str, list[str]]


class _Reader(SegmentReader):
    format = "a WMT test set"
    roots = ("dataset",)

    def __init__(self, name: str, languages: tuple[str, str]) -> None:
        super().__init__(name)
        self.pairs: list[tuple[str, str]] = []
        self.without_reference = 0
        self.mismatch: MissingLanguageError | None = None
        self._languages = languages
        self._source = _Version("", "", {})
        self._references: list[_Version] = []
        self._current: _Version | None = None

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if tag in ("src", "ref"):
            self._current = _Version(attributes.get("lang", ""), attributes.get("translator", ""), {})
            if tag == "src":
                self._source = self._current
            else:
                self._references.append(self._current)
        elif tag == "seg" and self._current:
            segments = self._current.segments
            key = attributes.get("id", str(len(segments) + 1))
            if key in segments:
                self.refuse(f"this document has two segments with the id {key:.40}")
            self.collect_into(segments.setdefault(key, []))

    def end(self, tag: str) -> None:
        if tag == "seg":
            self.collect_into(None)
        elif tag in ("src", "ref"):
            self._current = None
        elif tag == "doc":
            self._add_document()
            self._source = _Version("", "", {})
            self._references = []

    def _add_document(self) -> None:
        references = [one for one in self._references if any(one.segments.values())]
        if not references:
            self.without_reference += 1
        for reference in sorted(references, key=lambda one: one.translator):
            try:
                reverse = is_reversed(
                    (self._source.language, reference.language), self._languages, self._name
                )
            except MissingLanguageError as error:  # one file may hold several directions
                self.mismatch = error
                continue
            for key, pieces in self._source.segments.items():
                pair = ("".join(pieces), "".join(reference.segments.get(key, [])))
                self.pairs.append(pair[::-1] if reverse else pair)
            return


def read_wmt_xml(chunks: Iterable[str], name: str, languages: tuple[str, str]) -> Iterator[tuple[str, str]]:
    """Each segment with its first reference, which is usually translator A's."""
    reader = _Reader(name, languages)
    count = 0
    for _ in reader.read(chunks):
        count += len(reader.pairs)
        yield from reader.pairs
        reader.pairs = []
    if not count:
        raise reader.mismatch or InputError(f"{name} has no document with both a <src> and a <ref>.")
    if reader.without_reference:
        logger.info(
            f"{name}: left out {reader.without_reference:,} of its documents, which have no reference."
        )
