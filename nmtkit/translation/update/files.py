"""One output that is being updated. Making the object reads and compares, and writes nothing."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from nmtkit.errors import InputError, option
from nmtkit.formats.document import Document, Source
from nmtkit.formats.layout import Layout, Unit
from nmtkit.formats.registry import FORMATS, read_document, require_same_outline
from nmtkit.text.offsets import line_finder
from nmtkit.translation.update.blocks import BlockMerge
from nmtkit.translation.update.existing import Existing, output_hash
from nmtkit.translation.update.merging import Merge
from nmtkit.translation.update.placeholders import lost_placeholders
from nmtkit.translation.update.state import CONFLICT, Record, digest
from nmtkit.translation.update.strings import StringMerge

_MANY_CORRECTIONS = 5

Translate = Callable[[Document, set[int] | None], bytes]
"""Translates the segments with these indices, or else all, and leaves the others as they are."""


class Snapshot(NamedTuple):
    """A source and its output, as they were read."""

    kind: str
    source_path: Path
    output_path: Path
    source: Source
    output: bytes | None
    records: Sequence[Record] | None
    """None if no update has seen this output."""


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"Cannot read {path}: {error}") from None


class FileUpdate(ABC):
    merge: Merge | None = None

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot

    @property
    @abstractmethod
    def is_current(self) -> bool: ...

    @property
    @abstractmethod
    def output_hashes(self) -> set[str]:
        """Those of the translations in the output as it is."""

    @abstractmethod
    def problems(self) -> Iterator[str]:
        """What `--check` reports."""

    @abstractmethod
    def require_harmless(self) -> None:
        """Refuse an update that would destroy much."""

    @abstractmethod
    def updated(self, translate: Translate) -> tuple[bytes | None, list[Record]]:
        """The new output, or None if it is current, and its records."""

    @abstractmethod
    def summary(self) -> list[str]:
        """What has changed, with the texts of the corrections that are gone."""


def open_update(snapshot: Snapshot) -> FileUpdate:
    return _ArchiveUpdate(snapshot) if FORMATS[snapshot.kind].is_archive else _TextUpdate(snapshot)


def layout_of(kind: str, source: Source) -> Layout:
    layout = read_document(kind, source).layout
    assert layout
    return layout()


def file_hash(content: bytes) -> str:
    return digest(content.decode("latin-1"))


class _ArchiveUpdate(FileUpdate):
    """A Word file or the like, which is one unit."""

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self._source = file_hash(snapshot.source.content)
        self._outputs = (file_hash(snapshot.output or b""),)
        self._record = (snapshot.records or [Record("file", self._source, (), True)])[0]
        self._by_person = self._record.by_person or self._record.outputs != self._outputs
        if not self.is_current:
            with reading(snapshot.source_path):
                self._document = read_document(snapshot.kind, snapshot.source)

    @property
    def is_current(self) -> bool:
        return bool(self.snapshot.output) and self._record.source == self._source

    @property
    def output_hashes(self) -> set[str]:
        return set(self._outputs)

    def problems(self) -> Iterator[str]:
        if not self.is_current:
            yield "it is missing." if not self.snapshot.output else "its source has changed."

    def require_harmless(self) -> None:
        if self.snapshot.output and self._by_person and not self.is_current:
            raise InputError(
                f"{self.snapshot.output_path} has been corrected, and its source has changed. "
                f"Corrections cannot be carried over in this format. "
                f"Keep a copy of it, and replace it with {option('force')}."
            )

    def updated(self, translate: Translate) -> tuple[bytes | None, list[Record]]:
        if self.is_current:
            return None, [Record("file", self._source, self._outputs, self._by_person)]
        content = translate(self._document, None)
        return content, [Record("file", self._source, (file_hash(content),), False)]

    def summary(self) -> list[str]:
        return ["translated"]


class _TextUpdate(FileUpdate):
    merge: Merge

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        kind, source = snapshot.kind, snapshot.source
        output = None
        if snapshot.output and snapshot.output.strip():
            with reading(snapshot.output_path):
                if _has_conflict(snapshot.output) and not _has_conflict(source.content):
                    raise InputError("It has merge conflicts. Resolve them first.")
                output = layout_of(kind, source.translated(snapshot.output))
            source = source._replace(earlier={unit.key: unit.text for unit in output.units if unit.spans})
        with reading(snapshot.source_path):
            self._document = read_document(kind, source)
        assert self._document.layout
        self._layout = self._document.layout()
        # People may have given a page another character set. A file of strings has its source's header.
        self._encode = output.encode if output and not output.has_keys else self._layout.encode
        kind_of_merge = StringMerge if self._layout.has_keys else BlockMerge
        with reading(snapshot.output_path):
            self.merge = kind_of_merge(self._layout, output, snapshot.records)

    @property
    def output_hashes(self) -> set[str]:
        return {output_hash(unit) for old in self.merge.existing if _has_words(old) for unit in old.units}

    @property
    def is_current(self) -> bool:
        return self.snapshot.output is not None and self.merge.is_current

    def _name(self, unit: Unit, layout: Layout) -> str:
        return (
            f"{unit.key!r:.80}"
            if layout.has_keys
            else f"the block at {' '.join(unit.source_text.split())[:40]!r}"
        )

    def problems(self) -> Iterator[str]:
        if self.snapshot.output is None:
            yield "it is missing."
            return
        layout = self._layout
        unused = self.merge.unused
        stale = {existing.units[0].key for existing in unused}
        for index, unit in enumerate(layout.units):
            kept = self.merge.kept.get(index)
            if not kept:
                state = (
                    "is missing or stale"
                    if not layout.has_keys
                    else "is stale"
                    if unit.key in stale
                    else "is missing"
                )
                yield f"{self._name(unit, layout)} {state}."
            elif unit.segments and (lost := lost_placeholders(unit, kept.text, is_string=layout.has_keys)):
                yield f"{self._name(unit, layout)} has lost {', '.join(lost):.200}."
        keys = {unit.key for unit in layout.units}
        gone = (
            [old for old in unused if old.units[0].key not in keys]
            if layout.has_keys
            else unused[len(self.merge.missing) :]
        )
        if gone:
            yield f"it has {len(gone):,} that the source no longer has, such as {gone[0].text!r:.60}."
        if self.merge.has_moved:
            yield "some of its source has been moved or renamed."

    def require_harmless(self) -> None:
        total = sum(map(_has_words, self.merge.existing))
        unused = list(filter(_has_words, self.merge.unused))
        added = sum(bool(self._layout.units[index].segments) for index in self.merge.missing)
        keys = {unit.key for unit in self._layout.units} - {""}
        corrections = sum(old.by_person and old.units[0].key not in keys for old in unused)
        deleted = max(len(unused) - added, corrections if corrections >= _MANY_CORRECTIONS else 0)
        if 2 * deleted > total:
            raise InputError(
                f"The update would delete {deleted:,} of the {total:,} translations in "
                f"{self.snapshot.output_path}. Check {self.snapshot.source_path}. "
                f"If it is right, add {option('force')}."
            )

    def updated(self, translate: Translate) -> tuple[bytes | None, list[Record]]:
        if self.is_current:
            return None, self.merge.merged(None)[1]
        kind, source = self.snapshot.kind, self.snapshot.source
        wanted = {segment for index in self.merge.missing for segment in self._layout.units[index].segments}
        translation = translate(self._document, wanted)
        fresh = layout_of(kind, source.translated(translation))
        text, records = self.merge.merged(fresh)
        content = self._encode(text)
        if fresh.has_keys:  # in a document, people may have changed the structure
            require_same_outline(kind, source, content)
        layout_of(kind, source.translated(content))
        return content, records

    def summary(self) -> list[str]:
        units = self._layout.units
        translated = sum(bool(units[index].segments) for index in self.merge.missing)
        kept = [old for index, old in self.merge.kept.items() if units[index].segments]
        keys = {unit.key for unit in units}
        unused = list(filter(_has_words, self.merge.unused))
        by_people = sum(old.by_person for old in kept)
        lines = [f"{translated:,} translated, {len(kept):,} kept ({by_people:,} by people)"]
        for old in self.merge.unused:
            if old.by_person and old.text.strip():
                unit = old.units[0]
                place = (
                    repr(unit.key) if unit.key else f"line {line_finder(old.layout.text)(unit.frame.start)}"
                )
                cause = "has changed" if unit.key in keys - {""} else "has changed or gone"
                lines.append(f"  The source of {place} {cause}. A person had written: {old.text}")
        for added in self.merge.doubtful_additions:
            if _has_words(added):
                lines.append(f"  Check that a person's block still belongs beside the new text: {added.text}")
        if unused:
            lines[0] += f", {len(unused):,} replaced or dropped"
        return lines


def _has_words(existing: Existing) -> bool:
    """A file that holds both languages has no segment for a string that is translated."""
    unit = existing.units[0]
    return bool(unit.segments) or (
        existing.layout.has_keys and unit.source is not None and unit.key[:1] != "|"
    )


def _has_conflict(content: bytes) -> bool:
    return bool(CONFLICT.search(content.decode("latin-1")))
