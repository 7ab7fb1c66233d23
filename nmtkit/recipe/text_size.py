"""How much text a recipe trains on, measured before there is a vocabulary."""

import itertools
import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from nmtkit.data.dataset.mixture import Mixture
from nmtkit.data.pairs import Pair
from nmtkit.recipe.schema import DataSettings
from nmtkit.recipe.source_text import read_sources
from nmtkit.recipe.texts import find_texts, language_pairs

_MOST_PAIRS = 2_000_000  # more would change few choices, and take long to read
_PAIRS_FOR_ALPHABET = 20_000


class TextSize(NamedTuple):
    pairs: int
    """The distinct pairs of all the languages."""
    fewest_pairs: int
    """Those of the two languages that have the fewest."""
    target_bytes: int
    """The UTF-8 bytes of one epoch's targets. Unlike characters, they hold about as much in any script."""
    alphabet: Counter[str]
    """How often each character occurs in a sample. It is empty if the data is prepared already."""
    vocabulary: int | None = None
    """Its size, if the data is prepared already."""
    target_tokens: int | None = None
    """The tokens of one epoch's targets, if the data is prepared already."""
    monolingual_ratio: float = 0
    """The lines of `train.back_translate` for each pair."""


def with_monolingual(text: TextSize, path: Path, settings: DataSettings) -> TextSize:
    source, target = settings.wanted_directions[0]
    lines = read_sources([path], (str(target), str(source)), set(), "train.back_translate")
    return text._replace(monolingual_ratio=len(lines) / max(1, text.pairs))


def measure_text(settings: DataSettings) -> TextSize:
    if settings.path:
        return _measure_prepared(Mixture(Path(settings.path), settings.wanted_directions))
    counts = []
    total_bytes = 0
    alphabet: Counter[str] = Counter()
    for languages in language_pairs(settings):
        with tempfile.TemporaryDirectory() as scratch:
            texts = find_texts(settings, languages, Path(scratch))
            corpora = (itertools.islice(text.read(), settings.rows) for text in texts.train)
            count, size = _measure_pairs(itertools.chain.from_iterable(corpora), alphabet)
        counts.append(count)
        total_bytes += size
    directions_per_pair = len(settings.wanted_directions) / len(counts)
    return TextSize(sum(counts), min(counts), round(total_bytes / 2 * directions_per_pair), alphabet)


def _measure_pairs(pairs: Iterable[Pair], alphabet: Counter[str]) -> tuple[int, int]:
    """The number of distinct pairs, and their bytes. Their characters are added to `alphabet`."""
    seen: set[int] = set()
    size = 0
    for source, target in itertools.islice(pairs, _MOST_PAIRS):
        key = hash((source, target))
        if key in seen or not (source and target):
            continue
        seen.add(key)
        size += len((source + target).encode())
        if len(seen) <= _PAIRS_FOR_ALPHABET:
            alphabet.update(source + target)
    return len(seen), size


def _measure_prepared(data: Mixture) -> TextSize:
    counts = {part.folder: sum(part.corpus_sizes()) for part in data.parts}.values()
    tokens = sum(part.manifest["lengths"]["train"][part.target]["tokens"] for part in data.parts)
    vocabulary = len(data.first.vocabulary[data.first.target])
    return TextSize(sum(counts), min(counts), 0, Counter(), vocabulary, tokens)
