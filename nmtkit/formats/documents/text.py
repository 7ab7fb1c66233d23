"""Plain text as a document in memory. Its line ends and its byte order mark stay as they are."""

import re
from collections import Counter
from collections.abc import Sequence

from nmtkit.formats.document import Document, Source
from nmtkit.formats.layout import Layout, block, block_layout
from nmtkit.text.markup import printable
from nmtkit.text.offsets import line_finder
from nmtkit.text.segment import Context, Segment, Span

_LINE = re.compile("[^\r\n\ufeff]+")


def outline(source: Source) -> Counter[object]:
    """The line ends."""
    return Counter(re.findall("[\r\n]", source.decode().text))


def read(source: Source) -> Document:
    file = source.decode()

    def write(translations: Sequence[Segment]) -> bytes:
        remaining = iter(translations)
        return file.encode(_LINE.sub(lambda _: printable(next(remaining).text), file.text))

    line_of = line_finder(file.text)
    lines = [Span(*line.span()) for line in _LINE.finditer(file.text)]

    def layout() -> Layout:
        blocks = [block(file.text, line) for line in lines if line.of(file.text).strip()]
        return block_layout(file.text, blocks, lines, file.encode)

    segments = [Segment(line.of(file.text), context=Context(f"line {line_of(line.start)}")) for line in lines]
    return Document(segments, write, layout)
