"""Terminology in TBX, of 2008 or of 2019."""

import re
from collections.abc import Iterable

from nmtkit.errors import InputError
from nmtkit.formats.corpus.labels import labels_for
from nmtkit.formats.syntax.xml_stream import XmlReader
from nmtkit.system.unicode import normalize

_ENTRIES = ("termentry", "conceptentry")
_LANGUAGES = ("langset", "langsec")
_TERMS = ("tig", "ntig", "termsec")
_REJECTED = re.compile(r"^(?:deprecated|superseded|forbidden|not ?recommended)(?:term\S*)?$", re.MULTILINE)


class _Reader(XmlReader):
    format = "TBX"
    roots = ("martif", "tbx")

    def __init__(self, name: str, languages: tuple[str, str]) -> None:
        super().__init__(name)
        self.pairs: list[tuple[int, str, str]] = []
        self.labels: dict[str, None] = {}
        self._languages = languages
        self._entry: dict[str, list[str]] = {}
        self._entry_line = 0
        self._label = ""
        self._term = ""
        self._notes = ""

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if tag in _ENTRIES:
            self._entry = {}
            self._entry_line = self.line
        elif tag in _LANGUAGES:
            self._label = attributes.get("xml:lang") or attributes.get("lang", "")
        elif tag in _TERMS:
            self._term = ""
            self._notes = ""
        self._notes += "\n"

    def text(self, text: str) -> None:
        if "term" in self.open:
            self._term += text
        elif self.open[-1:] in (
            ["termnote"],
            ["administrativestatus"],
            ["usagestatus"],
            ["descrip"],
            ["admin"],
        ):
            self._notes += text.lower().strip()

    def end(self, tag: str) -> None:
        if tag in _TERMS and self._term.strip():
            terms = self._entry.setdefault(self._label, [])
            is_rejected = bool(_REJECTED.search(self._notes))
            # A source term has to be translated even if nobody should have written it.
            if not is_rejected or labels_for(self._languages[0], [self._label]):
                terms.insert(0 if "preferredterm" in self._notes else len(terms), normalize(self._term))
        elif tag in _ENTRIES:
            if len(self.labels) < 50:
                self.labels |= dict.fromkeys(self._entry)
            sources, targets = (
                [term for label in labels_for(language, self._entry) for term in self._entry[label]]
                for language in self._languages
            )
            self.pairs += [(self._entry_line, source, target) for source in sources for target in targets]


def read_tbx(chunks: Iterable[str], name: str, languages: tuple[str, str]) -> list[tuple[int, str, str]]:
    """Each pair of a source term and a target term, after its entry's line. Preferred targets come first."""
    reader = _Reader(name, languages)
    for _ in reader.read(chunks):
        pass
    if not reader.pairs:
        found = ", ".join(f"{label:.20}" for label in reader.labels) or "no terms"
        raise InputError(f"{name} has no entry in both {' and '.join(languages)}. It has {found}.")
    return reader.pairs
