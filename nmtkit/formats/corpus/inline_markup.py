"""Taking the text out of a segment of TMX or XLIFF, which have the same kind of inline markup."""

import re
import zlib
from collections.abc import Iterable, Iterator

from nmtkit.errors import InputError, MissingLanguageError
from nmtkit.formats.corpus.labels import is_reversed
from nmtkit.formats.corpus.tables.columns import Wanted
from nmtkit.formats.lines import MAX_LINE_CHARACTERS
from nmtkit.formats.syntax.xml_stream import XmlReader
from nmtkit.system.log import logger

_CODES = ("bpt", "ept", "ph", "it", "ut")  # they hold the original document's markup
_BREAK = re.compile(r"<?br\s*/?(>|$)|\\(line|par|tab|n)\b", re.IGNORECASE)  # markup that separates two words
_BREAK_TYPE = re.compile(r"(x-|x-html-|xlf:)?(lb|br|tab)")
_PAIRED = ("g", "pc", "hi")
_OPENINGS = ("bpt", "bx", "sc")
_CLOSINGS = ("ept", "ex", "ec")
_ALONE = ("ph", "x", "it", "ut")
_LONGEST_CODE = 1000  # characters


class _Tags:
    """Writes inline codes as the tags and placeholders of a string. A code has one name in both languages."""

    def __init__(self) -> None:
        self.native = ""
        """The content of the code that is open."""
        self._open: list[dict[str, str]] = []
        self._names: dict[str, str] = {}

    @staticmethod
    def _name(identity: str) -> str:
        return f"g{zlib.crc32(identity.encode())}"

    def start(self, tag: str, attributes: dict[str, str]) -> str:
        if tag in _PAIRED + _OPENINGS + _CLOSINGS + _ALONE:
            self._open.append(attributes)
            self.native = ""
        return f"<{self._name(attributes.get('id') or attributes.get('x', ''))}>" if tag in _PAIRED else ""

    def end(self, tag: str) -> str:
        if tag not in _PAIRED + _OPENINGS + _CLOSINGS + _ALONE or not self._open:
            return ""
        attributes = self._open.pop()
        label = attributes.get("equiv") or attributes.get("id") or attributes.get("x", "")
        pair = next(filter(None, map(attributes.get, ("i", "rid", "startRef", "id"))), "")
        if tag in _PAIRED:
            return f"</{self._name(label)}>"
        if tag in _OPENINGS:
            self._names[pair] = self._name(label or self.native or pair)
            return f"<{self._names[pair]}>"
        if tag in _CLOSINGS:
            return f"</{self._names.pop(pair, 'g')}>"
        if angular := re.fullmatch(r"(START|CLOSE)_(\w+?)(?:_\d+)?", label):
            return f"<{'/' * (angular[1] == 'CLOSE')}{angular[2]}>"
        return self.native or f"{{{label}}}"


class SegmentReader(XmlReader):
    """A subclass says where each segment starts and ends, by calling `collect_into`."""

    def __init__(self, name: str, wanted: Wanted) -> None:
        super().__init__(name)
        self._languages = wanted.languages
        self._tags = _Tags() if wanted.keeps_markup else None
        self._pieces: list[str] | None = None
        self._size = 0

    def collect_into(self, pieces: list[str] | None) -> None:
        """Add the text that follows to `pieces`, or ignore it."""
        self._pieces = pieces
        self._size = 0

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if self._tags and self._pieces is not None:
            self._pieces.append(self._tags.start(tag, attributes))
        elif self._pieces and (tag in _CODES or tag == "x"):
            kind = attributes.get("subType") or attributes.get("ctype") or attributes.get("type", "")
            if _BREAK_TYPE.fullmatch(kind):
                self._pieces.append(" ")

    def end(self, tag: str) -> None:
        if self._tags and self._pieces is not None:
            self._pieces.append(self._tags.end(tag))

    def text(self, text: str) -> None:
        if self._pieces is not None:
            if any(tag in _CODES for tag in self.open):
                if self._tags:
                    self._tags.native += text[: _LONGEST_CODE - len(self._tags.native)]
                text = " " if _BREAK.match(text) and not self._tags else ""
            self._pieces.append(text)
            self._size += len(text) or 1
            if self._size > MAX_LINE_CHARACTERS:
                self.refuse(f"this segment is longer than {MAX_LINE_CHARACTERS:,} characters")


class PairReader(SegmentReader):
    """For a file whose parts each declare a direction. Those in other languages are passed over."""

    def __init__(self, name: str, wanted: Wanted) -> None:
        super().__init__(name, wanted)
        self.left_out = 0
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
