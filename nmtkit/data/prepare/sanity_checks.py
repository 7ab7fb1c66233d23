"""Noticing parallel text whose sides look identical, swapped, or unlike sentences."""

import math
from collections import Counter
from collections.abc import Sequence

from nmtkit.data.pairs import Pair
from nmtkit.errors import InputError, option
from nmtkit.system.log import logger
from nmtkit.text.language_id import language_identifier

SAMPLE_PAIRS = 500

_MIN_WORDS = 20  # a side needs this many for its language to be guessed
_IDENTIFIED_BYTES = 200
_MARGIN = 4  # how many times better the sides have to fit the languages when swapped


def _trigram_counts(lines: Sequence[str]) -> Counter[str]:
    text = " ".join(line[:200] for line in lines).lower()
    return Counter(text[start : start + 3] for start in range(len(text) - 2))


def _cosine(one: Counter[str], other: Counter[str]) -> float:
    dot = sum(count * other[gram] for gram, count in one.items())
    return dot / (math.hypot(*one.values()) * math.hypot(*other.values()) or 1)


def _look_swapped(sides: Sequence[Sequence[str]], languages: tuple[str, str]) -> bool | None:
    """Whether each side resembles the other's language. None if neither language is known."""
    identifier = language_identifier()
    known = {side: code for side, code in enumerate(map(identifier.find, languages)) if code}
    if not known:
        return None
    fits = [identifier.probabilities(side, _IDENTIFIED_BYTES).mean(axis=0) for side in sides]
    as_named = sum(fits[side][identifier.languages.index(code)] for side, code in known.items())
    swapped = sum(fits[1 - side][identifier.languages.index(code)] for side, code in known.items())
    return bool(swapped > _MARGIN * as_named + 0.2)


def check_sides(samples: Sequence[tuple[str, Sequence[Pair]]], languages: tuple[str, str]) -> None:
    """Check each named sample of pairs. If the languages are unknown, compare it with the first."""
    first: tuple[str, list[Counter[str]]] | None = None
    for name, sample in samples:
        pairs = list(filter(all, sample[:SAMPLE_PAIRS]))
        same = sum(left.lower() == right.lower() for left, right in pairs)
        if 2 * same > len(pairs):
            logger.warning(  # it is no error: in editing, or in a copy task, most sentences do stay the same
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
                    f"In a table, choose the text with {option('columns')}."
                )
        if not pairs or max(sum(line.count(" ") + 1 for line in side) for side in sides) < _MIN_WORDS:
            continue
        swapped = _look_swapped(sides, languages)
        against = ""
        if swapped is None:
            profiles = list(map(_trigram_counts, sides))
            first = first or (name, profiles)
            straight, crossed = (min(map(_cosine, first[1], order)) for order in (profiles, profiles[::-1]))
            swapped = crossed > 1.3 * straight + 0.05
            against = f", compared with those of {first[0]}"
        if swapped:
            raise InputError(
                f"The two sides of {name} look swapped{against}: its {languages[0]} reads like "
                f"{languages[1]}. Check {option('langs')} and the files' names. "
                f"For a table, set {option('columns')} to 2,1."
            )
