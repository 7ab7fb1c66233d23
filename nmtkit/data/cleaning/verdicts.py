"""The second pass: giving each pair a score, and a reason if it is rejected."""

import itertools
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nmtkit.data.cleaning.measured import Block, MeasuredCorpus
from nmtkit.data.cleaning.norms import Norms
from nmtkit.data.cleaning.reasons import KEPT, Reason
from nmtkit.data.cleaning.repeats import Hashes, duplicates, stock_phrases
from nmtkit.data.cleaning.rules import Verdict, apply_rules, dissimilarity, misalignment
from nmtkit.data.pairs import Pair
from nmtkit.system.log import progress

Scorer = Callable[[Sequence[Pair]], NDArray[np.float64]]
"""For each pair, a model's mean loss for a token of the target: given the source, and without it."""

_SAMPLE_PAIRS = 5000
_MIN_STOCK_LETTERS = 15  # a shorter text, such as "Thank you", rightly has many translations


@dataclass(frozen=True)
class Criteria:
    """What the user has chosen."""

    scorer: Scorer | None = None
    similarity: Scorer | None = None
    """It gives one number for each pair."""
    min_score: float = -math.inf
    ignored: Collection[Reason] = ()
    """No pair is rejected for these reasons. They still lower its score."""


class Verdicts(NamedTuple):
    reasons: NDArray[np.uint8]
    """For each pair, a `Reason` or KEPT."""
    scores: NDArray[np.float32]
    norms: Norms


def _first_reasons(
    faults: Mapping[Reason, NDArray[np.bool_]], ignored: Collection[Reason]
) -> NDArray[np.uint8]:
    reasons = sorted(faults)
    conditions = [faults[reason] & (reason not in ignored) for reason in reasons]
    return np.select(conditions, reasons, KEPT).astype(np.uint8)


def _findings(block: Block, norms: Norms, stock: Sequence[Hashes]) -> dict[Reason, Verdict]:
    """What the rules find. The corpus's stock phrases count as boilerplate."""
    measures = block.measures.copy()
    for side, phrases in enumerate(stock):
        texts = measures[:, side]
        texts["is_boilerplate"] |= np.isin(texts["hash"], phrases) & (texts["letters"] >= _MIN_STOCK_LETTERS)
    return apply_rules(measures, norms)


def _scored(block: Block, scorer: Scorer, *columns: int) -> NDArray[np.float32]:
    """A pair with a blank side gets zeros."""
    scores = np.zeros((len(block.pairs), *columns), np.float32)
    has_text = block.measures["length"].min(axis=1) > 0
    scores[has_text] = scorer(list(itertools.compress(block.pairs, has_text)))
    return scores


def _model_findings(block: Block, criteria: Criteria) -> Iterator[Verdict]:
    if criteria.scorer:
        yield misalignment(*_scored(block, criteria.scorer, 2).T)
    if criteria.similarity:
        verdict = dissimilarity(_scored(block, criteria.similarity))
        # A translation model's own score ranks the pairs better than any sum of the two.
        yield verdict._replace(penalty=0 * verdict.penalty) if criteria.scorer else verdict


def judge(corpus: MeasuredCorpus, languages: tuple[str, str], criteria: Criteria) -> Verdicts:
    norms = Norms.of(corpus.sample(_SAMPLE_PAIRS), languages)
    stock = [stock_phrases(corpus.hashes, side) for side in range(2)]
    reasons = np.zeros(len(corpus), np.uint8)
    scores = np.zeros(len(corpus), np.float32)
    with progress("Scoring", len(corpus)) as show:
        for block in corpus.blocks():
            findings = _findings(block, norms, stock)
            if by_models := list(_model_findings(block, criteria)):
                is_faulty, penalties = zip(*by_models, strict=True)
                findings[Reason.MISALIGNED] = Verdict(np.any(is_faulty, axis=0), np.sum(penalties, axis=0))
            scores[block.rows] = -sum(finding.penalty for finding in findings.values())
            faults = {reason: finding.is_faulty for reason, finding in findings.items()}
            faults[Reason.LOW_SCORE] = scores[block.rows] < criteria.min_score
            reasons[block.rows] = _first_reasons(faults, criteria.ignored)
            show(block.rows.stop, f"{block.rows.stop:,} pairs")
    if Reason.DUPLICATE not in criteria.ignored:
        reasons[duplicates(corpus.hashes, scores, among=reasons == KEPT)] = Reason.DUPLICATE
    return Verdicts(reasons, scores, norms)
