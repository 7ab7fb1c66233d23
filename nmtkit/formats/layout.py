"""A file as the units that an update keeps or replaces, each as a whole: its strings, or its blocks."""

import bisect
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from nmtkit.text.segment import Span

# Fenced code, or else lines with no blank one between them.
_COPIED_BLOCK = re.compile(
    r"[ \t]*+(?:(?P<fence>`{3,}+|~{3,}+)[\s\S]*?(?:\n[ \t]*+(?P=fence)[^\r\n]*+|(?=\s*+\Z))"
    r"|\S[^\r\n]*+(?:\r?\n[ \t]*+(?!```|~~~)\S[^\r\n]*+)*+)"
)


class Unit(NamedTuple):
    """A string, which is known by its key, or a block, which is known by its text and its place."""

    text: str
    spans: Sequence[Span]
    """Where the file has it, and anything else that is kept with it. Empty if the file lacks it so far."""
    key: str = ""
    shape: str = ""
    """A string's plural form. For a block, what its frame says: a list marker, a tag or a timing."""
    source: str | None = None
    """What its translation depends on, if that is not `text`, as in a file that holds both languages."""
    segments: Sequence[int] = ()
    """The indices of its segments in the document. Code and numbers have none."""
    frame: Span = Span(0, 0)
    """A block's span, together with the markup that makes it a block."""

    @property
    def source_text(self) -> str:
        return self.text if self.source is None else self.source


class Layout(NamedTuple):
    text: str
    units: Sequence[Unit]
    """In order. Between the frames of blocks there is nothing but white space."""
    encode: Callable[[str], bytes]
    """Makes a file of a changed `text`."""
    has_keys: bool = False
    quote: Callable[[str], str] | None = None
    """Writes a string so that it fits anywhere, in a format where that depends on its place."""

    @property
    def newline(self) -> str:
        end = self.text.find("\n")
        return "\r\n" if end > 0 and self.text[end - 1] == "\r" else "\n"


def block(text: str, span: Span, frame: Span | None = None) -> Unit:
    frame = frame or span
    markup = text[frame.start : span.start] + text[span.end : frame.end]
    return Unit(span.of(text), [span], shape=markup, frame=frame)


def block_layout(
    text: str, blocks: Sequence[Unit], segments: Sequence[Span], encode: Callable[[str], bytes]
) -> Layout:
    """The layout of a document, given where each segment is. The text between the blocks gives more."""
    units = list(_with_gaps(text, blocks))
    ends = [unit.frame.end for unit in units]
    indices: list[list[int]] = [[] for _ in units]
    for index, span in enumerate(segments):
        place = bisect.bisect_right(ends, span.start)
        while place < len(units) and units[place].frame.start < span.end:
            indices[place].append(index)
            place += 1
    units = [unit._replace(segments=own) for unit, own in zip(units, indices, strict=True)]
    return Layout(text, units, encode)


def _with_gaps(text: str, blocks: Sequence[Unit]) -> Iterator[Unit]:
    offset = 0
    for unit in [*blocks, None]:
        for found in _COPIED_BLOCK.finditer(text, offset, unit.frame.start if unit else len(text)):
            yield block(text, Span(*found.span()))._replace(shape="copied")
        if unit:
            yield unit
            offset = unit.frame.end
