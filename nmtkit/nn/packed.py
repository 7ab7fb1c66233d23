"""Packed batches: the tokens of all sentences end to end, and the layout that tells them apart."""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor


@dataclass
class Grid:
    """The layout of sentences of equal length, such as the beams of a search. They need no padding."""

    sentences: int
    width: int

    def pad(self, x: Tensor) -> Tensor:
        """[tokens, heads, d] to [heads, sentences, width, d]."""
        return x.view(self.sentences, self.width, *x.shape[1:]).permute(2, 0, 1, 3)

    def unpad(self, x: Tensor) -> Tensor:
        """[heads, sentences, width, d] to [tokens, heads * d]."""
        return x.permute(1, 2, 0, 3).reshape(self.sentences * self.width, -1)


@dataclass
class Layout(Grid):
    """The layout of sentences of any lengths. Padding holds arbitrary values, which attention must mask."""

    positions: Tensor
    """[tokens]: each token's position in its sentence."""
    slots: Tensor
    """[tokens]: each token's index in the flattened padded grid."""
    rows: Tensor
    """[sentences * width]: the index of the token in each cell of the grid, or -1 for padding."""
    starts: Tensor
    """[sentences + 1], in int32: where each sentence begins among the tokens, and where the last one ends."""
    _indices: dict[int, tuple[Tensor, Tensor, Tensor]] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, lengths: Sequence[int]) -> Self:
        width = max(lengths)
        slots = np.flatnonzero(np.arange(width) < np.array(lengths)[:, None])
        rows = np.full(len(lengths) * width, -1)
        rows[slots] = np.arange(len(slots))
        starts = np.cumsum([0, *lengths], dtype=np.int32)
        return cls(len(lengths), width, *map(torch.from_numpy, (slots % width, slots, rows, starts)))

    @property
    def is_full(self) -> bool:
        return len(self.slots) == len(self.rows)

    @functools.cached_property
    def lengths(self) -> Tensor:
        return self.starts.diff().long()

    @functools.cached_property
    def mask(self) -> Tensor | None:
        """[1, sentences, 1, width]: added to attention scores, it hides the padding."""
        if self.is_full:
            return None
        return torch.where(self.rows < 0, -torch.inf, 0.0).view(1, self.sentences, 1, self.width)

    def _gather_indices(self, heads: int) -> tuple[Tensor, Tensor, Tensor]:
        """The gather indices that pad and move the heads to the front, their inverse, and a padding mask."""
        if heads not in self._indices:
            head = torch.arange(heads, device=self.rows.device)
            into_grid = self.rows.clamp(min=0) * heads + head[:, None]
            out_of_grid = self.slots[:, None] + head * len(self.rows)
            real = (self.rows >= 0).repeat(heads)[:, None].float()
            self._indices[heads] = into_grid.flatten(), out_of_grid.flatten(), real
        return self._indices[heads]

    def pad(self, x: Tensor) -> Tensor:
        _, heads, d = x.shape
        into_grid, out_of_grid, _ = self._gather_indices(heads)
        padded = _regather(x.reshape(-1, d), into_grid, out_of_grid, None)
        return padded.view(heads, self.sentences, self.width, d)

    def unpad(self, x: Tensor) -> Tensor:
        heads, _, _, d = x.shape
        into_grid, out_of_grid, real = self._gather_indices(heads)
        packed = _regather(x.reshape(-1, d), out_of_grid, into_grid, None if self.is_full else real)
        return packed.view(-1, heads * d)


class _Regather(torch.autograd.Function):
    """A gather whose gradient is the inverse gather. Autograd's own would be a far slower scatter-add."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, index: Tensor, inverse: Tensor, real: Tensor | None) -> Tensor:
        ctx.inverse = inverse
        ctx.real = real
        return x.index_select(0, index)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        grad = grad.contiguous().index_select(0, ctx.inverse)
        if ctx.real is not None:
            grad.mul_(ctx.real)
        return grad, None, None, None


_regather: Callable[[Tensor, Tensor, Tensor, Tensor | None], Tensor] = _Regather.apply


def flatten(sentences: Sequence[Sequence[int]]) -> Tensor:
    return torch.from_numpy(np.fromiter(itertools.chain.from_iterable(sentences), np.int64))


class Packed(NamedTuple):
    """A batch of sentences as one flat tensor of token ids, with its layout."""

    tokens: Tensor
    layout: Layout

    @classmethod
    def of(cls, sentences: Sequence[Sequence[int]]) -> Self:
        return cls(flatten(sentences), Layout.of([len(sentence) for sentence in sentences]))

    def apply(self, move: Callable[[Tensor], Tensor]) -> "Packed":
        """The batch with `move` applied to each tensor, for example to send it to a device."""
        old = self.layout
        layout = Layout(
            old.sentences, old.width, *map(move, (old.positions, old.slots, old.rows, old.starts))
        )
        return Packed(move(self.tokens), layout)

    def split(self, sentence: int) -> tuple["Packed", "Packed"]:
        """The sentences before this one, and the rest."""
        lengths = self.layout.lengths.tolist()
        first, rest = self.tokens.tensor_split([sum(lengths[:sentence])])
        return Packed(first, Layout.of(lengths[:sentence])), Packed(rest, Layout.of(lengths[sentence:]))
