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
    """Sentences of one length, such as the beams of a search. They need no padding."""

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
    """Sentences of any lengths. Padding holds junk, which attention must mask."""

    positions: Tensor
    """[tokens]: each token's place in its sentence."""
    slots: Tensor
    """[tokens]: each token's place in the flattened grid."""
    rows: Tensor
    """[sentences * width]: the token in each place of the grid, or -1."""
    _indices: dict[int, tuple[Tensor, Tensor, Tensor]] = field(default_factory=dict)

    @classmethod
    def of(cls, lengths: Sequence[int]) -> Self:
        width = max(lengths)
        slots = np.flatnonzero(np.arange(width) < np.array(lengths)[:, None])
        rows = np.full(len(lengths) * width, -1)
        rows[slots] = np.arange(len(slots))
        tensor = torch.from_numpy
        return cls(len(lengths), width, tensor(slots % width), tensor(slots), tensor(rows))

    @property
    def is_full(self) -> bool:
        return len(self.slots) == len(self.rows)

    @functools.cached_property
    def lengths(self) -> Tensor:
        return (self.rows >= 0).view(self.sentences, self.width).sum(1)

    @functools.cached_property
    def starts(self) -> Tensor:
        """[sentences + 1]: where each sentence begins among the tokens, and where the last one ends."""
        return torch.cat([self.lengths.new_zeros(1), self.lengths.cumsum(0)])

    @functools.cached_property
    def mask(self) -> Tensor | None:
        """[1, sentences, 1, width]: added to attention scores, it hides the padding."""
        if self.is_full:
            return None
        return torch.where(self.rows < 0, -torch.inf, 0.0).view(1, self.sentences, 1, self.width)

    def _gathers(self, heads: int) -> tuple[Tensor, Tensor, Tensor]:
        """Indices with which one gather both pads and brings the heads to the front, and one undoes it."""
        if heads not in self._indices:
            head = torch.arange(heads, device=self.rows.device)
            into_grid = self.rows.clamp(min=0) * heads + head[:, None]
            out_of_grid = self.slots[:, None] + head * len(self.rows)
            real = (self.rows >= 0).repeat(heads)[:, None].float()
            self._indices[heads] = into_grid.flatten(), out_of_grid.flatten(), real
        return self._indices[heads]

    def pad(self, x: Tensor) -> Tensor:
        _, heads, d = x.shape
        into_grid, out_of_grid, _ = self._gathers(heads)
        return _regather(x.reshape(-1, d), into_grid, out_of_grid, None).view(
            heads, self.sentences, self.width, d
        )

    def unpad(self, x: Tensor) -> Tensor:
        heads, _, _, d = x.shape
        into_grid, out_of_grid, real = self._gathers(heads)
        return _regather(x.reshape(-1, d), out_of_grid, into_grid, None if self.is_full else real).view(
            -1, heads * d
        )


class _Regather(torch.autograd.Function):
    """A gather whose gradient is the inverse gather. Autograd's own would be a far slower scatter-add."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, index: Tensor, inverse: Tensor, real: Tensor | None) -> Tensor:
        ctx.inverse, ctx.real = inverse, real
        return x.index_select(0, index)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        grad = grad.contiguous().index_select(0, ctx.inverse)
        return grad if ctx.real is None else grad.mul_(ctx.real), None, None, None


_regather: Callable[[Tensor, Tensor, Tensor, Tensor | None], Tensor] = _Regather.apply


def flatten(sentences: Sequence[Sequence[int]]) -> Tensor:
    return torch.from_numpy(np.fromiter(itertools.chain.from_iterable(sentences), np.int64))


class Packed(NamedTuple):
    tokens: Tensor
    layout: Layout

    @classmethod
    def of(cls, sentences: Sequence[Sequence[int]]) -> Self:
        return cls(flatten(sentences), Layout.of([len(sentence) for sentence in sentences]))

    def apply(self, move: Callable[[Tensor], Tensor]) -> "Packed":
        """The batch with each of its tensors moved, or pinned."""
        old = self.layout
        layout = Layout(old.sentences, old.width, move(old.positions), move(old.slots), move(old.rows))
        return Packed(move(self.tokens), layout)
