"""What is normal in a corpus. The rules compare each pair with this, so they suit any two languages."""

import enum
from typing import NamedTuple, Self

import numpy as np

from nmtkit.data.cleaning.measures import Measures
from nmtkit.errors import InputError, option
from nmtkit.system.log import logger

_MIN_LETTERS = 20  # a shorter text says little about the corpus's language
_MIN_TEXTS = 20
_LIKELY = 0.5
_MIN_RECOGNIZED_SHARE = 0.2
_MAX_OPPOSITE_SHARE = 0.3


class LanguageCheck(enum.Enum):
    """Which languages are rejected on one side."""

    ANY_OTHER = "any other language"
    OPPOSITE = "only the other side's language"
    NONE = "no language"


class Norms(NamedTuple):
    length_ratio: float
    """The median of the target's length divided by the source's."""
    language_checks: tuple[LanguageCheck, LanguageCheck]

    @classmethod
    def of(cls, sample: Measures, languages: tuple[str, str]) -> Self:
        _refuse_swapped_sides(sample, languages)
        lengths = sample["length"][(sample["own_letters"] > 0).all(axis=1)]
        length_ratio = float(np.median(lengths[:, 1] / lengths[:, 0])) if len(lengths) else 1.0
        source_check = _language_check(sample[:, 0], languages[0], languages[1])
        target_check = _language_check(sample[:, 1], languages[1], languages[0])
        return cls(length_ratio, (source_check, target_check))


def _refuse_swapped_sides(sample: Measures, languages: tuple[str, str]) -> None:
    long_pairs = sample[(sample["own_letters"] >= _MIN_LETTERS).all(axis=1)]
    is_swapped = long_pairs["opposite_probability"].min(axis=1) > _LIKELY
    if len(long_pairs) >= _MIN_TEXTS and is_swapped.mean() > 1 - _MIN_RECOGNIZED_SHARE:
        source, target = languages
        raise InputError(
            f"The two sides look swapped: the {source} side reads as {target}, and the {target} side as "
            f"{source}. Check {option('langs')} and the files' names. "
            f"For a table, set {option('columns')} to 2,1."
        )


def _language_check(side: Measures, language: str, opposite: str) -> LanguageCheck:
    """How far the identifier can be trusted on a side. It may lack the language or its script."""
    texts = side[side["own_letters"] >= _MIN_LETTERS]
    is_known = not np.isnan(side["stated_probability"]).any()
    has_evidence = len(texts) >= _MIN_TEXTS
    if is_known:
        is_recognized = texts["stated_probability"] > texts["rival_probability"]
        if not has_evidence or is_recognized.mean() >= _MIN_RECOGNIZED_SHARE:
            return LanguageCheck.ANY_OTHER
        problem = f"Little of the {language} side reads as {language}. Check {option('langs')}."
    else:
        problem = f"The language identifier does not know {language}."
    # An unknown language may be so close to the opposite one that it is taken for it.
    if has_evidence and np.mean(texts["opposite_probability"] > _LIKELY) <= _MAX_OPPOSITE_SHARE:
        logger.warning(f"{problem} On that side, only {opposite} counts as a wrong language.")
        return LanguageCheck.OPPOSITE
    logger.warning(f"{problem} That side's language is not checked.")
    return LanguageCheck.NONE
