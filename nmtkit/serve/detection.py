"""Detecting the language of a text."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from nmtkit.languages import code_with_script, without_script
from nmtkit.text.language_id import language_identifier

_SAMPLE_CHARACTERS = 2000
_SAMPLE_BYTES = 400
_NOT_PROSE = re.compile(r"<[^<>]*>|&\w+;|https?://\S+|\{[^{}]*\}|\d+")


class Guess(NamedTuple):
    language: str
    probability: float


def detect(text: str, expected: Sequence[str]) -> Guess:
    """The likeliest of the expected languages, unless the text is surely in another."""
    sample = " ".join(_NOT_PROSE.sub(" ", text[: 10 * _SAMPLE_CHARACTERS]).split())[:_SAMPLE_CHARACTERS]
    identifier = language_identifier()
    codes = {without_script(code): code for code in reversed(expected)}
    (probabilities,) = identifier.probabilities([sample], _SAMPLE_BYTES)
    language, probability = identifier.guess(sample, probabilities, list(map(without_script, expected)))
    return Guess(codes.get(language) or code_with_script(language), probability)
