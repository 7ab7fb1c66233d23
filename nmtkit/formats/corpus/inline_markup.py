"""Taking the plain text out of a segment of TMX or XLIFF, which have the same kind of inline markup."""

import re

from nmtkit.formats.lines import MAX_LINE_CHARACTERS
from nmtkit.formats.syntax.xml_stream import XmlReader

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
