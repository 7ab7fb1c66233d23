"""The steppers that hold the Transformer's decoding state during a search."""

from collections.abc import Callable, Sequence

from torch import Tensor

from nmtkit.nn.attention import Memory
from nmtkit.nn.cache import BeamHistory, KeyValueCache
from nmtkit.nn.cuda_graphs import StaticBeamHistory, StaticCache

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
        return self._decode_step(tokens, self._history, self._caches, self._memories)

    def reorder(self, parents: Tensor) -> None:
        self._history.reorder(parents)

    def keep(self, sentences: Tensor) -> None:
        self._history.keep(sentences)
        self._memories = [memory.select(sentences) for memory in self._memories]
        for cache in self._caches:
            cache.keep(sentences)


class StaticTransformerStepper(TransformerStepper):
    def __init__(self, decode_step: DecodeStep, memories: list[Memory], window: int | None) -> None:
        keys = memories[0].keys
        history = StaticBeamHistory(keys.shape[1], window, keys.device)
        super().__init__(decode_step, memories, history, StaticCache)
        self.reserve = history.reserve
