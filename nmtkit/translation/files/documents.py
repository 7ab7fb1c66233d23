"""Translating a document: its segments go through the pipeline, a block at a time."""

from collections.abc import Callable, Iterator, Sequence

from nmtkit.formats.document import Document
from nmtkit.text.segment import Context, Segment
from nmtkit.translation.result import TranslatedSegment

_BLOCK_CHARACTERS = 30_000  # enough to keep the batches full, and few enough to show progress
_EXCERPT = 40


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


def _content(segment: Segment) -> str:
    """What a segment's translation depends on: all but its place in the file."""
    return repr(segment._replace(context=Context(note=segment.context.note)))


def translate_document(
    document: Document,
    translate: Callable[[list[tuple[int, Segment]]], Sequence[TranslatedSegment]],
    report: Callable[[float], None],
    warn: Callable[[str], None],
) -> bytes:
    """The translated file. `report` is told what share of the text is done. Warnings quote the text."""
    # Text that is repeated, as in a table or a menu, is translated once.
    distinct: dict[str, Segment] = {}
    for segment in document.segments:
        distinct.setdefault(_content(segment), segment)
    total = sum(len(segment.text) for segment in distinct.values())
    done = 0
    translations = {}
    for block in _blocks(list(distinct.values())):
        for (_, source), result in zip(block, translate(block), strict=True):
            translations[_content(source)] = result.segment
            done += len(source.text)
            place = f"{source.context.location} at {source.text.strip()[:_EXCERPT]!r}".lstrip()
            for warning in result.warnings:
                warn(f"{place}: {warning}")
        report(done / max(1, total))
    return document.write([translations[_content(segment)] for segment in document.segments])
