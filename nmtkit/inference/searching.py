"""From the ids of sources to those of outputs: batches, and the search that suits the choices."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from nmtkit.inference.batching import batches_by_length
from nmtkit.inference.choices import Choices
from nmtkit.inference.ensemble import Ensemble
from nmtkit.models.search.beam import beam_search, hypothesis
from nmtkit.models.search.sample import sample
from nmtkit.models.search.stepper import Hypothesis, Stepper
from nmtkit.tasks import Part

_BATCH_TOKENS = {"cpu": 2048, "cuda": 8192}
_NATIVE_BATCH_TOKENS = (
    512  # it needs no large batch to hide the cost of a call, and a small one stays in the cache
)

Found = list[list[Hypothesis]]


class Searcher:
    def __init__(self, ensemble: Ensemble, choices: Choices) -> None:
        self._ensemble, self._choices, self._first = ensemble, choices, ensemble.first
        self._bans = self._first.target_subwords.bans

    def __call__(self, parts: Sequence[Part], places: Sequence[tuple[int, int]]) -> Found:
        """Each part comes with its line's number and its place in that line, which seed its samples."""
        engine, *others = self._ensemble.engines
        if self._choices.samples:
            return self._sample(parts, places)
        if engine and not others and not self._first.task.constrains:
            return self._search_natively(parts)
        return self._in_batches(
            parts, self._choices.beam, lambda batch: self._search([parts[i] for i in batch])
        )

    def _caps(self, parts: Sequence[Part]) -> list[int]:
        extra = self._choices.max_extra_tokens
        return [self._ensemble.limit(max(len(part.ids) + extra, part.shortest_output)) for part in parts]

    def _batches(self, parts: Sequence[Part], beam: int, usual_tokens: int) -> list[list[int]]:
        # By default a wider beam gets fewer sentences, so that it takes about the same memory.
        budget = self._choices.batch_tokens or usual_tokens * 4 // max(4, beam)
        return list(batches_by_length([len(part.ids) for part in parts], budget))

    def _in_batches(self, parts: Sequence[Part], beam: int, search: Callable[[list[int]], Found]) -> Found:
        batches = self._batches(parts, beam, _BATCH_TOKENS[self._first.device.type])
        return _in_order(batches, list(map(search, batches)))

    def _start(self, parts: Sequence[Part], caps: Sequence[int]) -> Stepper:
        stepper, first = self._ensemble.start([part.ids for part in parts]), self._first
        return first.task.constrain(stepper, parts, caps, first.target_subwords, first.device)

    def _search(self, parts: Sequence[Part]) -> Found:
        caps, choices = self._caps(parts), self._choices
        return beam_search(
            self._start(parts, caps), caps, choices, self._first.device, self._bans, choices.n_best
        )

    def _search_natively(self, parts: Sequence[Part]) -> Found:
        """A thread takes a batch at a time. With too few batches, threads share each one's products."""
        engine, choices, threads = self._ensemble.engines[0], self._choices, torch.get_num_threads()
        assert engine
        batches = self._batches(parts, choices.beam, _NATIVE_BATCH_TOKENS)

        def search(batch: list[int]) -> Found:
            chosen = [parts[index] for index in batch]
            stepper = engine.start([part.ids for part in chosen], max(1, threads // len(batches)))
            return stepper.beam_search(self._caps(chosen), choices, self._bans, choices.n_best)

        if min(threads, len(batches)) <= 1:
            return _in_order(batches, list(map(search, batches)))
        with ThreadPoolExecutor(threads) as pool:
            return _in_order(batches, list(pool.map(search, batches)))

    def _sample(self, parts: Sequence[Part], places: Sequence[tuple[int, int]]) -> Found:
        choices, count = self._choices, self._choices.samples
        copies = [part for part in parts for _ in range(count)]

        def draw(batch: list[int]) -> Found:
            chosen = [copies[index] for index in batch]
            caps = self._caps(chosen)
            seeds = ([choices.seed, *places[index // count], index % count] for index in batch)
            generators = list(map(np.random.default_rng, seeds))
            stepper, device = self._start(chosen, caps), self._first.device
            drawn = sample(stepper, [[]] * len(batch), caps, generators, choices, device, self._bans)
            return [[hypothesis(*one, choices.length_penalty)] for one in drawn]

        flat = [one for (one,) in self._in_batches(copies, 1, draw)]
        return [flat[start : start + count] for start in range(0, len(flat), count)]


def _in_order(batches: list[list[int]], results: list[Found]) -> Found:
    by_index = {
        index: found
        for pair in zip(batches, results, strict=True)
        for index, found in zip(*pair, strict=True)
    }
    return [by_index[index] for index in range(len(by_index))]
