"""A piece of plain text to translate, with the markup that has to come back around its translation."""

from collections.abc import Sequence
from typing import NamedTuple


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
    opening: str
    closing: str = ""
    children: Sequence["Tag"] = ()


class Segment(NamedTuple):
    text: str
    tags: Sequence[Tag] = ()
    """The outermost elements, in order."""
    verbatim: Sequence[Span] = ()
    """What has to be copied and not translated, in order."""
    breaks: Sequence[int] = ()
    """The offsets that no sentence goes across, in order."""
