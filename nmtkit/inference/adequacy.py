"""How well the two sides of a pair translate each other, in a model's judgement."""

import statistics
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nmtkit.inference.ensemble import Ensemble
from nmtkit.inference.likelihood import Pair, token_log_probs


def _losses(ensemble: Ensemble, sources: list[str], targets: list[str]) -> NDArray[np.float64]:
    """For each target, the mean loss for a token: given its source, and given an empty one.

    Of a pair that is too long for the model, only the start is scored: the same share of each side.
    """
    source_ids = ensemble.source_subwords.encode([ensemble.task.read_input(source) for source in sources])
    target_ids = ensemble.target_subwords.encode(targets)
    limit = ensemble.max_length
    pairs = []
    for source, target in zip(source_ids, target_ids, strict=True):
        longer = max(len(source), len(target), limit)
        pairs.append((source[: len(source) * limit // longer], target[: len(target) * limit // longer]))
    without_source: list[Pair] = [([], target) for _, target in pairs]
    losses = [-statistics.fmean(log_probs) for log_probs in token_log_probs(ensemble, pairs + without_source)]
    return np.reshape(losses, (2, -1)).T


class AdequacyScorer:
    """It scores in the pair's direction, in the reverse one or in both, whichever the model offers."""

    def __init__(self, ensemble: Ensemble, languages: tuple[str, str]) -> None:
        forward = "-".join(languages)
        backward = "-".join(reversed(languages))
        directions = ensemble.first.directions
        # For each side that can be the source, the ensemble that translates from it.
        self._from_side = {}
        has_backward = directions.find(backward, named_only=True) is not None
        if directions.find(forward) or not has_backward:
            self._from_side[0] = ensemble.in_direction(forward)
        if has_backward:
            self._from_side[1] = ensemble.in_direction(backward)

    def __call__(self, pairs: Sequence[tuple[str, str]]) -> NDArray[np.float64]:
        """Each normalized pair's loss with its source and without it, averaged over the directions."""
        by_direction = [
            _losses(ensemble, [pair[side] for pair in pairs], [pair[1 - side] for pair in pairs])
            for side, ensemble in self._from_side.items()
        ]
        return np.asarray(np.mean(by_direction, axis=0))
