"""The XML of WMT's test sets since 2021, in which each document has its source and its references."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from nmtkit.formats.corpus.inline_markup import PairReader
from nmtkit.formats.corpus.tables.columns import Wanted


class _Version(NamedTuple):
    """A document in one language: its source, or one translator's reference."""

    language: str
    translator: str
    segments: dict[str, list[str]]


class _Reader(PairReader):
    format = "a WMT test set"
    roots = ("dataset",)

    def __init__(self, name: str, wanted: Wanted) -> None:
        super().__init__(name, wanted)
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
        references = [version for version in self._references if any(version.segments.values())]
        if not references:
            self.left_out += 1
        for reference in sorted(references, key=lambda version: version.translator):
            sources = self._source.segments.items()
            pairs = (("".join(pieces), "".join(reference.segments.get(key, []))) for key, pieces in sources)
            if self.add_pairs((self._source.language, reference.language), pairs):
                return


def read_wmt_xml(chunks: Iterable[str], name: str, wanted: Wanted) -> Iterator[tuple[str, str]]:
    """Each segment with its first reference, which is usually translator A's."""
    needed = "document with both a <src> and a <ref>"
    return _Reader(name, wanted).read_pairs(chunks, needed, "documents, which have no reference")
