"""HTML files. They keep their character set."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

import webencodings

from nmtkit.formats.document import Document, Source
from nmtkit.formats.layout import Layout, Unit, block, block_layout
from nmtkit.text.html import Page, text_attributes
from nmtkit.text.markup import Piece
from nmtkit.text.segment import Segment, Span
from nmtkit.text.tags import BLOCKS, tokenize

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


def read(source: Source, *, default_encoding: str | None = None) -> Document:
    declared = _declared_encoding(source.content) or default_encoding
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

    def encode(text: str) -> bytes:
        return file.encode(text, encoding, "xmlcharrefreplace")

    def write(translations: Sequence[Segment]) -> bytes:
        return encode(front_matter + page.write(iter(translations)))

    def layout() -> Layout:
        spans = [span.shifted(len(front_matter)) for span in page.spans]
        return block_layout(file.text, list(_blocks(file.text, len(front_matter))), spans, encode)

    return Document(page.segments, write, layout)


def _blocks(text: str, start: int) -> Iterator[Unit]:
    """Each block's tag, and each run between two. The tags directly around a run are its frame."""
    runs: list[tuple[Span, Piece | None]] = []
    for piece in tokenize(text[start:]):
        span = Span(start, start + len(piece.raw))
        start = span.end
        if piece.name in BLOCKS["html"]:
            runs.append((span, piece))
        elif runs and runs[-1][1] is None:
            runs[-1] = Span(runs[-1][0].start, span.end), None
        else:
            runs.append((span, None))
    runs = [(span.stripped(text), tag) for span, tag in runs if span.of(text).strip()]
    index = 0
    while index < len(runs):
        span, _ = runs[index]
        match runs[index : index + 3]:
            case [
                (_, Piece(kind="opening") as opening),
                (inner, None),
                (end, Piece(kind="closing") as closing),
            ] if opening.name == closing.name and not text_attributes(opening):
                yield block(text, inner, Span(span.start, end.end))
                index += 3
            case [(_, tag), *_]:
                yield block(text, span)._replace(shape=f"{tag.kind} {tag.name}" if tag else "")
                index += 1
