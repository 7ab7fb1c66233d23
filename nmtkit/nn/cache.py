"""The key-value cache of a search.

It is never reordered. A sentence's beams all append to one list of entries, and a mask lets each beam see
only those that its own ancestors wrote. Reordering beams then moves that small mask and nothing else.
"""

import torch
from torch import Tensor

from nmtkit.nn.packed import Grid

_FIRST_CAPACITY_STEPS = 16


class Ancestry:
    """Which entries each beam may see. All the layers' caches share one."""

    def __init__(self) -> None:
        self.steps = 0
        self.grid = Grid(0, 0)
        self.mask: Tensor | None = None
        """[1, sentences, beams, entries], added to attention scores."""

    def advance(self, tokens: Tensor) -> None:
        """Make room for a step over `tokens`, [sentences, beams]."""
        sentences, beams = tokens.shape
        own = torch.full((beams, beams), -torch.inf, device=tokens.device).fill_diagonal_(0)
        own = own.expand(1, sentences, -1, -1)
        self.mask = own if self.mask is None else torch.cat([self.mask, own], dim=3)
        self.grid = Grid(sentences, beams)
        self.steps += 1

    def reorder(self, parents: Tensor) -> None:
        assert self.mask is not None
        self.mask = self.mask.gather(2, parents[None, :, :, None].expand(-1, -1, -1, self.mask.shape[3]))

    def keep(self, sentences: Tensor) -> None:
        assert self.mask is not None
        self.mask = self.mask.index_select(1, sentences)


class KeyValueCache:
    """One layer's keys and values, each [heads, sentences, capacity, d]."""

    def __init__(self, ancestry: Ancestry) -> None:
        self.ancestry = ancestry
        self._buffers: list[Tensor] = []
        self._used = 0

    def extend(self, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Append a step's keys and values, and return all so far."""
        start, end = self._used, self._used + keys.shape[2]
        if not self._buffers or end > self._buffers[0].shape[2]:
            capacity = start + max(start, _FIRST_CAPACITY_STEPS * keys.shape[2])
            grown = [new.new_empty(*new.shape[:2], capacity, new.shape[3]) for new in (keys, values)]
            for buffer, old in zip(grown, self._buffers, strict=False):
                buffer[:, :, :start] = old[:, :, :start]
            self._buffers = grown
        all_keys, all_values = self._buffers
        all_keys[:, :, start:end], all_values[:, :, start:end] = keys, values
        self._used = end
        return all_keys[:, :, :end], all_values[:, :, :end]

    def keep(self, sentences: Tensor) -> None:
        self._buffers = [buffer.index_select(1, sentences) for buffer in self._buffers]
