"""HTML files. They keep their character set."""

import re
from collections import Counter
from collections.abc import Sequence

import webencodings

from nmtkit.formats.document import Document, Source
from nmtkit.text.html import Page
from nmtkit.text.segment import Segment
from nmtkit.text.tags import tokenize

_CHARSET = re.compile(
    rb"""<!--.*?(?:-->|\Z)|<(?:meta\s[^<>]*?charset|\?xml\s[^<>]*?encoding)\s*=\s*["']?([\w:.-]+)""",
    re.IGNORECASE | re.DOTALL,
)
_CHARSET_WITHIN = 8192  # bytes
_FRONT_MATTER = re.compile(r"(---|\+\+\+)[ \t\r]*\n(?:.*?\n)??\1[ \t\r]*\n", re.DOTALL)


def _declared_encoding(content: bytes) -> str | None:
    """The page's character set as a browser takes it, which reads Latin-1 as Windows-1252, for example."""
    label = next(filter(None, _CHARSET.findall(content[:_CHARSET_WITHIN])), b"").decode()
    known = webencodings.lookup(label)
    return known.codec_info.name if known else label or None


def outline(source: Source) -> Counter[object]:
    """The tags, comments and scripts."""
    pieces = tokenize(source.decode(_declared_encoding(source.content)).text)
    return Counter(
        piece.name or piece.raw for piece in pieces if piece.raw.startswith("<") and piece.kind != "text"
    )


def read(source: Source) -> Document:
    declared = _declared_encoding(source.content)
    file = source.decode(declared)
    encoding = file.encoding
    # A browser may read a page that declares nothing in any encoding, so one that is ASCII stays so.
    is_open = not (declared or source.encoding or file.has_mark)
    if is_open and file.text.isascii() and re.search(r"(?i)<!doctype\s|<html[\s>]", file.text):
        encoding = "ascii"
    # A site generator's settings are copied.
    front_matter = found[0] if (found := _FRONT_MATTER.match(file.text)) else ""
    pieces = tokenize(file.text.removeprefix(front_matter), strict=True)
    page = Page(pieces, source.languages, first_line=1 + front_matter.count("\n"))

    def write(translations: Sequence[Segment]) -> bytes:
        return file.encode(front_matter + page.write(iter(translations)), encoding, "xmlcharrefreplace")

    return Document(page.segments, write)
