"""The steppers that hold the Transformer's decoding state during a search."""

import functools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from nmtkit.nn.attention import Memory
from nmtkit.nn.cache import BeamHistory, KeyValueCache
from nmtkit.nn.cuda_graphs import StaticBeamHistory, StaticCache, Step

DecodeStep = Callable[[Tensor, BeamHistory, Sequence[KeyValueCache], Sequence[Memory]], Tensor]


class TransformerStepper:
    def __init__(
        self,
        decode_step: DecodeStep,
        memories: list[Memory],
        history: BeamHistory,
        cache: type[KeyValueCache] = KeyValueCache,
    ) -> None:
        self._decode_step = decode_step
        self._memories = memories
        self._history = history
        self._caches = [cache(history) for _ in memories]

    def step(self, tokens: Tensor) -> Tensor:
        self._history.advance(tokens)
        return self.decode(tokens)

    def decode(self, tokens: Tensor) -> Tensor:
        """Run the decoder for one step. The history must have been advanced already."""
        return self._decode_step(tokens, self._history, self._caches, self._memories)

    def reorder(self, parents: Tensor) -> None:
        self._history.reorder(parents)

    def keep(self, sentences: Tensor) -> None:
        self._history.keep(sentences)
        self._memories = [memory.select(sentences) for memory in self._memories]
        for cache in self._caches:
            cache.keep(sentences)


class CudaGraphStepper:
    """A stepper that runs the first step of each shape, records the second as a graph, and then replays it.

    To keep shapes fixed, finished sentences stay in the batch until three quarters of it have finished.
    """

    def __init__(
        self,
        decode_step: DecodeStep,
        memories: list[Memory],
        window: int | None,
        record: Callable[[Step], Step],
    ) -> None:
        device = memories[0].keys.device
        self._size = memories[0].keys.shape[1]
        self._history = StaticBeamHistory(self._size, window, device)
        self._stepper = TransformerStepper(decode_step, memories, self._history, StaticCache)
        self._live = torch.arange(self._size, device=device)
        self._record = record
        self._shape_changes = 0
        self._tokens = self._live[:0]
        self._replay: Step | None = None

    def _pad_to_batch(self, rows: Tensor) -> Tensor:
        """Spread the rows of live sentences over the whole batch, with zeros for finished ones."""
        return rows.new_zeros(self._size, rows.shape[1]).index_copy_(0, self._live, rows)

    def step(self, tokens: Tensor) -> Tensor:
        tokens = self._pad_to_batch(tokens)
        self._history.advance(tokens)
        if self._shape_changes != self._history.shape_changes:
            self._shape_changes = self._history.shape_changes
            self._tokens = tokens
            self._replay = None
            return self._stepper.decode(tokens).index_select(0, self._live)
        self._tokens.copy_(tokens)
        self._replay = self._replay or self._record(functools.partial(self._stepper.decode, self._tokens))
        return self._replay().index_select(0, self._live)

    def reorder(self, parents: Tensor) -> None:
        self._stepper.reorder(self._pad_to_batch(parents))

    def keep(self, sentences: Tensor) -> None:
        self._live = self._live[sentences]
        if 4 * len(self._live) <= self._size:
            self._stepper.keep(self._live)
            self._size = len(self._live)
            self._live = torch.arange(self._size, device=sentences.device)
