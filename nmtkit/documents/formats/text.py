"""Plain text as a document in memory. Its line ends and its byte order mark stay as they are."""

import re
from collections.abc import Sequence

from nmtkit.documents.document import Document, Source
from nmtkit.documents.segment import Segment

_LINE = re.compile("[^\r\n\ufeff]+")


def read(source: Source) -> Document:
    text = source.text()

    def write(translations: Sequence[Segment]) -> bytes:
        remaining = iter(translations)
        return _LINE.sub(lambda _: next(remaining).text, text).encode()

    return Document([Segment(line) for line in _LINE.findall(text)], write)
