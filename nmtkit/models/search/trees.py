"""The tree rule in torch: it allows only what can still become a tree over the input's words."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from nmtkit.search.rules import Rules, SymbolKind


class TreeMask:
    def __init__(self, rules: Sequence[Rules], end: int, device: torch.device) -> None:
        """Each sentence's `max_length` is at least two more than its number of words."""
        tensor = functools.partial(torch.tensor, device=device)
        trees = [one.tree for one in rules if one.tree]
        self._kinds = tensor(trees[0].kinds)
        self._closers = tensor(trees[0].closers)
        self._max_depth = trees[0].max_depth
        # How many more tokens may be read. The decoder's start is the first.
        self._room = tensor([one.max_length + 1 for one in rules])[:, None]
        self._words_left = tensor([tree.words for tree in trees])[:, None]  # [sentences, beams]
        self._depth = torch.zeros_like(self._words_left)
        # The token that leaves each depth: a closing bracket, or at depth 0 the end token.
        deepest = min(max(one.max_length for one in rules) // 2, self._max_depth)
        self._stack = torch.full((len(rules), 1, deepest + 1), end, device=device)

    def _read(self, tokens: Tensor) -> None:
        kinds = self._kinds[tokens]
        self._room = self._room - 1
        self._words_left = self._words_left - (kinds == SymbolKind.TAG).long()
        # A beam that the search had to fill with a forbidden token is dead, but has to stay in bounds.
        depth = self._depth + (kinds == SymbolKind.OPENING).long() - (kinds == SymbolKind.CLOSING).long()
        self._depth = depth.clamp(0, self._stack.shape[2] - 1)
        closer = torch.where(kinds == SymbolKind.OPENING, self._closers[tokens], self._closer())
        self._stack.scatter_(2, self._depth[:, :, None], closer[:, :, None])

    def _closer(self) -> Tensor:
        return self._stack.take_along_dim(self._depth[:, :, None], dim=2)[:, :, 0]

    def allowed_after(self, tokens: Tensor) -> Tensor:
        """Read each beam's last token, and return which may follow it: [sentences, beams, vocabulary]."""
        self._read(tokens)
        words_left, depth = self._words_left, self._depth
        may_open = (words_left > 0) & (words_left + depth + 2 <= self._room) & (depth < self._max_depth)
        may_tag = (words_left > 0) & (depth > 0)
        may_close = (self._kinds[tokens] != SymbolKind.OPENING) & ((depth > 1) | (words_left == 0))
        allowed = may_open[:, :, None] & (self._kinds == SymbolKind.OPENING)
        allowed |= may_tag[:, :, None] & (self._kinds == SymbolKind.TAG)
        return allowed.scatter_(2, self._closer()[:, :, None], may_close[:, :, None])

    def reorder(self, parents: Tensor) -> None:
        self._words_left = self._words_left.gather(1, parents)
        self._depth = self._depth.gather(1, parents)
        self._stack = self._stack.take_along_dim(parents[:, :, None], dim=1)

    def keep(self, sentences: Tensor) -> None:
        self._room = self._room[sentences]
        self._words_left = self._words_left[sentences]
        self._depth = self._depth[sentences]
        self._stack = self._stack[sentences]
