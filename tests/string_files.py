"""Translators without a model, for the formats that hold an application's strings."""

import pytest
from helpers import SHARED

from nmtkit.formats.document import Source
from nmtkit.formats.registry import read_document
from nmtkit.text.offsets import Edit, apply_edits
from nmtkit.text.segment import Span


def real_files(folder):
    paths = sorted((SHARED / "documents" / folder).glob("*"))
    absent = pytest.param(None, marks=pytest.mark.skip(reason="the real documents are not on this machine"))
    return pytest.mark.parametrize("path", paths or [absent], ids=lambda path: path and path.name)


def opened(kind, content, language="de"):
    return read_document(
        kind, Source(content.encode() if isinstance(content, str) else content, "en", language)
    )


def texts(kind, content, language="de"):
    """The segments' texts. After a plural form's count comes the number that stands for it."""
    return [
        apply_edits(
            segment.text, (Edit(Span(span.end, span.end), f" (={count})") for span, count in segment.counts)
        ).text
        for segment in opened(kind, content, language).segments
    ]


def translated(kind, content, translator, language="de"):
    document = opened(kind, content, language)
    return document.write([translator(segment) for segment in document.segments])


def identity(segment):
    return segment


def shout(segment):
    """Every word in capitals."""
    characters = [character.upper()[0] for character in segment.text]
    for span in segment.verbatim:
        characters[span.start : span.end] = span.of(segment.text)
    return segment._replace(text="".join(characters))


def adding(words):
    """A translator that shouts, and then adds these words."""
    return lambda segment: shout(segment)._replace(text=shout(segment).text + words)


def _shifted(tag, offset):
    children = [_shifted(child, offset) for child in tag.children]
    return tag._replace(span=tag.span.shifted(offset), children=children)


def swap(segment):
    """ "A and B" becomes "B and A", with their tags and placeholders."""
    first, middle, second = segment.text.partition(" and ")

    def shift(span: Span):
        return len(second + middle) if span.start <= len(first) else -len(first + middle)

    tags = sorted(_shifted(tag, shift(tag.span)) for tag in segment.tags)
    verbatim = sorted(span.shifted(shift(span)) for span in segment.verbatim)
    return segment._replace(text=second + middle + first, tags=tags, verbatim=verbatim)


awkward = adding(""" <b> & &amp; "it's" \\n 5% %s {x} } # ]]> $t(a)""")
