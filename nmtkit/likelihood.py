"""How likely a model finds given text. Validation and `score --model` both measure it here."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from nmtkit.checkpoint.folder import Bundle
from nmtkit.log import logger
from nmtkit.models.base import Batch
from nmtkit.nn.loss import cross_entropy
from nmtkit.text.subwords import UNK
from nmtkit.translator import batches_by_length

_BATCH_TOKENS = 2048
_LINES_AT_ONCE = 2000


def perplexity(nll: float, tokens: float) -> float:
    return math.exp(min(nll / tokens, 100))


@torch.inference_mode()
def token_nlls(bundle: Bundle, pairs: Sequence[tuple[list[int], list[int]]]) -> list[Tensor]:
    """For each pair, the negative log-likelihood of each target token and then of the end."""
    results: dict[int, Tensor] = {}
    for chosen in batches_by_length([max(map(len, pair)) for pair in pairs], _BATCH_TOKENS):
        sources, targets = zip(*(pairs[index] for index in chosen), strict=True)
        batch = Batch.of(sources, targets).apply(lambda tensor: tensor.to(bundle.device))
        hidden = bundle.model(batch.source, batch.target)
        nlls = cross_entropy(hidden, bundle.model.output_weight, batch.labels, 0)[1].double().cpu()
        results |= zip(chosen, nlls.split_with_sizes([len(target) + 1 for target in targets]), strict=True)
    return [results[index] for index in range(len(pairs))]


class Likelihood(NamedTuple):
    nll: float
    tokens: int
    """With each text's end."""
    unknown: int


def text_likelihood(bundle: Bundle, texts: Iterable[str]) -> Likelihood:
    """That of normalized texts under a language model. A blank one is no text."""
    nll, tokens, unknown, limit = 0.0, 0, 0, bundle.max_length
    numbered = ((number, text) for number, text in enumerate(texts, 1) if text)
    while block := list(itertools.islice(numbered, _LINES_AT_ONCE)):
        parts: list[tuple[list[int], list[int]]] = []
        ends = []
        for (number, _), ids in zip(
            block, bundle.target_subwords.encode([text for _, text in block]), strict=True
        ):
            if len(ids) > limit:
                logger.warning(
                    f"text {number} has {len(ids):,} tokens, and the model takes {limit}. "
                    "It is scored in parts."
                )
            for start in range(0, len(ids), limit):
                parts.append(([], ids[start : start + limit]))
                ends.append(start + limit >= len(ids))
            tokens, unknown = tokens + len(ids) + 1, unknown + ids.count(UNK)
        scored = zip(token_nlls(bundle, parts), ends, strict=True)
        nll += sum(float((nlls if end else nlls[:-1]).sum()) for nlls, end in scored)
    return Likelihood(nll, tokens, unknown)
