"""How likely models find given text. Validation and `score --model` both measure it here."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from nmtkit.inference.batching import batches_by_length
from nmtkit.models.base import Batch
from nmtkit.models.folder import Bundle
from nmtkit.models.search.ensemble import log_mean_exp
from nmtkit.system.log import logger
from nmtkit.vocab import UNK

_BATCH_TOKENS = 2048
_LINES_AT_ONCE = 2000

Ids = tuple[list[int], list[int]]


def perplexity(nll: float, tokens: float) -> float:
    return math.exp(min(nll / tokens, 100))


@torch.inference_mode()
def token_nlls(bundles: Sequence[Bundle], pairs: Sequence[Ids]) -> list[Tensor]:
    """For each pair, the negative log-likelihood of each target token and then of the end."""
    results: dict[int, Tensor] = {}
    for chosen in batches_by_length([max(map(len, pair)) for pair in pairs], _BATCH_TOKENS):
        sources, targets = zip(*(pairs[index] for index in chosen), strict=True)
        batch = Batch.of(sources, targets).apply(lambda tensor: tensor.to(bundles[0].device))
        nlls = -log_mean_exp([-bundle.model.loss(batch)[1].cpu().double() for bundle in bundles])
        results |= zip(chosen, nlls.split_with_sizes([len(target) + 1 for target in targets]), strict=True)
    return [results[index] for index in range(len(pairs))]


class Likelihood(NamedTuple):
    nll: float
    tokens: int
    """With the end."""
    unknown: int


def _cut(number: int, source: list[int], target: list[int], limit: int) -> list[Ids]:
    """Both sides in as many parts as the longer needs."""
    longer = max(len(source), len(target))
    if longer <= limit:
        return [(source, target)]
    logger.warning(
        f"line {number} has {longer:,} tokens, and the model takes {limit}. It is scored in parts."
    )
    edges = [
        [min(start, longer) * len(ids) // longer for start in range(0, longer + limit, limit)]
        for ids in (source, target)
    ]
    return [
        (source[slice(*left)], target[slice(*right)])
        for left, right in zip(*map(itertools.pairwise, edges), strict=True)
    ]


def likelihoods(bundles: Sequence[Bundle], pairs: Iterable[tuple[str, str]]) -> Iterator[Likelihood]:
    """That of each normalized target given its source. A pair that is blank on both sides has no tokens."""
    first, limit, numbered = bundles[0], min(bundle.max_length for bundle in bundles), enumerate(pairs, 1)
    while block := list(itertools.islice(numbered, _LINES_AT_ONCE)):
        sources = first.source_subwords.encode([first.task.read_input(source) for _, (source, _) in block])
        targets = first.target_subwords.encode([target for _, (_, target) in block])
        by_pair = [
            _cut(number, source, target, limit) if source or target else []
            for (number, _), source, target in zip(block, sources, targets, strict=True)
        ]
        scored = iter(token_nlls(bundles, [part for parts in by_pair for part in parts]))
        for parts, target in zip(by_pair, targets, strict=True):
            nlls = [next(scored) for _ in parts]
            # Only the last part really ends.
            nll = sum(float(part[:-1].sum()) for part in nlls) + (float(nlls[-1][-1]) if nlls else 0)
            yield Likelihood(nll, len(target) + bool(parts), target.count(UNK))
