"""How well the two sides of a pair translate each other, in a model's judgement."""

import statistics
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nmtkit.decoding.decoder import Decoder
from nmtkit.translation.seq2seq.likelihood import Pair, token_log_probs


def _losses(decoder: Decoder, sources: list[str], targets: list[str]) -> NDArray[np.float64]:
    """For each target, the mean loss for a token: given its source, and given an empty one.

    Of a pair that is too long for the model, only the start is scored: the same share of each side.
    """
    source_ids = decoder.source_subwords.encode([decoder.task.read_input(source) for source in sources])
    target_ids = decoder.target_subwords.encode(targets)
    limit = decoder.max_length
    pairs = []
    for source, target in zip(source_ids, target_ids, strict=True):
        longer = max(len(source), len(target), limit)
        pairs.append((source[: len(source) * limit // longer], target[: len(target) * limit // longer]))
    without_source: list[Pair] = [([], target) for _, target in pairs]
    losses = [-statistics.fmean(log_probs) for log_probs in token_log_probs(decoder, pairs + without_source)]
    return np.reshape(losses, (2, -1)).T


class AdequacyScorer:
    """It scores in the pair's direction, in the reverse one or in both, whichever the model offers."""

    def __init__(self, decoder: Decoder, languages: tuple[str, str]) -> None:
        forward = "-".join(languages)
        backward = "-".join(reversed(languages))
        directions = decoder.first.directions
        # For each side that can be the source, the ensemble that translates from it.
        self._from_side = {}
        has_backward = directions.find(backward, named_only=True) is not None
        if directions.find(forward) or not has_backward:
            self._from_side[0] = decoder.in_direction(forward)
        if has_backward:
            self._from_side[1] = decoder.in_direction(backward)

    def __call__(self, pairs: Sequence[tuple[str, str]]) -> NDArray[np.float64]:
        """Each normalized pair's loss with its source and without it, averaged over the directions."""
        by_direction = [
            _losses(decoder, [pair[side] for pair in pairs], [pair[1 - side] for pair in pairs])
            for side, decoder in self._from_side.items()
        ]
        return np.asarray(np.mean(by_direction, axis=0))
