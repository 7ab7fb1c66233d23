"""All that a run trains on: one direction of a prepared folder, or several that share a vocabulary."""

import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nmtkit.data.dataset.prepared import PreparedData
from nmtkit.data.dataset.shards import Ids
from nmtkit.errors import InputError
from nmtkit.store import formats
from nmtkit.system.files import fingerprint
from nmtkit.vocab import Vocabulary

LanguagePair = tuple[str, str]


def pair_folder(folder: Path, languages: LanguagePair) -> Path:
    """With several language pairs, each is prepared in a folder of its own, which serves both directions."""
    return folder / "-".join(sorted(languages))


class Mixture:
    """The directions that a model is to offer. Each of `parts` is a prepared folder, opened in one."""

    def __init__(
        self, folder: Path, directions: Sequence[tuple[str | None, str | None]] = ((None, None),)
    ) -> None:
        self.folder = folder
        self.parts = []
        for source, target in directions:
            own = pair_folder(folder, (str(source), str(target)))
            self.parts.append(PreparedData(own if formats.DATA.holds(own) else folder, source, target))
        self.first = self.parts[0]
        self.synthetic: PreparedData | None = None
        """Back-translated pairs for the only direction."""
        hashes = {part.folder: part.hash for part in self.parts}
        self.hash = self.first.hash if len(hashes) == 1 else fingerprint(list(hashes.values()))

    @property
    def directions(self) -> list[LanguagePair]:
        return [(part.source, part.target) for part in self.parts]

    @functools.cached_property
    def vocabulary(self) -> Vocabulary:
        """The vocabulary of all the parts, with the reserved tokens that any of them has in each language."""
        vocabulary = self.first.vocabulary
        if len(self.parts) == 1:
            return vocabulary
        for part in self.parts:
            if not part.vocabulary.is_joint:
                raise InputError(
                    f"{part.folder} has a vocabulary for each language, and several directions share one."
                )
            if not vocabulary.has_same_ids(part.vocabulary.describe()):
                raise InputError(
                    f"{part.folder} has another vocabulary than {self.first.folder}, and several directions "
                    "share one. Prepare it again with `--vocab-from`."
                )
            for language, tokens in part.vocabulary[""].reserved.seen.items():
                vocabulary = vocabulary.with_reserved_seen(language, tokens)
        return vocabulary

    def verify(self) -> None:
        for part in {part.folder: part for part in self.parts}.values():
            part.verify()


def temperature_weights(sizes: Sequence[float], temperature: float) -> list[float]:
    """How often an epoch uses each direction, so that its share is in proportion to size ^ (1 / temperature).

    The epoch keeps its length.
    """
    shares = [float(size ** (1 / temperature)) for size in sizes]
    return [
        round(sum(sizes) * share / sum(shares) / size, 6) for share, size in zip(shares, sizes, strict=True)
    ]


def real_pairs_weight(real: float, synthetic: float) -> float:
    """How often an epoch uses the real pairs, so that many back-translated ones do not drown them."""
    return round(max(1.0, math.sqrt(synthetic / real)), 6)


class Example(NamedTuple):
    part: int
    source: list[int]
    target: list[int]


class TrainingPairs:
    """The training pairs of several directions, numbered in one sequence."""

    def __init__(self, parts: Sequence[PreparedData]) -> None:
        self._parts = parts
        self._shards = {part.folder: part.shards() for part in parts}
        lengths = [self._shards[part.folder].lengths[:, :: -1 if part.source_side else 1] for part in parts]
        self._first_pairs = np.cumsum([0, *map(len, lengths)])
        self.lengths = lengths[0] if len(parts) == 1 else np.concatenate(lengths)
        """[pairs, 2]: the lengths of source and target."""

    def numbers_of(self, part: int) -> range:
        """The numbers of one direction's pairs."""
        return range(self._first_pairs[part], self._first_pairs[part + 1])

    def read(self, pairs: Ids) -> list[Example]:
        """The pairs with these numbers, in the same order."""
        owners = self._first_pairs.searchsorted(pairs, side="right") - 1
        examples = {}
        for number, part in enumerate(self._parts):
            rows = np.flatnonzero(owners == number)
            own = pairs[rows] - self._first_pairs[number]
            sources = self._shards[part.folder].sentences(own, part.source_side)
            targets = self._shards[part.folder].sentences(own, 1 - part.source_side)
            for row, source, target in zip(rows.tolist(), sources, targets, strict=True):
                examples[row] = Example(number, source, target)
        return [examples[row] for row in range(len(pairs))]
