"""Subword dropout, after Provilkov et al. (2020): training splits pieces into smaller ones at random."""

import random
from collections.abc import Sequence

from nmtkit.errors import InputError
from nmtkit.vocab import Subwords

# In these kinds of vocabulary, two pieces that are written together spell a third.
SPLITTABLE_KINDS = ("bpe", "unigram", "imported-sentencepiece")


class SubwordDropout:
    """It works on ids, so that the prepared data is the same with and without it."""

    def __init__(self, subwords: Subwords, rate: float) -> None:
        if subwords.kind not in SPLITTABLE_KINDS:
            raise InputError(
                f"train.subword_dropout needs the subwords `bpe` or `unigram`, not `{subwords.kind}`."
            )
        self._rate = rate
        # Special tokens and bytes, such as </s> and <0x0A>, are not made of their characters.
        ids = {piece: index for index, piece in enumerate(subwords.pieces) if not piece.startswith("<")}
        self._halves = {index: _halves_of(piece, ids) for piece, index in ids.items()}

    def __call__(self, sentence: Sequence[int], rng: random.Random) -> list[int]:
        """Other ids for the same text. Each half of a split piece may be split again."""
        result = []
        pending = list(reversed(sentence))
        while pending:
            index = pending.pop()
            if rng.random() < self._rate and (halves := self._halves.get(index)):
                pending += reversed(rng.choice(halves))
            else:
                result.append(index)
        return result


def _halves_of(piece: str, ids: dict[str, int]) -> list[tuple[int, int]]:
    splits = ((piece[:cut], piece[cut:]) for cut in range(1, len(piece)))
    return [(ids[left], ids[right]) for left, right in splits if left in ids and right in ids]
