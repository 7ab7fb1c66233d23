"""Translating a document: its segments go through the pipeline, a block at a time."""

from collections.abc import Callable, Iterator, Sequence

from nmtkit.formats.document import Document
from nmtkit.text.segment import Segment
from nmtkit.translation.pipeline import TranslatedSegment, Warn

_BLOCK_CHARACTERS = 30_000  # enough to keep the batches full, and few enough to show progress
_EXCERPT = 40

TranslateSegments = Callable[[list[tuple[int, Segment]]], Sequence[TranslatedSegment]]
"""`translate_segments`, with its model and options."""


def _blocks(segments: Sequence[Segment]) -> Iterator[list[tuple[int, Segment]]]:
    block: list[tuple[int, Segment]] = []
    size = 0
    for number, segment in enumerate(segments, 1):
        block.append((number, segment))
        size += len(segment.text)
        if size >= _BLOCK_CHARACTERS or number == len(segments):
            yield block
            block = []
            size = 0


def translate_document(
    document: Document, translate: TranslateSegments, warn: Warn, report: Callable[[float], None]
) -> bytes:
    """The translated file. `report` is told what share of the text is done. Warnings quote the text."""
    # Text that is repeated, as in a table or a menu, is translated once.
    distinct = {repr(segment): segment for segment in document.segments}
    total = sum(len(segment.text) for segment in distinct.values())
    done = 0
    translations = {}
    for block in _blocks(list(distinct.values())):
        for (_, source), (translation, warnings) in zip(block, translate(block), strict=True):
            translations[repr(source)] = translation
            done += len(source.text)
            for warning in dict.fromkeys(warnings):
                warn(f"at {source.text.strip()[:_EXCERPT]!r}: {warning}")
        report(done / max(1, total))
    return document.write([translations[repr(segment)] for segment in document.segments])
