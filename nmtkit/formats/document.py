"""What each document format takes and gives.

A format is a module with two functions. `read(source)` gives a `Document`. `outline(source)` counts the parts
of a file's structure, which a translation may not change.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from nmtkit.errors import InputError
from nmtkit.formats.encodings import TextDecoder
from nmtkit.formats.layout import Layout
from nmtkit.text.segment import Segment

_BYTE_ORDER_MARK = "\ufeff"
_LINE_END = re.compile(r"\r{0,2}\n|\r")


class FileText(NamedTuple):
    """A file's text, with no byte order mark, and with lines that end in LF or CRLF."""

    text: str
    encoding: str
    has_mark: bool
    odd_line_end: str | None
    """The file's own line end, if that is CR or CR CR LF."""

    def encode(self, text: str, encoding: str = "utf-8", errors: str = "strict") -> bytes:
        """A changed text as a file, with the line ends of this one. In the same encoding, it has its mark."""
        if self.odd_line_end:
            text = text.replace("\n", self.odd_line_end)
        mark = _BYTE_ORDER_MARK if self.has_mark and encoding == self.encoding else ""
        return (mark + text).encode(encoding, errors)


class Source(NamedTuple):
    """A file that is to be translated."""

    content: bytes
    source_language: str
    target_language: str
    """A tag such as `de` or `pt-PT`."""
    encoding: str | None = None
    """The user's choice."""
    earlier: Mapping[str, str] | None = None
    """In an update: the strings of the translation so far, by their keys."""

    @property
    def languages(self) -> tuple[str, str]:
        return self.source_language, self.target_language

    def translated(self, content: bytes) -> "Source":
        """A translation of this file, to read. It is in UTF-8, unless it has kept the source's encoding."""
        if content.decode(errors="replace").encode() != content:
            return Source(content, *self.languages, self.encoding)
        return Source(content, *self.languages, None if content.isascii() else "utf-8")

    def decode(self, declared: str | None = None) -> FileText:
        """`declared` is the encoding that the file names, if its format has a place for that."""
        decoder = TextDecoder(self.content, self.encoding, declared)
        marked = "".join(decoder.decode([self.content]))
        text = marked.removeprefix(_BYTE_ORDER_MARK)
        first_end = _LINE_END.search(text)
        odd_line_end = first_end[0] if first_end and first_end[0] in ("\r", "\r\r\n") else None
        has_mark = len(text) < len(marked)
        text = _LINE_END.sub("\n", text) if odd_line_end else text.replace("\r\r\n", "\r\n")
        if "\0" in text:
            line = text.count("\n", 0, text.index("\0")) + 1
            raise InputError(f"Line {line} has a NUL character, so it is not text, or it is in UTF-16.")
        return FileText(text, decoder.encoding, has_mark, odd_line_end)


class Document(NamedTuple):
    segments: Sequence[Segment]
    """What has to be translated, in order."""
    write: Callable[[Sequence[Segment]], bytes]
    """Makes the translated file, from a translation of each segment. It is called once.

    A translation has the same tags as its source, nested alike, though siblings may come in another order.
    """
    layout: Callable[[], Layout] | None = None
    """None for an archive, which an update replaces as a whole."""
