"""Applying the rules of a batch of requests to log-probabilities. csrc/decoder/rules.c does the same."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from nmtkit.models.search.trees import TreeMask
from nmtkit.search.request import Request

_FREE = -1


@dataclass(frozen=True)
class Length:
    """How many tokens the outputs have so far."""

    FIRST_ORDINARY: ClassVar[int] = 2
    """Shorter outputs have rules of their own, against an empty result."""

    on_device: Tensor
    known: int | None
    """The same on the host, to skip work. It is None in a recorded step, which serves any ordinary length."""


class RuleMask:
    """The requests have the same template, banned tokens, blank tokens and minimum length."""

    def __init__(self, requests: Sequence[Request], device: torch.device) -> None:
        rules = [request.rules for request in requests]
        self._end = requests[0].template.end
        self._banned = torch.tensor(rules[0].banned, dtype=torch.long, device=device)
        self._blank = torch.tensor(rules[0].blank, dtype=torch.long, device=device)
        self._tree = TreeMask(rules, self._end, device) if rules[0].tree else None
        self._min_length = rules[0].min_length
        self._limits = {one.max_length for one in rules}
        self.max_lengths = torch.tensor([one.max_length for one in rules], device=device)

        # For each sentence and length, the only token that may come next, or _FREE.
        required = torch.full((len(rules), max(one.max_length for one in rules) + 1), _FREE)
        for row, one in zip(required, rules, strict=True):
            row[: len(one.forced)] = torch.tensor(one.forced, dtype=torch.long)
            row[one.max_length] = self._end
        self._has_required = (required != _FREE).any(0).tolist()
        self._required = required.to(device)

    def would_truncate(self, log_probs: Tensor, length: Length) -> Tensor:
        """For each beam, whether it is at its limit and the model would go on. Ask this before `apply`."""
        if length.known is not None and length.known not in self._limits:
            return log_probs.new_zeros(log_probs.shape[:2], dtype=torch.bool)
        at_limit = self.max_lengths == length.on_device
        return at_limit[:, None] & (log_probs[:, :, self._end] < log_probs.amax(2))

    def apply(self, log_probs: Tensor, length: Length, last_tokens: Tensor) -> None:
        """In [sentences, beams, vocabulary], rule out what may not follow outputs of `length` tokens."""
        if length.known is not None and not self._has_required[length.known]:
            self._ban(log_probs, length.known, last_tokens)
            return
        required = self._required.index_select(1, length.on_device)[:, :, None]
        index = required.clamp(min=0).expand(-1, log_probs.shape[1], 1)
        before = log_probs.gather(2, index)
        self._ban(log_probs, length.known, last_tokens)
        kept = torch.where(required == _FREE, log_probs.gather(2, index), before)
        log_probs.masked_fill_(required != _FREE, -math.inf).scatter_(2, index, kept)

    def _ban(self, log_probs: Tensor, length: int | None, last_tokens: Tensor) -> None:
        log_probs.index_fill_(2, self._banned, -math.inf)
        if length is not None and length < max(1, self._min_length):
            log_probs[:, :, self._end].fill_(-math.inf)
        if length == 0:
            log_probs[:, :, self._blank] += torch.where(self.max_lengths == 1, -math.inf, 0.0)[:, None, None]
        elif length == 1:
            after_a_blank = torch.where((last_tokens[:, :, None] == self._blank).any(2), -math.inf, 0.0)
            log_probs[:, :, self._end] += after_a_blank
            log_probs[:, :, self._blank] += after_a_blank[:, :, None]
        if self._tree:
            log_probs.masked_fill_(~self._tree.allowed_after(last_tokens), -math.inf)

    def reorder(self, parents: Tensor) -> None:
        if self._tree:
            self._tree.reorder(parents)

    def keep(self, sentences: Tensor) -> None:
        self.max_lengths = self.max_lengths[sentences]
        self._required = self._required[sentences]
        if self._tree:
            self._tree.keep(sentences)
