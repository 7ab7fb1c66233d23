"""Updating a file of strings."""

from collections.abc import Iterator, Sequence

from nmtkit.formats.layout import Layout, Unit
from nmtkit.text.offsets import Edit, apply_edits
from nmtkit.translation.update.existing import Existing, existing_strings, output_hash, stored_key
from nmtkit.translation.update.merging import Merge
from nmtkit.translation.update.state import Record


def _surroundings(layout: Layout, unit: Unit) -> tuple[int, str]:
    """The indentation of a value's first line, and what follows it on its last."""
    span = unit.spans[0]
    before = layout.text[layout.text.rfind("\n", 0, span.start) + 1 : span.start]
    after = layout.text[span.end : span.end + 200].partition("\n")[0]
    return len(before) - len(before.lstrip(" -")), after.strip()[:1]


class StringMerge(Merge):
    """Strings are matched by their keys. One whose key has changed is found by its source."""

    def __init__(self, source: Layout, output: Layout | None, records: Sequence[Record] | None) -> None:
        super().__init__(source, existing_strings(source, output, records or ()) if output else [])
        by_key = {existing.units[0].key: existing for existing in self.existing}
        for index, unit in enumerate(source.units):
            if unit.key in by_key and by_key[unit.key].records[0].source == self.hashes[index]:
                self.kept[index] = by_key[unit.key]
        self.take_moved(self)

    def merged(self, fresh: Layout | None) -> tuple[str, list[Record]]:
        written = {unit.key: unit for unit in fresh.units} if fresh else {}
        edits: list[Edit] = []
        records = []
        for index, unit in enumerate(self.source.units):
            kept = self.kept.get(index)
            if kept and fresh:
                edits += self._edits(kept, fresh, written[unit.key])
            output = output_hash(kept.units[0] if kept else written[unit.key])
            records.append(
                Record(stored_key(unit.key), self.hashes[index], (output,), bool(kept and kept.by_person))
            )
        return apply_edits(fresh.text, edits).text if fresh else "", records

    @staticmethod
    def _edits(kept: Existing, fresh: Layout, place: Unit) -> Iterator[Edit]:
        (old,) = kept.units
        texts = [span.of(kept.layout.text) for span in old.spans]
        if (
            fresh.quote
            and old.segments
            and (old.key != place.key or _surroundings(kept.layout, old) != _surroundings(fresh, place))
        ):
            texts = [fresh.quote(old.text)]
        for span, text in zip(place.spans, texts, strict=False):
            yield Edit(span, text.replace("\r\n", "\n").replace("\n", fresh.newline))
