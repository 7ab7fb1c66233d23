"""Self-attention within a window, at a cost that is linear in length.

A long sentence is cut into blocks of queries. Each block attends, as if it were a sentence of its own, to the
keys from a window before it to a window after it.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from nmtkit.nn.packed import Layout

_SMALLEST_BLOCK = 32  # smaller products run far below the machine's rate


class Neighbourhoods:
    """What each query of a padded batch sees. With no window, or short sentences, a sentence is one block."""

    def __init__(self, layout: Layout, window: int | None, *, causal: bool, in_blocks: bool = True) -> None:
        self._sentences, self._width = layout.sentences, layout.width
        behind = min(window or layout.width, layout.width)
        ahead, size = 0 if causal else behind, max(behind, _SMALLEST_BLOCK)
        worth_cutting = in_blocks and layout.width > 2 * (behind + size + ahead)
        self._before, self._size, self._after = (
            (behind, size, ahead) if worth_cutting else (0, layout.width, 0)
        )
        self._blocks = math.ceil(layout.width / self._size)

        places = torch.arange(-self._before, self._size + self._after, device=layout.rows.device)
        self._offsets = offsets = places - places[self._before : self._before + self._size, None]
        real = self.keys((layout.rows >= 0).view(1, layout.sentences, layout.width, 1)).mT
        # Padding sees itself, because a row that saw nothing would turn the gradients into NaN.
        seen = (real & (-behind <= offsets) & (offsets <= ahead)) | (offsets == 0)
        self.mask = torch.where(seen, 0.0, -torch.inf)
        """[1, sentences * blocks, queries, keys], added to attention scores."""

    def offsets(self) -> Tensor:
        """[queries, keys]: a key's position less its query's, which is the same in every block."""
        return self._offsets

    def queries(self, x: Tensor) -> Tensor:
        """[heads, sentences, width, d] to [heads, sentences * blocks, queries, d]."""
        return self._cut(x, 0, 0)

    def keys(self, x: Tensor) -> Tensor:
        """[heads, sentences, width, d] to [heads, sentences * blocks, keys, d]. Neighbours overlap."""
        return self._cut(x, self._before, self._after)

    def join(self, x: Tensor) -> Tensor:
        """Undo `queries`."""
        return x.reshape(len(x), self._sentences, -1, x.shape[3])[:, :, : self._width]

    def _cut(self, x: Tensor, before: int, after: int) -> Tensor:
        if self._blocks == 1:
            return x
        # A margin of a whole block lets each block's neighbours be slices, whose gradient is cheap.
        size, margin = self._size, self._size if before else 0
        padded: Tensor = F.pad(x, (0, 0, margin, self._blocks * size - self._width + margin)).unflatten(
            2, (-1, size)
        )
        if before:
            parts = padded[:, :, :-2, size - before :], padded[:, :, 1:-1], padded[:, :, 2:, :after]
            padded = torch.cat(parts, dim=3)
        return padded.flatten(1, 2)
