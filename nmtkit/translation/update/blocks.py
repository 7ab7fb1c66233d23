"""Updating a document, which has no keys: Markdown, HTML, subtitles or plain text."""

import bisect
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from nmtkit.formats.layout import Layout, Unit
from nmtkit.translation.update.aligning import align, matching_pairs, sketch_of
from nmtkit.translation.update.existing import (
    Existing,
    adopted_blocks,
    existing_blocks,
    output_hash,
    print_of,
)
from nmtkit.translation.update.merging import Merge
from nmtkit.translation.update.state import Record

_PLACE_STEP = 1000


class BlockMerge(Merge):
    """Blocks are matched by their sources, in order where a source recurs."""

    def __init__(self, source: Layout, output: Layout | None, records: Sequence[Record] | None) -> None:
        found = existing_blocks(output, records or adopted_blocks(source, output)) if output else []
        super().__init__(source, [existing for existing in found if not existing.is_addition])
        old = [(existing, record) for existing in self.existing for record in existing.records]
        in_order, moved = matching_pairs([record.source for _, record in old], self.hashes)
        places = defaultdict(list)
        for new, index in sorted((in_order | moved).items(), key=lambda pair: pair[1]):
            places[old[index][0]].append(new)
        for existing, indices in places.items():
            has_same_frames = self._has_same_frames(existing, indices)
            is_whole = indices == list(range(indices[0], indices[0] + len(existing.records)))
            if is_whole and (has_same_frames or len(indices) == 1):
                self.kept |= dict.fromkeys(indices, existing)
                self.has_moved |= not has_same_frames or indices[0] in moved
        self._places = {new: old[index][1].key for new, index in in_order.items()}
        self._first_additions: list[Existing] = []
        additions = self._first_additions
        for existing in found:
            if existing.is_addition:
                additions.append(existing)
            else:
                additions = existing.additions

    def _additions(self) -> dict[int, list[Existing]]:
        """What people have added, by the index of the source's block that it follows."""
        last = {existing: index for index, existing in sorted(self.kept.items())}
        additions = defaultdict(list, {index: list(existing.additions) for existing, index in last.items()})
        additions[-1] += self._first_additions
        anchor = -1
        for existing in self.existing:
            if existing in last:
                anchor = last[existing]
            elif existing not in self.given_away:
                if anchor + 1 < len(self.hashes) and anchor + 1 not in self.kept:
                    anchor += 1  # this is probably what its source has become
                additions[anchor] += existing.additions
        return additions

    @property
    def doubtful_additions(self) -> list[Existing]:
        missing = set(self.missing)
        return [
            added for index, own in self._additions().items() if {index, index + 1} & missing for added in own
        ]

    @property
    def loses_corrections(self) -> bool:
        """Additions are lost only with the whole of their source."""
        return super().loses_corrections or (not self.hashes and any(self._additions().values()))

    def _has_same_frames(self, existing: Existing, indices: Sequence[int]) -> bool:
        shapes = [print_of(self.source.units[index]).shape for index in indices]
        return shapes == [record.shape for record in existing.records]

    def _counterparts(self, fresh: Layout) -> dict[int, Sequence[Unit]]:
        """Each block's translation. A subtitle with too few words for its cues has left some out."""
        if len(fresh.units) == len(self.source.units):
            return {index: [unit] for index, unit in enumerate(fresh.units)}
        beads = align(list(map(print_of, self.source.units)), list(map(print_of, fresh.units)))
        found: dict[int, Sequence[Unit]] = {}
        index = 0
        for bead in sorted((bead for bead in beads if bead.found), key=lambda bead: bead.found.start):
            index = bead.expected.start if bead.expected else index
            found[index] = [*found.get(index, ()), *(fresh.units[place] for place in bead.found)]
        return found

    def merged(self, fresh: Layout | None) -> tuple[str, list[Record]]:
        counterparts = self._counterparts(fresh) if fresh else {}
        additions = self._additions()
        parts: list[_Part] = []
        records = []
        for index in range(-1, len(self.hashes)):
            kept = self.kept.get(index)
            units = counterparts.get(index, ())
            if kept and kept is self.kept.get(index - 1):
                units = ()
            elif kept:
                parts += self._kept_parts(index, kept, fresh, units) if fresh else []
                units = kept.units
            elif fresh:
                parts += _parts(fresh, units)
            if index >= 0:
                shape = print_of(self.source.units[index]).shape
                by_person = bool(kept and kept.by_person)
                records.append(
                    _record(self._places.get(index, ""), self.hashes[index], units, by_person, shape)
                )
            for added in additions.get(index, ()):
                parts += _parts(added.layout, added.units)
                records.append(
                    _record(added.records[0].key, "", added.units, True, print_of(added.units[0]).shape)
                )
        return _joined(parts, fresh) if fresh else "", _numbered(records)

    def _kept_parts(self, index: int, kept: Existing, fresh: Layout, place: Sequence[Unit]) -> list["_Part"]:
        """A block keeps its own frame too, unless the source's has changed, as when a list is renumbered."""
        parts = _parts(kept.layout, kept.units)
        if not place:
            return parts
        new, old = place[0], kept.units[0]
        text = parts[0].text
        if print_of(self.source.units[index]).shape != kept.records[0].shape:
            text = (
                fresh.text[new.frame.start : new.spans[0].start]
                + old.text
                + fresh.text[new.spans[0].end : new.frame.end]
            )
        return [_Part(_parts(fresh, place)[0].space, text), *parts[1:]]


class _Part(NamedTuple):
    space: str | None
    """What comes before it. None if it was the first of its file."""
    text: str


def _parts(layout: Layout, units: Sequence[Unit]) -> list[_Part]:
    parts = []
    for unit in units:
        index = bisect.bisect_left(layout.units, unit.frame.start, key=lambda other: other.frame.start)
        space = layout.text[layout.units[index - 1].frame.end : unit.frame.start] if index else None
        parts.append(_Part(space, unit.frame.of(layout.text)))
    return parts


def _joined(parts: Sequence[_Part], fresh: Layout) -> str:
    first, last = (fresh.units[0].frame.start, fresh.units[-1].frame.end) if fresh.units else (0, 0)
    texts = [fresh.text[:first], *(part.text for part in parts[:1])]
    texts += [("\n\n" if part.space is None else part.space) + part.text for part in parts[1:]]
    return ("".join(texts) + fresh.text[last:]).replace("\r\n", "\n").replace("\n", fresh.newline)


def _record(place: str, source: str, units: Sequence[Unit], by_person: bool, shape: str) -> Record:
    size = sum(len(unit.text) for unit in units)
    return Record(
        place,
        source,
        tuple(map(output_hash, units)),
        by_person,
        shape,
        size,
        sketch_of(" ".join(unit.text for unit in units)),
    )


def _numbered(records: Sequence[Record]) -> list[Record]:
    """Give the records rising numbers as keys. Most keep theirs, so that few lines of the state change."""
    numbers = [0]
    waiting = 0
    for record in records:
        if record.key.isdecimal() and int(record.key) > numbers[-1] + waiting:
            step = (int(record.key) - numbers[-1]) // (waiting + 1)
            numbers += [*(numbers[-1] + step * (index + 1) for index in range(waiting)), int(record.key)]
            waiting = 0
        else:
            waiting += 1
    numbers += [numbers[-1] + _PLACE_STEP * (index + 1) for index in range(waiting)]
    return [
        record._replace(key=f"{number:010d}") for record, number in zip(records, numbers[1:], strict=True)
    ]
