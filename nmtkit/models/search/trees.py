"""A stepper around another, which lets through only what can still become a tree over the input's words."""

import functools
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from nmtkit.models.search.stepper import Stepper
from nmtkit.readers.trees import MAX_DEPTH
from nmtkit.vocab import EOS

_SPECIAL, _OPEN, _TAG, _CLOSE = range(4)


class TreeStepper:
    """The scores of what it lets through stay the model's own."""

    def __init__(
        self,
        inner: Stepper,
        symbols: Sequence[str],
        words: Sequence[int],
        caps: Sequence[int],
        device: torch.device,
    ) -> None:
        """Each sentence has so many `words`, and a tree of at most `caps` symbols, at least two more."""
        tensor = functools.partial(torch.tensor, device=device)
        ids = {symbol: index for index, symbol in enumerate(symbols)}
        kinds = [{"(": _OPEN, ")": _CLOSE}.get(symbol[0], _TAG) for symbol in symbols[EOS + 1 :]]
        self._inner = inner
        self._kinds = tensor([_SPECIAL] * (EOS + 1) + kinds)
        self._closers = tensor([ids.get(f"){symbol[1:]}", EOS) for symbol in symbols])
        self._room = tensor(caps)[:, None] + 1  # how many more symbols may be read, BOS included
        self._words = tensor(words)[:, None]  # [sentences, beams]: how many still lack a tag
        self._depth = torch.zeros_like(self._words)
        # What has to be written to leave each depth: a closing bracket, or at depth 0 the end.
        self._stack = torch.full((len(words), 1, min(max(caps) // 2, MAX_DEPTH) + 1), EOS, device=device)

    def _read(self, tokens: Tensor) -> None:
        kinds = self._kinds[tokens]
        self._room = self._room - 1
        self._words = self._words - (kinds == _TAG).long()
        # A beam that the search had to fill with a forbidden token is dead, but has to stay in bounds.
        moved = self._depth + (kinds == _OPEN).long() - (kinds == _CLOSE).long()
        self._depth = moved.clamp(0, self._stack.shape[2] - 1)
        top = torch.where(kinds == _OPEN, self._closers[tokens], self._top())
        self._stack.scatter_(2, self._depth[:, :, None], top[:, :, None])

    def _top(self) -> Tensor:
        return self._stack.take_along_dim(self._depth[:, :, None], dim=2)[:, :, 0]

    def step(self, tokens: Tensor) -> Tensor:
        self._read(tokens)
        words, depth = self._words, self._depth
        may_open = (words > 0) & (words + depth + 2 <= self._room) & (depth < MAX_DEPTH)
        may_tag = (words > 0) & (depth > 0)
        may_leave = (self._kinds[tokens] != _OPEN) & ((depth > 1) | (words == 0))
        allowed = (may_open[:, :, None] & (self._kinds == _OPEN)) | (
            may_tag[:, :, None] & (self._kinds == _TAG)
        )
        allowed.scatter_(2, self._top()[:, :, None], may_leave[:, :, None])
        return self._inner.step(tokens).masked_fill_(~allowed, -math.inf)

    def reorder(self, parents: Tensor) -> None:
        self._inner.reorder(parents)
        self._words, self._depth = self._words.gather(1, parents), self._depth.gather(1, parents)
        self._stack = self._stack.take_along_dim(parents[:, :, None], dim=1)

    def keep(self, sentences: Tensor) -> None:
        self._inner.keep(sentences)
        self._room, self._words, self._depth, self._stack = (
            state[sentences] for state in (self._room, self._words, self._depth, self._stack)
        )
