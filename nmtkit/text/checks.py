"""Noticing outputs that are plainly bad."""

import itertools
import re
from collections.abc import Sequence

from nmtkit.search.request import Hypothesis
from nmtkit.system.unicode import UNSPACED

_LOOP = r"(?<!\w)(\D{12,100}?)\1{2}|(\D{2,11}?)\2{4}"
_MIN_LENGTH_RATIO = 0.4
_MIN_SOURCE_LENGTH = 40  # the ratio of a shorter sentence says little


def _repeats(ids: Sequence[int]) -> bool:
    """A quick test that every loop passes, and few other sentences."""
    return len(ids) - len(set(itertools.pairwise(ids))) > 3


def _length(text: str) -> int:
    """A length that is comparable between scripts. A Chinese character says as much as three letters."""
    return (
        len(text) if text.isascii() else len(text) + 2 * len(re.findall(f"[{UNSPACED}\uac00-\ud7af]", text))
    )


def faults_of(source: str, output: str, hypothesis: Hypothesis) -> list[str]:
    """A warning for each thing that is wrong with the model's output for a sentence."""
    faults = []
    if hypothesis.finish_reason == "length":
        faults.append("the translation reached the length limit, and was cut off.")
    if _repeats(hypothesis.tokens) and re.search(_LOOP, f"{output} ") and not re.search(_LOOP, f"{source} "):
        faults.append("the translation repeats itself.")
    length = _length(source)
    if length >= _MIN_SOURCE_LENGTH and _length(output) < _MIN_LENGTH_RATIO * length:
        faults.append("the translation is far shorter than its source.")
    return faults
