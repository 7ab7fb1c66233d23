"""The document formats. Each is a module, which is imported only when a file needs it."""

import importlib
from collections import Counter
from collections.abc import Iterator, Sequence
from types import ModuleType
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

    @property
    def is_archive(self) -> bool:
        return self.module.startswith("archives.")


FORMATS = {
    "text": Format("documents.text", (".txt",)),
    "srt": Format("documents.subtitles", (".srt",)),
    "vtt": Format("documents.subtitles", (".vtt",)),
    "po": Format("strings.po", (".po", ".pot")),
    "xliff": Format("strings.xliff", (".xlf", ".xliff")),
    "html": Format("documents.html", (".html", ".htm")),
    "markdown": Format("documents.markdown", (".md", ".markdown")),
    "mdx": Format("documents.mdx", (".mdx",)),
    "xhtml": Format("documents.xhtml", (".xhtml", ".xht")),
    "epub": Format("archives.epub", (".epub",)),
    "docx": Format("archives.docx", (".docx",)),
    "pptx": Format("archives.pptx", (".pptx",)),
    "xlsx": Format("archives.xlsx", (".xlsx",)),
    "json": Format("strings.json", (".json", ".arb")),
    "yaml": Format("strings.yaml", (".yml", ".yaml")),
    "android": Format("strings.android", (".xml",)),
    "properties": Format("strings.properties", (".properties",)),
    "strings": Format("strings.apple", (".strings",)),
    "xcstrings": Format("strings.xcstrings", (".xcstrings",)),
}
"""By the name that a user gives a kind of file."""


def kind_of(suffix: str) -> str | None:
    """The kind of file that has a suffix, such as `.po`."""
    return next((kind for kind, row in FORMATS.items() if suffix.lower() in row.suffixes), None)


def _module(kind: str) -> ModuleType:
    with needing_extra("documents", f"Reading {kind}"):
        return importlib.import_module(f"nmtkit.formats.{FORMATS[kind].module}")


def read_document(kind: str, source: Source) -> Document:
    """Raises InputError with the cause. The caller adds the file's name."""
    if len(source.content) > MAX_DOCUMENT_BYTES:
        raise InputError(f"It is over {MAX_DOCUMENT_BYTES >> 20} MiB, which is the limit for a document.")
    document: Document = _module(kind).read(source)

    def write(translations: Sequence[Segment]) -> bytes:
        written = document.write(translations)
        if written != source.content:
            require_same_outline(kind, source, written)
        return written

    return Document(list(_with_keys_and_neighbours(document.segments)), write, document.layout)


def require_same_outline(kind: str, source: Source, written: bytes) -> None:
    """Read a translation back, so that a damaged file is never given out."""
    outline = _module(kind).outline
    try:
        before, after = outline(source), outline(source.translated(written))
    except InputError as error:
        raise InputError(f"Its translation cannot be read back, so it is not written. {error}") from None
    if differences := [*(before - after), *(after - before)]:
        first = f"{differences[0]!r:.80}"
        raise InputError(f"Its translation would change its structure at {first}, so it is not written.")


def _with_keys_and_neighbours(segments: Sequence[Segment]) -> Iterator[Segment]:
    """A segment that its format gives no key is known by its text. A key that recurs is numbered."""
    texts = ["", *(segment.text for segment in segments), ""]
    uses = Counter[str]()
    for segment, before, after in zip(segments, texts, texts[2:], strict=False):
        key = segment.context.key or fingerprint(segment.text)[:_KEY_LENGTH]
        uses[key] += 1
        key = f"{key}#{uses[key]}" if uses[key] > 1 else key
        yield segment._replace(context=segment.context._replace(key=key, before=before, after=after))
