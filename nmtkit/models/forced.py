"""Passes over outputs that are given: their log-probabilities, and their attention."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nmtkit.models.base import Batch, Model
from nmtkit.models.search.ensemble import log_mean_exp
from nmtkit.nn import recording
from nmtkit.search.batching import batches_by_length
from nmtkit.vocab import Template

_BATCH_TOKENS = 2048

Pair = tuple[Sequence[int], Sequence[int]]


def _batch(module: Model, pairs: Sequence[Pair], template: Template) -> Batch:
    sources, targets = zip(*pairs, strict=True)
    return Batch.of(sources, targets, template).apply(lambda tensor: tensor.to(module.output_weight.device))


@torch.inference_mode()
def token_log_probs(
    modules: Sequence[Model], pairs: Sequence[Pair], template: Template, batch_tokens: int | None = None
) -> list[Tensor]:
    """For each source and target, the log-probability of each target token and then of the end token."""
    prefix_length = len(template.target_prefix)
    results: dict[int, Tensor] = {}
    lengths = [max(map(len, pair)) for pair in pairs]
    for indices in batches_by_length(lengths, batch_tokens or _BATCH_TOKENS):
        batch = _batch(modules[0], [pairs[index] for index in indices], template)
        log_probs = log_mean_exp([-module.loss(batch)[1].cpu().double() for module in modules])
        by_pair = log_probs.split_with_sizes([prefix_length + len(pairs[index][1]) for index in indices])
        results |= {index: one[prefix_length - 1 :] for index, one in zip(indices, by_pair, strict=True)}
    return [results[index] for index in range(len(pairs))]


@torch.inference_mode()
def record_attention(module: Model, pair: Pair, template: Template) -> dict[str, NDArray[np.float32]]:
    """A model's `encoder`, `decoder` and `cross` attention, each as [layers, heads, queries, keys]."""
    batch = _batch(module, [pair], template)
    with recording.record() as recorded:
        module(batch.source, batch.target)
    return {kind: torch.stack(layers)[:, :, 0].float().cpu().numpy() for kind, layers in recorded.items()}


def cross_attention(
    module: Model, pair: Pair, template: Template, layers: slice
) -> NDArray[np.float32] | None:
    """What `Hypothesis.attention` holds. It is None if the model has no cross-attention."""
    recorded = record_attention(module, pair, template)
    if not len(recorded.get("cross", [])[layers]):
        return None
    mean: NDArray[np.float32] = recorded["cross"][layers].mean((0, 1))
    return mean[len(template.target_prefix) - 1 :]
