"""Warnings about parallel text that reads well but is probably not what its user thinks."""

import math
from collections import Counter
from collections.abc import Sequence

from nmtkit.data.pairs import Pair
from nmtkit.readers.languages import resemblance
from nmtkit.system.log import logger

SAMPLE_PAIRS = 500

_FEWEST_WORDS = 20  # on a side, for any verdict on its language
_MARGIN = 2  # how many times better the swapped reading has to fit


def _profile(lines: Sequence[str]) -> Counter[str]:
    text = " ".join(line[:200] for line in lines).lower()
    return Counter(text[start : start + 3] for start in range(len(text) - 2))


def _cosine(one: Counter[str], other: Counter[str]) -> float:
    dot = sum(count * other[gram] for gram, count in one.items())
    return dot / (math.hypot(*one.values()) * math.hypot(*other.values()) or 1)


def _look_swapped(sides: Sequence[Sequence[str]], languages: tuple[str, str]) -> bool | None:
    """None if we know neither language."""
    fits = [[resemblance(side, language) for side in sides] for language in languages]
    evidence = [(row[own] or 0, row[1 - own] or 0) for own, row in enumerate(fits) if row[0] is not None]
    if not evidence:
        return None
    as_named, swapped = map(sum, zip(*evidence, strict=True))
    return swapped > _MARGIN * as_named + 0.05


def warn_of_odd_sides(samples: Sequence[tuple[str, Sequence[Pair]]], languages: tuple[str, str]) -> None:
    """Texts come with their names. For unknown languages the first is the yardstick."""
    first: tuple[str, list[Counter[str]]] | None = None
    for name, sample in samples:
        pairs = list(filter(all, sample[:SAMPLE_PAIRS]))
        if 2 * (same := sum(left.lower() == right.lower() for left, right in pairs)) > len(pairs):
            logger.warning(
                f"The two sides of {name} look identical: {same:,} of its first {len(pairs):,} pairs have "
                "the same text twice. Check the files or the columns."
            )
            continue
        sides = list(zip(*pairs, strict=True))
        for language, side in zip(languages, sides, strict=False):
            wordless = sum(not any(map(str.isalpha, line)) for line in side)
            if len(side) > 4 and (len(set(side)) == 1 or wordless > 0.9 * len(side)):
                logger.warning(
                    f"The {language} side of {name} looks like labels or numbers, such as {side[0]!r:.40}. "
                    "In a table, choose the text with --columns."
                )
        if not pairs or max(sum(line.count(" ") + 1 for line in side) for side in sides) < _FEWEST_WORDS:
            continue
        swapped, against = _look_swapped(sides, languages), ""
        if swapped is None:
            profiles = list(map(_profile, sides))
            first = first or (name, profiles)
            straight, crossed = (min(map(_cosine, first[1], order)) for order in (profiles, profiles[::-1]))
            swapped, against = crossed > 1.3 * straight + 0.05, f", beside those of {first[0]}"
        if swapped:
            logger.warning(
                f"The two sides of {name} look swapped{against}: its {languages[0]} reads like "
                f"{languages[1]}. Check --langs and the files' names, or give a table --columns 2,1."
            )
