"""Detecting the language of a text."""

import re
import threading
from collections.abc import Sequence
from typing import NamedTuple

from nmtkit.languages import code_with_script, without_script
from nmtkit.text.language_id import NO_LANGUAGE, language_identifier

_SAMPLE_CHARACTERS = 2000
_MIN_BYTES = 20  # a shorter text is never surely in one language
_SURE = 0.7
_LOADING = threading.Lock()
_NOT_PROSE = re.compile(r"<[^<>]*>|&\w+;|https?://\S+|\{[^{}]*\}|\d+")


class Guess(NamedTuple):
    language: str
    probability: float


def detect(text: str, expected: Sequence[str]) -> Guess:
    """The likeliest of the expected languages, unless the text is surely in another."""
    sample = " ".join(_NOT_PROSE.sub(" ", text[: 10 * _SAMPLE_CHARACTERS]).split())[:_SAMPLE_CHARACTERS]
    with _LOADING:  # the model takes time and memory, so it is loaded once, when it is first needed
        identifier = language_identifier()
    probabilities = identifier.rank(sample)
    guesses = [Guess(code, probabilities.get(without_script(code), 0.0)) for code in expected]
    best_expected = max(guesses, key=lambda guess: guess.probability)
    best = Guess(*next(iter(probabilities.items())))
    is_sure = best.probability >= _SURE and len(sample.encode()) >= _MIN_BYTES
    if is_sure and best.language != NO_LANGUAGE and best.probability > best_expected.probability:
        return best._replace(language=code_with_script(best.language))
    return best_expected
