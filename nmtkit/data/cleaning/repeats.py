"""Finding text that recurs in a corpus. Each pair is given as the hashes of its two sides."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]

_MAX_COUNTERPARTS = 30
_PARTS = 16


def _parts(hashes: Hashes) -> Iterator[NDArray[np.intp]]:
    """The indices, in parts that keep equal hashes together. Sorting one part at a time saves memory."""
    part_of = hashes.astype(np.uint8) % _PARTS
    for part in range(_PARTS):
        yield np.flatnonzero(part_of == part)


def _repeats_previous(rows: Hashes) -> NDArray[np.bool_]:
    is_repeat = np.zeros(len(rows), bool)
    is_repeat[1:] = (rows[1:] == rows[:-1]).all(axis=1)
    return is_repeat


def stock_phrases(pairs: Hashes, side: int) -> Hashes:
    """The texts of one side that are paired with many different texts, as a web page's footer is."""
    found = []
    for indices in _parts(pairs[:, side]):
        rows = pairs[indices]
        rows = rows[np.lexsort(rows.T)]
        texts, counterparts = np.unique(rows[~_repeats_previous(rows), side], return_counts=True)
        found.append(texts[counterparts > _MAX_COUNTERPARTS])
    return np.concatenate(found)


def duplicates(pairs: Hashes, scores: NDArray[np.float32], among: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Of the pairs that `among` marks, those that equal a better one. On a tie, the earlier one is better."""
    is_duplicate = np.zeros(len(pairs), bool)
    for part in _parts(pairs[:, 0]):
        indices = part[among[part]]
        indices = indices[np.lexsort((-scores[indices], *pairs[indices].T))]
        is_duplicate[indices] = _repeats_previous(pairs[indices])
    return is_duplicate
