"""Which pairs each update holds: a pure function of lengths, seed, epoch and token budget.

The number of workers and their memory only decide how an update is split afterwards.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nmtkit.data.dataset.shards import Ids

SOURCE_SLACK = 1.25
"""An update's sources may exceed the budget by this factor, so that the targets usually set its size."""


class Position(NamedTuple):
    epoch: int = 0
    update: int = 0


class Update(NamedTuple):
    pairs: Ids
    epoch: int
    following: Position


@dataclass(frozen=True)
class Epoch:
    order: Ids
    spans: Ids
    """[updates, 2]: where each update starts and ends in `order`."""

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, update: int) -> Ids:
        start, end = self.spans[update]
        return self.order[start:end].copy()  # a view would keep the whole epoch alive


class BatchPlan:
    def __init__(
        self,
        source_lengths: NDArray[np.uint16],
        target_lengths: NDArray[np.uint16],
        *,
        batch_tokens: int,
        seed: int,
        corpora: Sequence[tuple[int, float]],
        mix_lengths: bool = False,
    ) -> None:
        """Lengths leave out EOS, which the budget counts. `corpora` has each one's size and weight.

        An update holds pairs of similar length or, with `mix_lengths`, a random sample.
        """
        self._mix_lengths = mix_lengths
        self._source = source_lengths
        self._target = target_lengths
        self._budget = batch_tokens
        self._seed = seed
        self._corpora = corpora
        self._planned: dict[int, Epoch] = {}

    def epoch(self, number: int) -> Epoch:
        if number not in self._planned:
            self._planned.clear()
            rng = np.random.default_rng([self._seed, number])
            order = self._draw(rng)
            if not self._mix_lengths:
                order = self._by_length(order)
            self._planned[number] = Epoch(order, rng.permutation(self._split_into_updates(order)))
        return self._planned[number]

    def updates(self, start: Position) -> Iterator[Update]:
        for epoch in itertools.count(start.epoch):
            count = len(self.epoch(epoch))
            for update in range(start.update if epoch == start.epoch else 0, count):
                following = Position(epoch, update + 1) if update + 1 < count else Position(epoch + 1, 0)
                yield Update(self._by_length(self.epoch(epoch)[update]), epoch, following)

    def _by_length(self, pairs: Ids) -> Ids:
        """Sorting by the longer side pads far less than sorting by source. Ties keep their order."""
        return pairs[np.maximum(self._source[pairs], self._target[pairs]).argsort(kind="stable")]

    def _draw(self, rng: np.random.Generator) -> Ids:
        """An epoch's pairs, shuffled. A weight of 2.5 gives each pair twice, and half a third time."""
        drawn = []
        first = 0
        for size, weight in self._corpora:
            pairs = np.arange(first, first + size, dtype=np.uint32)
            drawn += [pairs] * int(weight)
            if extra := math.ceil(weight % 1 * size):
                drawn.append(rng.permutation(pairs)[:extra])
            first += size
        order = np.concatenate(drawn)
        rng.shuffle(order)
        return order

    def _split_into_updates(self, order: Ids) -> Ids:
        """The start and end of each update: the longest runs of `order` that fit the budget."""
        sources = self._source[order] + 1
        targets = self._target[order] + 1
        edges = [0]
        window = self._budget
        while (start := edges[-1]) < len(order):
            source_totals = sources[start : start + window].cumsum()
            target_totals = targets[start : start + window].cumsum()
            fitting = min(
                int(source_totals.searchsorted(self._budget * SOURCE_SLACK, "right")),
                int(target_totals.searchsorted(self._budget, "right")),
            )
            if fitting < window:
                edges.append(start + max(fitting, 1))
            window = 2 * fitting + 2
        return np.stack([edges[:-1], edges[1:]], axis=1)


def micro_batches(widths: Sequence[int], budget: int) -> list[slice]:
    """Split sentences, sorted by length, into similar parts of at most `budget` tokens with padding."""
    parts = []
    end = len(widths)
    while end:
        capacity = max(1, budget // widths[end - 1])
        start = end - math.ceil(end / math.ceil(end / capacity))
        parts.append(slice(start, end))
        end = start
    return parts
