"""The rules: which pairs each one rejects, and what it takes off a pair's score.

Those for copies and for lengths are the checks of `text.checks`, applied to whole arrays of pairs.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nmtkit.data.cleaning.measures import Measures
from nmtkit.data.cleaning.norms import LanguageCheck, Norms
from nmtkit.data.cleaning.reasons import Reason
from nmtkit.text.checks import LENGTH_SLACK, MAX_LENGTH_RATIO, MIN_OWN_SHARE

Floats = NDArray[np.float32]

_MIN_LETTER_SHARE = 0.25
_MIN_LETTERS_TO_IDENTIFY = 12
_MAX_RIVAL_ODDS = 50
_MAX_OPPOSITE_PROBABILITY = 0.75
_USUAL_LENGTH_RATIO = 1.2
_MAX_CUT_OFF_RATIO = 1.4
_MAX_LOSS_RATIO = 0.75
_MIN_SIMILARITY = 0.35
_SIMILARITY_WEIGHT = 5


class Verdict(NamedTuple):
    """What one rule finds in each pair."""

    is_faulty: NDArray[np.bool_]
    penalty: Floats
    """On the scale of a model's loss for one token. A pair that is only suspect has one too."""


def _on_either_side(found: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return found[:, 0] | found[:, 1]


def _outright(is_faulty: NDArray[np.bool_], penalty: float) -> Verdict:
    return Verdict(is_faulty, is_faulty * np.float32(penalty))


def _boilerplate(pairs: Measures) -> Verdict:
    lacks_words = pairs["letters"] < _MIN_LETTER_SHARE * pairs["length"]
    return _outright(_on_either_side(pairs["is_boilerplate"] | lacks_words), 2)


def _untranslated(pairs: Measures) -> Verdict:
    own_share = (pairs["own_letters"] / np.maximum(pairs["letters"], 1)).min(axis=1)
    is_faulty = (own_share < MIN_OWN_SHARE) & (pairs["letters"] > 0).all(axis=1)
    # A model finds a copy very likely, so this penalty has to outweigh that.
    return Verdict(is_faulty, 4 * np.maximum(0.5 - own_share, 0) + np.float32(3) * is_faulty)


def _wrong_language(pairs: Measures, norms: Norms) -> Verdict:
    is_wrong = np.zeros(pairs.shape, bool)
    doubt = np.zeros(pairs.shape, np.float32)
    for side, check in enumerate(norms.language_checks):
        texts = pairs[:, side]
        if check is LanguageCheck.ANY_OTHER:
            is_wrong[:, side] = texts["rival_probability"] > _MAX_RIVAL_ODDS * texts["stated_probability"]
            doubt[:, side] = np.maximum(texts["rival_probability"] - texts["stated_probability"], 0)
        elif check is LanguageCheck.OPPOSITE:
            is_wrong[:, side] = texts["opposite_probability"] > _MAX_OPPOSITE_PROBABILITY
    is_wrong &= pairs["own_letters"] >= _MIN_LETTERS_TO_IDENTIFY
    doubt[is_wrong] = 1
    return Verdict(_on_either_side(is_wrong), 4 * doubt.max(axis=1))


def _numbers(pairs: Measures) -> Verdict:
    """A number that one side lacks may be spelt out there. So only a clash is a fault."""
    unmatched = pairs["own_numbers"].sum(axis=1)
    total = unmatched + pairs["shared_numbers"].sum(axis=1)
    return Verdict(pairs["own_numbers"].min(axis=1) > 0, 4 * unmatched / (total + 1))


def _length(pairs: Measures, norms: Norms) -> Verdict:
    """The limit is tighter if the shorter side looks cut off: only the longer one ends as a sentence does."""
    # The side with the denser script is scaled up, so that the usual ratio becomes 1.
    scale = np.maximum([norms.length_ratio, 1 / norms.length_ratio], 1).astype(np.float32)
    lengths = pairs["length"] * scale + LENGTH_SLACK
    longer = lengths.max(axis=1)
    ratio = longer / lengths.min(axis=1)
    is_cut_off = (pairs["is_finished"] == (lengths == longer[:, None])).all(axis=1)
    is_faulty = ratio > np.where(is_cut_off, _MAX_CUT_OFF_RATIO, MAX_LENGTH_RATIO)
    unfinished_sides = (~pairs["is_finished"]).sum(axis=1, dtype=np.float32)
    return Verdict(is_faulty, 4 * np.maximum(np.log(ratio / _USUAL_LENGTH_RATIO), 0) + 0.1 * unfinished_sides)


def misalignment(losses: Floats, losses_without_source: Floats) -> Verdict:
    """A source that translates the target makes it far easier for a model to predict.

    The loss alone depends on the model and the domain, so no limit for it would suit them all.
    """
    ratio = losses / np.maximum(losses_without_source, 0.01)
    return Verdict(ratio > _MAX_LOSS_RATIO, losses + 3 * np.minimum(ratio, 2))


def dissimilarity(similarities: Floats) -> Verdict:
    return Verdict(similarities < _MIN_SIMILARITY, _SIMILARITY_WEIGHT * (1 - similarities))


def apply_rules(pairs: Measures, norms: Norms) -> dict[Reason, Verdict]:
    """All that need no model."""
    return {
        Reason.BLANK: _outright(_on_either_side(pairs["length"] == 0), 100),
        Reason.MOJIBAKE: _outright(_on_either_side(pairs["is_mojibake"]), 3),
        Reason.BOILERPLATE: _boilerplate(pairs),
        Reason.UNTRANSLATED: _untranslated(pairs),
        Reason.WRONG_LANGUAGE: _wrong_language(pairs, norms),
        Reason.NUMBERS: _numbers(pairs),
        Reason.LENGTH: _length(pairs, norms),
    }
