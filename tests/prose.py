"""Stand-ins for a model, with which the tests of subtitles, HTML, Markdown and Word translate files."""

import re

import pytest
from helpers import SHARED

from nmtkit.formats.document import Source
from nmtkit.formats.registry import read_document
from nmtkit.text.segment import Segment, Span

DOCUMENTS = SHARED / "documents"


def real_files(folder):
    """Runs a test on each real document in a folder, as `path`."""
    paths = sorted((DOCUMENTS / folder).glob("*"))
    absent = pytest.param(
        None, marks=pytest.mark.skip(reason="the real documents are not beside this checkout")
    )
    return pytest.mark.parametrize("path", [pytest.param(path, id=path.name) for path in paths] or [absent])


def read(kind, content, encoding=None, target="de"):
    return read_document(
        kind, Source(content.encode() if isinstance(content, str) else content, "en", target, encoding)
    )


def texts(kind, content):
    return [segment.text for segment in read(kind, content).segments]


def translate(kind, content, translator, **options):
    """The translated file, as text if it was given so."""
    document = read(kind, content, **options)
    written = document.write([translator(segment) for segment in document.segments])
    return written.decode() if isinstance(content, str) else written


def identity(segment):
    return segment


def rewriting(change, *, reverse=False):
    """A translator that calls `change` on the text between tags. It may reverse the order of siblings."""

    def translator(segment):
        text = ""
        verbatim = []

        def add_text(span):
            nonlocal text
            offset = span.start
            for kept in filter(span.contains, segment.verbatim):
                text += change(segment.text[offset : kept.start]) if offset < kept.start else ""
                verbatim.append(Span(len(text), len(text) + kept.size))
                text += kept.of(segment.text)
                offset = kept.end
            text += change(segment.text[offset : span.end]) if offset < span.end else ""

        def add(span, tags):
            placed = []
            offset = span.start
            for slot, tag in zip(tags, tags[::-1] if reverse else tags, strict=True):
                add_text(Span(offset, slot.span.start))
                start = len(text)
                children = add(tag.span, tag.children)
                placed.append(tag._replace(span=Span(start, len(text)), children=children))
                offset = slot.span.end
            add_text(Span(offset, span.end))
            return placed

        tags = add(Span(0, len(segment.text)), segment.tags)
        return Segment(text, tags, verbatim)

    return translator


def saying(text):
    """A translator for segments without tags, which always gives the same text."""
    return lambda segment: Segment(text)


MARKUP = "<b>&amp; *x* _y_ [z](u) `c` | \\ {{ v }} --> {\\an8} \"q\" 'r'"
upper = rewriting(str.upper)
swapping = rewriting(str.upper, reverse=True)
unruly = rewriting(
    lambda text: re.sub(r"\w+", lambda word: f"{word[0]} {MARKUP} ä", text, count=1), reverse=True
)


def between(kind, content, source, target):
    document = read_document(kind, Source(content, source, target))
    return document.write(list(map(upper, document.segments)))
