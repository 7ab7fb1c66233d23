"""The rules against repetition, as a stepper around another. csrc/decoder/rules.c does the same."""

import math

import torch
from torch import Tensor

from nmtkit.models.search.stepper import Stepper
from nmtkit.search.rules import Repetition


class RepetitionStepper:
    """The inner stepper may give logits in place of log-probabilities, and the penalty then scales those."""

    def __init__(self, inner: Stepper, rule: Repetition, end: int) -> None:
        self._inner = inner
        self._rule = rule
        self._end = end
        self._history: list[Tensor] = []
        """[sentences, beams] for each step so far, from the start of the target prefix."""

    def step(self, tokens: Tensor) -> Tensor:
        self._history.append(tokens)
        history = torch.stack(self._history, dim=2)
        scores = self._inner.step(tokens)
        normalizer = scores.logsumexp(2, keepdim=True)
        seen = scores.gather(2, history)
        penalty = self._rule.penalty
        scores.scatter_(2, history, torch.where(seen < 0, seen * penalty, seen / penalty))
        size = self._rule.ngram_size
        if 0 < size <= history.shape[2]:
            ngrams = history.unfold(2, size, 1)
            would_repeat = (ngrams[..., :-1] == ngrams[:, :, -1:, 1:]).all(3) & (ngrams[..., -1] != self._end)
            scores.scatter_add_(2, ngrams[..., -1], torch.where(would_repeat, -math.inf, 0.0))
        return scores - normalizer

    def reorder(self, parents: Tensor) -> None:
        self._inner.reorder(parents)
        self._history = [tokens.gather(1, parents) for tokens in self._history]

    def keep(self, sentences: Tensor) -> None:
        self._inner.keep(sentences)
        self._history = [tokens[sentences] for tokens in self._history]
