"""Updating one file: which translations are kept, and putting them into a new translation of the source.

The source is translated as a whole file, but only its new parts go to the model. The kept translations then
replace the others, as they are written, so a correction may have any markup.
"""

from abc import ABC, abstractmethod
from collections import defaultdict

from rapidfuzz import fuzz

from nmtkit.formats.layout import Layout
from nmtkit.translation.update.existing import Existing, source_hash
from nmtkit.translation.update.state import Record

_MOST_COMPARED = 50


class Merge(ABC):
    def __init__(self, source: Layout, existing: list[Existing]) -> None:
        self.source = source
        self.hashes = [source_hash(unit, source) for unit in source.units]
        self.existing = existing
        self.kept: dict[int, Existing] = {}
        """By the index of the source's unit."""
        self.has_moved = False
        """Whether a kept translation has to be written at another place."""
        self.given_away: set[Existing] = set()
        """Those whose source has moved to another file."""

    @property
    def unused(self) -> list[Existing]:
        """The translations whose source has changed, or has gone."""
        used = {*self.kept.values(), *self.given_away}
        return [existing for existing in self.existing if existing not in used]

    @property
    def missing(self) -> list[int]:
        return [index for index in range(len(self.hashes)) if index not in self.kept]

    @property
    def is_current(self) -> bool:
        return not (self.missing or self.unused or self.has_moved or self.given_away)

    @property
    def doubtful_additions(self) -> list[Existing]:
        """The blocks that people have added beside one that is translated now. One may be its old text."""
        return []

    @property
    def loses_corrections(self) -> bool:
        return any(existing.by_person for existing in self.unused if existing.text.strip())

    def take_moved(self, giver: "Merge") -> bool:
        """Keep the translations that `giver` no longer uses, for sources that are now here."""
        offered = defaultdict(list)
        for existing in reversed(giver.unused):
            if len(existing.records) == 1:
                offered[existing.records[0].source].append(existing)
        has_taken = False
        for index in self.missing:
            unit = self.source.units[index]
            candidates = offered[self.hashes[index]]
            if candidates and (unit.segments or candidates[-1].by_person):
                # Of several with one source, the one whose key is most like this one's.
                self.kept[index] = max(
                    reversed(candidates[-_MOST_COMPARED:]),
                    key=lambda old: fuzz.ratio(old.units[0].key, unit.key),
                )
                candidates.remove(self.kept[index])
                giver.given_away.add(self.kept[index])
                self.has_moved = has_taken = True
        return has_taken

    @abstractmethod
    def merged(self, fresh: Layout | None) -> tuple[str, list[Record]]:
        """The new text and its records. A current file has no `fresh` translation, and no new text."""
