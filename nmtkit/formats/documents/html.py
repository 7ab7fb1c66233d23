"""HTML files. They keep their character set."""

import re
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


def _declared_encoding(content: bytes) -> str | None:
    """The page's character set as a browser takes it, which reads Latin-1 as Windows-1252, for example."""
    label = next(filter(None, _CHARSET.findall(content[:_CHARSET_WITHIN])), b"").decode()
    known = webencodings.lookup(label)
    return known.codec_info.name if known else label or None


def read(source: Source) -> Document:
    declared = _declared_encoding(source.content)
    file = source.decode(declared)
    encoding = file.encoding
    # A browser may read a page that declares nothing in any encoding, so one that is ASCII stays so.
    is_open = not (declared or source.encoding or file.has_mark)
    if is_open and file.text.isascii() and re.search(r"(?i)<!doctype\s|<html[\s>]", file.text):
        encoding = "ascii"
    page = Page(tokenize(file.text, strict=True), source.languages, first_line=1)

    def write(translations: Sequence[Segment]) -> bytes:
        return file.encode(page.write(iter(translations)), encoding, "xmlcharrefreplace")

    return Document(page.segments, write)
