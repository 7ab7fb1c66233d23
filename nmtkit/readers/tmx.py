"""Translation memories in TMX, read as a stream."""

import re
from collections.abc import Iterable, Iterator

from nmtkit.errors import InputError, option
from nmtkit.readers.languages import labels_for
from nmtkit.readers.lines import MAX_LINE_CHARACTERS
from nmtkit.readers.xml_stream import XmlReader

_INLINE_CODES = ("bpt", "ept", "ph", "it", "ut")  # they hold the original document's markup
_BREAK = re.compile(r"<?br\s*/?(>|$)|\\(line|par|tab|n)\b", re.IGNORECASE)  # markup that separates two words


class _Reader(XmlReader):
    format = "TMX"
    roots = ("tmx",)

    def __init__(self, name: str, languages: tuple[str, str]) -> None:
        super().__init__(name)
        self._languages = languages
        self.pairs: list[tuple[str, str]] = []
        self.labels: dict[str, None] = {}
        self._unit: dict[str, list[str]] = {}
        self._text: list[str] | None = None
        self._label = ""
        self._size = 0

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if (
            tag in _INLINE_CODES
            and attributes.get("type", "").removeprefix("x-") in ("lb", "br", "tab")
            and self._text
        ):
            self._text.append(" ")
        if tag == "tuv":
            self._label = attributes.get("xml:lang") or attributes.get("lang", "")  # the second is TMX 1.1's
        elif tag == "seg" and self.open[-2] == "tuv":
            if self._label in self._unit and any(labels_for(code, [self._label]) for code in self._languages):
                self.refuse(f"this unit has two texts in {self._label}. Keep one")
            self._text = self._unit.setdefault(self._label, [])
            self._size = 0

    def text(self, text: str) -> None:
        if self._text is not None:
            if any(tag in _INLINE_CODES for tag in self.open):
                text = " " if _BREAK.match(text) else ""
            self._text.append(text)
            self._size += len(text) or 1
            if self._size > MAX_LINE_CHARACTERS:
                self.refuse(f"this segment is longer than {MAX_LINE_CHARACTERS:,} characters")

    def end(self, tag: str) -> None:
        if tag == "seg" and self.open[-1] == "tuv":
            self._text = None
        elif tag == "tu":
            first, second = map(self._side, self._languages)
            self.pairs.append((first, second))
            if len(self.labels) < 50:
                self.labels |= dict.fromkeys(self._unit)
            self._unit = {}

    def _side(self, language: str) -> str:
        labels = labels_for(language, self._unit)
        if len(labels) > 1:
            example = labels[0].replace("-", "_")
            self.refuse(
                f"{language} could be {' or '.join(labels[:5])}. "
                f"Name the variety in {option('langs')}, as {example}"
            )
        return "".join(self._unit[labels[0]]) if labels else ""


def read_tmx(chunks: Iterable[str], name: str, languages: tuple[str, str]) -> Iterator[tuple[str, str]]:
    """A pair for each unit, without inline markup. A side that the unit lacks is blank."""
    reader = _Reader(name, languages)
    found_a_pair = False
    for _ in reader.read(chunks):
        found_a_pair = found_a_pair or any(map(all, reader.pairs))
        yield from reader.pairs
        reader.pairs = []
    if not found_a_pair:
        found = (
            f"It has {', '.join(f'{label:.20}' for label in reader.labels)}"
            if reader.labels
            else "It has no text"
        )
        raise InputError(f"{name} has no unit in both {' and '.join(languages)}. {found}.")
