"""The low-rank copy of an output layer, with which csrc/decoder/shortlist.c estimates logits."""

from typing import NamedTuple

import numpy as np

from nmtkit.engine.packing import slices
from nmtkit.store.weights import Array

_MIN_VOCABULARY = 12_000
_MIN_WIDTH = 256
_RANK_FRACTION = 4
_ALLOWANCE = 2  # standard deviations of an estimate's error


class LowRankCopy(NamedTuple):
    reduce: Array
    """[rank, d_model]"""
    expand: Array
    """[tokens, rank]. Its product with `reduce` is close to the output matrix."""
    allowances: Array
    """[tokens]. They are added to the estimates, so that a token which is estimated badly is not missed."""


def is_worthwhile(tokens: int, d_model: int) -> bool:
    """In a small output layer, a shortlist would cost more than it saves."""
    return tokens >= _MIN_VOCABULARY and d_model >= _MIN_WIDTH


def shortlist_rank(d_model: int) -> int:
    return d_model // _RANK_FRACTION


def low_rank_copy(output: Array, gain: Array) -> LowRankCopy:
    """The principal components of what the layer's inputs do to the logits.

    It needs no text, because the inputs are taken to vary as much as the `gain` of the norm before them.
    """
    size = np.maximum(np.abs(gain), 1e-3 * np.abs(gain).mean() + 1e-30).astype(np.float32)
    mean = sum(rows.sum(0) for _, rows in slices(output)) / len(output)  # it moves all logits alike

    def centred(rows: Array) -> Array:
        return np.asarray((rows - mean) * size, np.float32)

    covariance = sum(centred(rows).T @ centred(rows) for _, rows in slices(output))
    variances, directions = np.linalg.eigh(np.asarray(covariance, np.float64))
    rank = shortlist_rank(output.shape[1])
    components = directions[:, -rank:].astype(np.float32)
    # The two matrices share each component's size, so that int8 rounds neither of them coarsely.
    shares = (np.maximum(variances[-rank:], 1e-12 * variances[-1] + 1e-30) ** 0.25).astype(np.float32)
    expand = np.concatenate([centred(rows) @ (components / shares) for _, rows in slices(output)])
    left_out = directions[:, :-rank].astype(np.float32)
    errors = np.concatenate([np.linalg.norm(centred(rows) @ left_out, axis=1) for _, rows in slices(output)])
    return LowRankCopy((components * shares).T / size, expand, _ALLOWANCE * errors)
