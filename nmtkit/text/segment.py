"""A piece of plain text to translate, with the markup that has to come back around its translation."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

Markup = Literal["html", "xml"]


class Span(NamedTuple):
    """The characters from `start` up to `end`."""

    start: int
    end: int

    @property
    def size(self) -> int:
        return self.end - self.start

    def stripped(self, text: str) -> "Span":
        """The span without the white space that `text` has at its ends."""
        inner = self.of(text)
        start = self.end - len(inner.lstrip())
        return Span(start, start + len(inner.strip()))

    def of(self, text: str) -> str:
        return text[self.start : self.end]

    def shifted(self, offset: int) -> "Span":
        return Span(self.start + offset, self.end + offset)

    def overlaps(self, other: "Span") -> bool:
        return self.start < other.end and other.start < self.end

    def contains(self, other: "Span") -> bool:
        return self.start <= other.start and other.end <= self.end


class Tag(NamedTuple):
    """An element around a span of the text. One without text, such as a line break, has an empty span."""

    span: Span
    opening: int | None
    closing: int | None = None
    """The numbers of the markup on each side, which only the segment's maker can read."""
    children: Sequence["Tag"] = ()


def elements(tags: Sequence[Tag]) -> Iterator[Tag]:
    """All the tags, each before those inside it. One that only stands for a no-break space is left out."""
    for tag in tags:
        if tag.opening is not None:
            yield tag
        yield from elements(tag.children)


class Context(NamedTuple):
    """What is known about a segment beside its text. Any of it may be empty."""

    location: str = ""
    """Where it is in its file, for a message: `line 12` or `paragraph 3`."""
    key: str = ""
    """It is unique in the file, and stays the same when other segments change."""
    note: str = ""
    """The developer's note for translators."""
    target: str = ""
    """The translation that the file already has for it."""
    before: str = ""
    after: str = ""
    """The texts of its neighbours."""


class Segment(NamedTuple):
    text: str
    """No sentence goes across a line feed, and a translation has the same line feeds."""
    tags: Sequence[Tag] = ()
    """The outermost elements, in order."""
    verbatim: Sequence[Span] = ()
    """What has to be copied and not translated, in order."""
    counts: Sequence[tuple[Span, int]] = ()
    """In a plural form, the verbatim spans that show its count, each with a number that the form serves."""
    context: Context = Context()
