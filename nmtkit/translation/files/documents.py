"""Translating a document: its segments go through the pipeline, a block at a time."""

import contextlib
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from nmtkit.errors import InputError
from nmtkit.formats.document import Document
from nmtkit.formats.files import STDIN
from nmtkit.formats.registry import MAX_DOCUMENT_BYTES
from nmtkit.system.compression import COMPRESSED_SUFFIXES
from nmtkit.text.segment import Context, Segment
from nmtkit.translation.result import TranslatedSegment

_BLOCK_CHARACTERS = 30_000  # enough to keep the batches full, and few enough to show progress
_EXCERPT = 40


def read_source(path: Path) -> bytes:
    """A document's bytes, or enough of them to tell that it is too large."""
    if path.suffix.lower() in COMPRESSED_SUFFIXES:
        raise InputError("Only plain text may be compressed, and not for an update. Unpack it.")
    with contextlib.nullcontext(sys.stdin.buffer) if path == STDIN else path.open("rb") as file:
        return file.read(MAX_DOCUMENT_BYTES + 1)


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
    wanted: Collection[int] | None = None,
    record: Callable[[Segment, TranslatedSegment], None] = lambda source, result: None,
) -> bytes:
    """The translated file. `report` is told what share of the text is done. Warnings quote the text.

    If only the segments with some indices are `wanted`, the others are left as they are. `record` gets
    each wanted one with its result, in order.
    """
    # Text that is repeated, as in a table or a menu, is translated once.
    distinct: dict[str, Segment] = {}
    for index, segment in enumerate(document.segments):
        if wanted is None or index in wanted:
            distinct.setdefault(_content(segment), segment)
    total = sum(len(segment.text) for segment in distinct.values())
    done = 0
    translations = {}
    for block in _blocks(list(distinct.values())):
        for (_, source), result in zip(block, translate(block), strict=True):
            translations[_content(source)] = result
            done += len(source.text)
            place = f"{source.context.location} at {source.text.strip()[:_EXCERPT]!r}".lstrip()
            for warning in result.warnings:
                warn(f"{place}: {warning}")
        report(done / max(1, total))
    written = list(document.segments)
    for index, segment in enumerate(document.segments):
        if wanted is None or index in wanted:
            record(segment, translations[_content(segment)])
            written[index] = translations[_content(segment)].segment
    return document.write(written)
