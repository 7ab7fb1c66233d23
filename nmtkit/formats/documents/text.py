"""Plain text as a document in memory. Its line ends and its byte order mark stay as they are."""

import re
from collections.abc import Sequence

from nmtkit.formats.document import Document, Source
from nmtkit.text.segment import Segment

_LINE = re.compile("[^\r\n\ufeff]+")


def read(source: Source) -> Document:
    file = source.decode()

    def write(translations: Sequence[Segment]) -> bytes:
        remaining = iter(translations)
        return file.encode(_LINE.sub(lambda _: next(remaining).text, file.text))

    return Document([Segment(line) for line in _LINE.findall(file.text)], write)
