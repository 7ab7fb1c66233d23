"""Perplexity and BLEU on held-out text, shared out over the workers."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch

from nmtkit.checkpoint.folder import Bundle
from nmtkit.data.pairs import Pair
from nmtkit.log import logger
from nmtkit.models.base import Batch
from nmtkit.nn.loss import cross_entropy
from nmtkit.scoring.metrics import Scorer
from nmtkit.search.settings import SearchSettings
from nmtkit.training.world import World
from nmtkit.translator import batches_by_length, translate_lines

_SAMPLES = 5
_BATCH_TOKENS = 2048
_LINES_BETWEEN_CHECKS = 256  # for a signal


class Validation(NamedTuple):
    perplexity: float
    bleu: float
    samples: list[tuple[str, str, str]]
    """Source, reference and translation."""


def perplexity(nll: float, tokens: float) -> float:
    return math.exp(min(nll / tokens, 100))


class Validator:
    def __init__(
        self, pairs: list[Pair], bundle: Bundle, search: SearchSettings, tokenize: str | None
    ) -> None:
        """It serves any model with the vocabulary of `bundle`. One that is lowercased is scored so."""
        self._sources, self._references = zip(*pairs, strict=True)
        self._search = search
        lowercase, limit = bundle.target_subwords.lowercase, bundle.max_length
        self._scorer = Scorer(
            "bleu", [self._references], language=bundle.target, lowercase=lowercase, tokenize=tokenize
        )
        self._ids = []
        encoded = (
            bundle.source_subwords.encode(self._sources),
            bundle.target_subwords.encode(self._references),
        )
        for number, (source, target) in enumerate(zip(*encoded, strict=True), 1):
            if max(len(source), len(target)) > limit:
                logger.warning(
                    f"Validation line {number} has over {limit} tokens. "
                    "Perplexity counts its start, and BLEU all of it."
                )
            self._ids.append((source[:limit], target[:limit]))
        self._order = sorted(range(len(self._ids)), key=lambda index: len(self._ids[index][0]))

    def __call__(self, bundle: Bundle, world: World, interrupted: Callable[[], bool]) -> Validation | None:
        """The same result on every worker, or None if any was interrupted."""
        bundle.model.eval()
        mine = self._order[world.rank :: world.size]
        nll = 0.0
        translations: dict[int, str] = {}
        for start in range(0, len(mine), _LINES_BETWEEN_CHECKS):
            if interrupted():
                break
            indices = mine[start : start + _LINES_BETWEEN_CHECKS]
            nll += self._nll(bundle, indices)
            lines = [(index + 1, self._sources[index]) for index in indices]
            translations |= dict(zip(indices, translate_lines(bundle, lines, self._search), strict=True))

        shares = world.gather((nll, translations))
        hypotheses = [line for _, line in sorted(item for _, share in shares for item in share.items())]
        if len(hypotheses) < len(self._ids):
            return None
        return Validation(
            perplexity(sum(nll for nll, _ in shares), sum(len(target) + 1 for _, target in self._ids)),
            self._scorer(hypotheses).score,
            list(zip(self._sources, self._references, hypotheses[:_SAMPLES], strict=False)),
        )

    @torch.inference_mode()
    def _nll(self, bundle: Bundle, indices: list[int]) -> float:
        pairs = [self._ids[index] for index in indices]
        total = 0.0
        for chosen in batches_by_length([max(map(len, pair)) for pair in pairs], _BATCH_TOKENS):
            batch = Batch.of(*zip(*(pairs[index] for index in chosen), strict=True))
            batch = batch.apply(lambda tensor: tensor.to(bundle.device))
            hidden = bundle.model(batch.source, batch.target)
            total += float(
                cross_entropy(hidden, bundle.model.output_weight, batch.labels, 0)[1].double().sum()
            )
        return total
