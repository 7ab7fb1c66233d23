"""Batches of sentences of similar length."""

from collections.abc import Iterator, Sequence


def batches_by_length(lengths: Sequence[int], budget: int) -> Iterator[list[int]]:
    """The sentences' indices, the longest first, in batches of at most `budget` tokens when padded."""
    order = sorted(range(len(lengths)), key=lambda number: -lengths[number])
    start = 0
    while start < len(order):
        size = max(1, budget // (lengths[order[start]] + 1))
        yield order[start : start + size]
        start += size
