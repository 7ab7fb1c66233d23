"""The mean chrF of each candidate against all candidates, for minimum Bayes risk decoding."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

# sacreBLEU's defaults. Its scorer is too slow here, because it counts n-grams again for each pair.
_ORDER = 6
_BETA = 2


def _matches(texts: Sequence[str], order: int) -> NDArray[np.float32]:
    """[texts, texts]: how many n-grams two texts share. The diagonal has each text's total."""
    # With each repeat of an n-gram as a feature of its own, the lesser of two counts is a dot product.
    features: dict[tuple[str, int], int] = {}
    rows = []
    for text in texts:
        counts = Counter(text[start : start + order] for start in range(len(text) - order + 1))
        keys = ((gram, repeat) for gram, count in counts.items() for repeat in range(count))
        rows.append([features.setdefault(key, len(features)) for key in keys])
    table = np.zeros((len(texts), len(features)), np.float32)
    for index, row in enumerate(rows):
        table[index, row] = 1
    return table @ table.T


def expected_chrf(texts: Sequence[str]) -> NDArray[np.float64]:
    counts = Counter("".join(text.split()) for text in texts)
    precision, recall, orders = np.zeros((3, len(counts), len(counts)))
    for order in range(1, _ORDER + 1):
        matches = _matches(list(counts), order).astype(np.float64)
        sizes = matches.diagonal()
        precision += matches / sizes[:, None].clip(1)
        recall += matches / sizes.clip(1)
        orders += sizes[:, None] * sizes > 0
    scores = (
        (1 + _BETA**2) * precision * recall / (_BETA**2 * precision + recall).clip(1e-16) / orders.clip(1)
    )
    means = dict(zip(counts, 100 * scores @ np.array(list(counts.values())) / len(texts), strict=True))
    return np.array([means["".join(text.split())] for text in texts])
