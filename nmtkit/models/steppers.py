"""The Transformer's state in a search."""

import functools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from nmtkit.nn.attention import Memory
from nmtkit.nn.cache import Ancestry, KeyValueCache
from nmtkit.nn.cuda_graphs import SteadyAncestry, SteadyCache, Step

DecodeStep = Callable[[Tensor, Ancestry, Sequence[KeyValueCache], Sequence[Memory]], Tensor]


class TransformerStepper:
    def __init__(
        self,
        decode_step: DecodeStep,
        memories: list[Memory],
        ancestry: Ancestry,
        cache: type[KeyValueCache] = KeyValueCache,
    ) -> None:
        self._decode_step = decode_step
        self._memories = memories
        self._ancestry = ancestry
        self._caches = [cache(ancestry) for _ in memories]

    def step(self, tokens: Tensor) -> Tensor:
        self._ancestry.advance(tokens)
        return self.decode(tokens)

    def decode(self, tokens: Tensor) -> Tensor:
        """The model's part of a step, for which the ancestry has advanced."""
        return self._decode_step(tokens, self._ancestry, self._caches, self._memories)

    def reorder(self, parents: Tensor) -> None:
        self._ancestry.reorder(parents)

    def keep(self, sentences: Tensor) -> None:
        self._ancestry.keep(sentences)
        self._memories = [memory.select(sentences) for memory in self._memories]
        for cache in self._caches:
            cache.keep(sentences)


class ReplayingStepper:
    """Runs the first step of each shape, records the second, and replays that for the rest.

    Sentences that have ended stay in the batch, unread, until three quarters of it have.
    """

    def __init__(
        self,
        decode_step: DecodeStep,
        memories: list[Memory],
        window: int | None,
        record: Callable[[Step], Step],
    ) -> None:
        self._size, device = memories[0].keys.shape[1], memories[0].keys.device
        self._ancestry = SteadyAncestry(self._size, window, device)
        self._stepper = TransformerStepper(decode_step, memories, self._ancestry, SteadyCache)
        self._live = torch.arange(self._size, device=device)
        self._record, self._shapes, self._tokens = record, 0, self._live[:0]
        self._replay: Step | None = None

    def _for_all(self, of_live: Tensor) -> Tensor:
        return of_live.new_zeros(self._size, of_live.shape[1]).index_copy_(0, self._live, of_live)

    def step(self, tokens: Tensor) -> Tensor:
        tokens = self._for_all(tokens)
        self._ancestry.advance(tokens)
        if self._shapes != self._ancestry.shapes:
            self._shapes, self._tokens, self._replay = self._ancestry.shapes, tokens, None
            return self._stepper.decode(tokens).index_select(0, self._live)
        self._tokens.copy_(tokens)
        self._replay = self._replay or self._record(functools.partial(self._stepper.decode, self._tokens))
        return self._replay().index_select(0, self._live)

    def reorder(self, parents: Tensor) -> None:
        self._stepper.reorder(self._for_all(parents))

    def keep(self, sentences: Tensor) -> None:
        self._live = self._live[sentences]
        if 4 * len(self._live) <= self._size:
            self._stepper.keep(self._live)
            self._size = len(self._live)
            self._live = torch.arange(self._size, device=sentences.device)
