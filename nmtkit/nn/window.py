"""Self-attention within a window, at a cost that is linear in length.

A long sentence is cut into blocks of queries. Each block attends, as if it were a sentence of its own, to the
keys from a window before it to a window after it.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from nmtkit.nn.packed import Layout

_MIN_BLOCK_SIZE = 32  # smaller matmuls are inefficient


class SlidingWindow:
    """The blocks and mask of a padded batch. With no window, or short sentences, a sentence is one block."""

    def __init__(self, layout: Layout, window: int | None, *, causal: bool, in_blocks: bool = True) -> None:
        self._sentences = layout.sentences
        self._width = layout.width
        behind = min(window or layout.width, layout.width)
        ahead = 0 if causal else behind
        size = max(behind, _MIN_BLOCK_SIZE)
        is_split = in_blocks and layout.width > 2 * (behind + size + ahead)
        self._size = size if is_split else layout.width
        self._before = behind if is_split else 0
        self._after = ahead if is_split else 0
        self._blocks = math.ceil(layout.width / self._size)

        positions = torch.arange(-self._before, self._size + self._after, device=layout.rows.device)
        offsets = positions - positions[self._before : self._before + self._size, None]
        self._offsets = offsets
        real = self.keys((layout.rows >= 0).view(1, layout.sentences, layout.width, 1)).mT
        # Padding attends to itself, because a fully masked row would turn the gradients into NaN.
        allowed = (real & (-behind <= offsets) & (offsets <= ahead)) | (offsets == 0)
        self.mask = torch.where(allowed, 0.0, -torch.inf)
        """[1, sentences * blocks, queries, keys], added to attention scores."""

    def offsets(self) -> Tensor:
        """[queries, keys]: a key's position minus its query's, which is the same in every block."""
        return self._offsets

    def queries(self, x: Tensor) -> Tensor:
        """[heads, sentences, width, d] to [heads, sentences * blocks, queries, d]."""
        return self._split(x, 0, 0)

    def keys(self, x: Tensor) -> Tensor:
        """[heads, sentences, width, d] to [heads, sentences * blocks, keys, d]. Neighbours overlap."""
        return self._split(x, self._before, self._after)

    def join(self, x: Tensor) -> Tensor:
        """Undo `queries`."""
        return x.reshape(len(x), self._sentences, -1, x.shape[3])[:, :, : self._width]

    def _split(self, x: Tensor, before: int, after: int) -> Tensor:
        if self._blocks == 1:
            return x
        # A margin of a whole block lets each block's neighbours be slices, whose gradient is cheap.
        size = self._size
        margin = size if before else 0
        padded: Tensor = F.pad(x, (0, 0, margin, self._blocks * size - self._width + margin))
        padded = padded.unflatten(2, (-1, size))
        if before:
            parts = padded[:, :, :-2, size - before :], padded[:, :, 1:-1], padded[:, :, 2:, :after]
            padded = torch.cat(parts, dim=3)
        return padded.flatten(1, 2)
