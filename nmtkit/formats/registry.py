"""The document formats. Each is a module, which is imported only when a file needs it."""

import importlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nmtkit.errors import InputError, needing_extra
from nmtkit.formats.document import Document, Source
from nmtkit.system.files import fingerprint
from nmtkit.text.segment import Segment

MAX_DOCUMENT_BYTES = 100 << 20
_KEY_LENGTH = 12


class Format(NamedTuple):
    module: str
    suffixes: tuple[str, ...]


FORMATS = {
    "text": Format("documents.text", (".txt",)),
    "srt": Format("documents.subtitles", (".srt",)),
    "vtt": Format("documents.subtitles", (".vtt",)),
    "po": Format("strings.po", (".po", ".pot")),
    "xliff": Format("strings.xliff", (".xlf", ".xliff")),
    "html": Format("documents.html", (".html", ".htm")),
    "markdown": Format("documents.markdown", (".md", ".markdown")),
    "docx": Format("documents.docx", (".docx",)),
    "json": Format("strings.json", (".json", ".arb")),
    "android": Format("strings.android", (".xml",)),
}
"""By the name that a user gives a kind of file."""


def kind_of(suffix: str) -> str | None:
    """The kind of file that has a suffix, such as `.po`."""
    return next((kind for kind, row in FORMATS.items() if suffix.lower() in row.suffixes), None)


def read_document(kind: str, source: Source) -> Document:
    """Raises InputError with the cause. The caller adds the file's name."""
    if len(source.content) > MAX_DOCUMENT_BYTES:
        raise InputError(f"It is over {MAX_DOCUMENT_BYTES >> 20} MiB, which is the limit for a document.")
    with needing_extra("documents", f"Reading {kind}"):
        module = importlib.import_module(f"nmtkit.formats.{FORMATS[kind].module}")
    document: Document = module.read(source)
    return document._replace(segments=list(_with_keys_and_neighbours(document.segments)))


def _with_keys_and_neighbours(segments: Sequence[Segment]) -> Iterator[Segment]:
    """A segment that its format gives no key is known by its text. A key that recurs is numbered."""
    texts = ["", *(segment.text for segment in segments), ""]
    uses = Counter[str]()
    for segment, before, after in zip(segments, texts, texts[2:], strict=False):
        key = segment.context.key or fingerprint(segment.text)[:_KEY_LENGTH]
        uses[key] += 1
        key = f"{key}#{uses[key]}" if uses[key] > 1 else key
        yield segment._replace(context=segment.context._replace(key=key, before=before, after=after))
