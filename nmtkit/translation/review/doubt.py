"""How far a translation can be trusted, by its model's probabilities, an encoder and its length."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from nmtkit.errors import InputError, option
from nmtkit.languages import language_code, usual_length_ratio
from nmtkit.system.log import logger
from nmtkit.system.unicode import WORD_OR_SYMBOL
from nmtkit.text.checks import length_ratio
from nmtkit.text.segment import Segment, Span
from nmtkit.translation.protocol import Output

# A logistic model of being better than the worst fifth. docs/tasks/reviewing.md says how it was fitted.
_BIAS = 0.92
_LOG_PROB_WEIGHT = 4.84
_SIMILARITY_WEIGHT = 2.85
_SHORTNESS_WEIGHT = -2.84
_USUAL_LOG_PROB = -0.3
_USUAL_SIMILARITY = 0.79


class Entry(NamedTuple):
    """A segment that has been translated."""

    location: str
    source: Segment
    translation: Segment
    outputs: Sequence[Output]
    warnings: Sequence[str]

    @property
    def origin(self) -> str:
        return ", ".join(dict.fromkeys(output.origin for output in self.outputs)) or "copied"

    @property
    def is_from_model(self) -> bool:
        return any(output.origin == "model" for output in self.outputs)


class Judged(NamedTuple):
    entry: Entry
    confidence: float | None
    """From 0 to 1. None if there is nothing to tell it by."""
    doubtful: Sequence[Span]
    """The words of the translation that deserve a look."""


def _similarities(
    entries: Sequence[Entry], languages: tuple[str, str], model: str | None
) -> dict[int, float]:
    """By the entry's index. Without the encoder, the report still has the model's own doubts."""
    from nmtkit.metrics.registry import MetricOptions, find_metric, knows_languages
    from nmtkit.scoring.base import Batch

    indices = [index for index, entry in enumerate(entries) if entry.is_from_model]
    if not indices or not (model or knows_languages(map(language_code, languages))):
        return {}
    batch = Batch(
        [entries[index].translation.text for index in indices],
        (),
        [entries[index].source.text for index in indices],
    )
    try:
        scores = find_metric("similarity", MetricOptions(model=model), None).segment_scores(batch)
    except InputError as error:
        if model:
            raise
        logger.warning(f"The order of {option('report')} is rougher without the metric similarity. {error}")
        return {}
    return dict(zip(indices, scores.tolist(), strict=True))


def _confidence(entry: Entry, similarity: float | None, usual_ratio: float) -> float | None:
    if not entry.is_from_model:
        return 1.0 if entry.outputs else None
    own = [
        output.confidence
        for output in entry.outputs
        if output.origin == "model" and output.confidence is not None
    ]
    if not own and similarity is None:
        return None
    log_prob = math.log(max(min(own), 1e-9)) if own else _USUAL_LOG_PROB
    shortness = max(0, -math.log(length_ratio(entry.source.text, entry.translation.text) / usual_ratio))
    logit = (
        _BIAS
        + _LOG_PROB_WEIGHT * log_prob
        + _SIMILARITY_WEIGHT * (_USUAL_SIMILARITY if similarity is None else similarity)
        + _SHORTNESS_WEIGHT * shortness
    )
    return (1 + math.tanh(logit / 2)) / 2


def _doubtful_spans(entry: Entry) -> list[Span]:
    words = {word.casefold() for output in entry.outputs for word in output.doubtful_words}
    found = re.finditer(WORD_OR_SYMBOL, entry.translation.text)
    return [Span(*word.span()) for word in found if word[0].casefold() in words]


def judge(entries: Sequence[Entry], languages: tuple[str, str], model: str | None) -> list[Judged]:
    """Those with a warning come first, and then the least confident."""
    similarities = _similarities(entries, languages, model)
    usual_ratio = usual_length_ratio(*map(language_code, languages))
    judged = [
        Judged(entry, _confidence(entry, similarities.get(index), usual_ratio), _doubtful_spans(entry))
        for index, entry in enumerate(entries)
    ]

    def trust(row: Judged) -> tuple[bool, float]:
        unknown = 0.0 if row.entry.is_from_model else 1.0
        return not row.entry.warnings, unknown if row.confidence is None else row.confidence

    return sorted(judged, key=trust)
