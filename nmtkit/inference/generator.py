"""Continuing prompts with a language model."""

from collections.abc import Sequence

import numpy as np
import torch

from nmtkit.inference.batching import batches_by_length
from nmtkit.models.base import pack_sources
from nmtkit.models.folder import Bundle
from nmtkit.models.search.sample import SampleSettings, sample
from nmtkit.system.log import logger
from nmtkit.system.unicode import normalize

_BATCH_TOKENS = 16_384


@torch.inference_mode()
def generate_lines(
    bundle: Bundle, prompts: Sequence[tuple[int, str]], settings: SampleSettings, seed: int, max_tokens: int
) -> list[str]:
    """Each prompt with its continuation, which depends on the seed and on the number that it comes with."""
    subwords, limit = bundle.target_subwords, bundle.max_length
    texts = [normalize(prompt) for _, prompt in prompts]
    prefixes = subwords.encode(texts)
    for index, ((number, _), ids) in enumerate(zip(prompts, prefixes, strict=True)):
        if len(ids) >= limit:
            prefixes[index] = ids[len(ids) - max(limit // 2, limit - max_tokens) :]
            logger.warning(
                f"line {number} has {len(ids):,} tokens, and the model takes {limit}. "
                f"Only its last {len(prefixes[index])} are read."
            )
    caps = [min(len(ids) + max_tokens, limit) for ids in prefixes]
    for batch in batches_by_length(caps, _BATCH_TOKENS):
        outputs = sample(
            bundle.model.start(
                pack_sources([[]] * len(batch)).apply(lambda tensor: tensor.to(bundle.device))
            ),
            [prefixes[index] for index in batch],
            [caps[index] for index in batch],
            [np.random.default_rng([seed, prompts[index][0]]) for index in batch],
            settings,
            bundle.device,
            subwords.bans,
        )
        # The prompt stays as it was typed, even where the vocabulary lacks its words or its case.
        for index, (ids, _) in zip(batch, outputs, strict=True):
            texts[index] += subwords.decode(ids)[len(subwords.decode(prefixes[index])) :]
    return texts
