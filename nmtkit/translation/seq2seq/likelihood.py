"""How likely a model finds given text."""

import bisect
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from nmtkit.decoding.decoder import Decoder
from nmtkit.search.options import DecodeOptions
from nmtkit.search.request import Request
from nmtkit.search.rules import Rules
from nmtkit.system.log import logger
from nmtkit.system.unicode import WORD_OR_SYMBOL

_LINES_AT_ONCE = 2000

_DOUBTFUL_LOG_PROB = math.log(0.15)  # of a word
_NEGLIGIBLE_LOG_PROB = -0.05

Pair = tuple[list[int], list[int]]


def perplexity(nll: float, tokens: float) -> float:
    return math.exp(min(nll / tokens, 100))


def token_log_probs(decoder: Decoder, pairs: Sequence[Pair]) -> list[list[float]]:
    """For each source and target, the log-probability of each target token and then of the end token."""
    options = DecodeOptions(beam=1)
    requests = [
        Request(source, decoder.template, Rules(max_length=len(target), forced=target), options)
        for source, target in pairs
    ]
    return [scored.token_log_probs or [] for (scored,) in decoder.decode(requests)]


class Likelihood(NamedTuple):
    nll: float
    """The negative log-likelihood."""
    tokens: int
    """The target's tokens, with the end token."""
    unknown: int


def _split(number: int, source: list[int], target: list[int], limit: int) -> list[Pair]:
    """Both sides in as many parts as the longer one needs. A blank pair has none."""
    longer = max(len(source), len(target))
    if longer <= limit:
        return [(source, target)] if longer else []
    logger.warning(
        f"line {number} has {longer:,} tokens, and the model takes {limit}. It is scored in parts."
    )

    def parts_of(ids: list[int]) -> list[list[int]]:
        edges = [min(start, longer) * len(ids) // longer for start in range(0, longer + limit, limit)]
        return [ids[start:end] for start, end in itertools.pairwise(edges)]

    return list(zip(parts_of(source), parts_of(target), strict=True))


def likelihoods(decoder: Decoder, pairs: Iterable[tuple[str, str]]) -> Iterator[Likelihood]:
    """The likelihood of each normalized target, given its source."""
    numbered = enumerate(pairs, 1)
    while block := list(itertools.islice(numbered, _LINES_AT_ONCE)):
        sources = decoder.source_subwords.encode(
            [decoder.first.readable(decoder.task.read_input(source)) for _, (source, _) in block]
        )
        targets = decoder.target_subwords.encode([target for _, (_, target) in block])
        parts_by_pair = [
            _split(number, source, target, decoder.max_length)
            for (number, _), source, target in zip(block, sources, targets, strict=True)
        ]
        scored = iter(token_log_probs(decoder, [part for parts in parts_by_pair for part in parts]))
        for parts, target in zip(parts_by_pair, targets, strict=True):
            if not parts:
                yield Likelihood(0.0, 0, 0)
                continue
            log_probs = [next(scored) for _ in parts]
            # Only the last part's end token is real.
            log_prob = sum(sum(part[:-1]) for part in log_probs) + log_probs[-1][-1]
            yield Likelihood(-log_prob, len(target) + 1, target.count(decoder.target_subwords.unknown))


def doubtful_words(decoder: Decoder, pairs: Sequence[Pair]) -> Iterator[list[str]]:
    """The words of each output that its model finds unlikely. The search does not keep that."""
    for (_, target), log_probs in zip(pairs, token_log_probs(decoder, pairs), strict=True):
        subwords = decoder.target_subwords
        words = list(re.finditer(WORD_OR_SYMBOL, subwords.decode(target)))
        totals = [0.0] * len(words)
        for count, log_prob in enumerate(log_probs[: len(target)] if words else (), 1):
            if log_prob < _NEGLIGIBLE_LOG_PROB:
                end = len(subwords.decode(target[:count]))
                totals[min(len(words) - 1, bisect.bisect_left(words, end, key=re.Match.end))] += log_prob
        yield [
            word[0]
            for word, total in zip(words, totals, strict=True)
            if total < _DOUBTFUL_LOG_PROB and word[0].isalnum()
        ]
