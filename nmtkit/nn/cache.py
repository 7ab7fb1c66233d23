"""The key-value cache of a search.

It is never reordered. A sentence's beams all append to one list of entries, and a mask lets each beam see
only those that its own ancestors wrote. Reordering beams then moves that small mask and nothing else.
"""

from collections import deque

import numpy as np
import torch
from torch import Tensor

from nmtkit.nn.packed import Grid

_FIRST_CAPACITY_STEPS = 16


class BeamHistory:
    """The cache entries that each beam may attend to. The caches of all layers share one history."""

    def __init__(self, window: int | None = None) -> None:
        self.steps = 0
        self.grid = Grid(0, 0)
        self.mask = torch.empty(0)
        """[1, sentences, beams, entries], added to attention scores."""
        self._beams: deque[int] = deque(maxlen=None if window is None else window + 1)
        """The number of entries written by each step that is still inside the window."""

    @property
    def position(self) -> Tensor | int:
        """The target position of the current step."""
        return self.steps - 1

    @property
    def length(self) -> int:
        """An upper bound on `position`, which gives the size of positional tables."""
        return self.steps

    def advance(self, tokens: Tensor) -> None:
        """Make room for a step over `tokens`, [sentences, beams], and drop entries outside the window."""
        sentences, beams = tokens.shape
        own = torch.full((beams, beams), -torch.inf, device=tokens.device).fill_diagonal_(0)
        own = own.expand(1, sentences, -1, -1)
        self._beams.append(beams)
        # Slice before copying, because fused kernels need a mask that starts at an aligned address.
        earlier = [self.mask[..., beams - sum(self._beams) :]] if self.steps else []
        self.mask = torch.cat([*earlier, own], dim=3)
        self.grid = Grid(sentences, beams)
        self.steps += 1

    def offsets(self) -> Tensor:
        """[1, entries]: each entry's position minus the current step's."""
        offsets = np.arange(1 - len(self._beams), 1).repeat(self._beams)
        return torch.from_numpy(offsets)[None].to(self.mask.device, non_blocking=True)

    def reorder(self, parents: Tensor) -> None:
        self.mask = self.mask.gather(2, parents[None, :, :, None].expand(-1, -1, -1, self.mask.shape[3]))

    def keep(self, sentences: Tensor) -> None:
        self.mask = self.mask.index_select(1, sentences)


class KeyValueCache:
    """One layer's keys and values, each [heads, sentences, capacity, d]."""

    def __init__(self, history: BeamHistory) -> None:
        self.history = history
        self._buffers: list[Tensor] = []
        self._used = 0

    def extend(self, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Append a step's keys and values, and return all that are inside the window."""
        new = keys.shape[2]
        old = self.history.mask.shape[3] - new
        if not self._buffers or self._used + new > self._buffers[0].shape[2]:
            capacity = old + max(old, _FIRST_CAPACITY_STEPS * new)
            grown = [x.new_empty(*x.shape[:2], capacity, x.shape[3]) for x in (keys, values)]
            for buffer, full in zip(grown, self._buffers, strict=False):
                buffer[:, :, :old] = full[:, :, self._used - old : self._used]
            self._buffers = grown
            self._used = old
        start = self._used
        end = start + new
        all_keys, all_values = self._buffers
        all_keys[:, :, start:end] = keys
        all_values[:, :, start:end] = values
        self._used = end
        return all_keys[:, :, start - old : end], all_values[:, :, start - old : end]

    def keep(self, sentences: Tensor) -> None:
        self._buffers = [buffer.index_select(1, sentences) for buffer in self._buffers]
