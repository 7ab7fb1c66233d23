"""Taking the plain text out of a segment of TMX or XLIFF, which have the same kind of inline markup."""

import re
from collections.abc import Iterable, Iterator

from nmtkit.errors import InputError, MissingLanguageError
from nmtkit.formats.corpus.labels import is_reversed
from nmtkit.formats.lines import MAX_LINE_CHARACTERS
from nmtkit.formats.syntax.xml_stream import XmlReader
from nmtkit.system.log import logger

_CODES = ("bpt", "ept", "ph", "it", "ut")  # they hold the original document's markup
_BREAK = re.compile(r"<?br\s*/?(>|$)|\\(line|par|tab|n)\b", re.IGNORECASE)  # markup that separates two words
_BREAK_TYPE = re.compile(r"(x-|x-html-|xlf:)?(lb|br|tab)")


class SegmentReader(XmlReader):
    """A subclass says where each segment starts and ends, by calling `collect_into`."""

    _pieces: list[str] | None = None
    _size = 0

    def collect_into(self, pieces: list[str] | None) -> None:
        """Add the text that follows to `pieces`, or ignore it."""
        self._pieces = pieces
        self._size = 0

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if self._pieces and (tag in _CODES or tag == "x"):
            kind = attributes.get("subType") or attributes.get("ctype") or attributes.get("type", "")
            if _BREAK_TYPE.fullmatch(kind):
                self._pieces.append(" ")

    def text(self, text: str) -> None:
        if self._pieces is not None:
            if any(tag in _CODES for tag in self.open):
                text = " " if _BREAK.match(text) else ""
            self._pieces.append(text)
            self._size += len(text) or 1
            if self._size > MAX_LINE_CHARACTERS:
                self.refuse(f"this segment is longer than {MAX_LINE_CHARACTERS:,} characters")


class PairReader(SegmentReader):
    """For a file whose parts each declare a direction. Those in other languages are passed over."""

    def __init__(self, name: str, languages: tuple[str, str]) -> None:
        super().__init__(name)
        self.left_out = 0
        self._languages = languages
        self._pairs: list[tuple[str, str]] = []
        self._mismatch: MissingLanguageError | None = None

    def add_pairs(self, declared: tuple[str, str], pairs: Iterable[tuple[str, str]]) -> bool:
        """Return whether they are in the wanted languages."""
        try:
            reverse = is_reversed(declared, self._languages, self._name)
        except MissingLanguageError as error:
            self._mismatch = error
            return False
        self._pairs += [pair[::-1] if reverse else pair for pair in pairs]
        return True

    def read_pairs(self, chunks: Iterable[str], needed: str, left_out: str) -> Iterator[tuple[str, str]]:
        """For the messages, `needed` says what gives a pair, and `left_out` what gives none."""
        count = 0
        for _ in self.read(chunks):
            count += len(self._pairs)
            yield from self._pairs
            self._pairs = []
        if not count:
            raise self._mismatch or InputError(f"{self._name} has no {needed}.")
        if self.left_out:
            logger.info(f"{self._name}: left out {self.left_out:,} of its {left_out}.")
