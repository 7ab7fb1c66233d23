"""Batched beam search with the paper's length penalty. csrc/decoder/beam.c does the same."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from nmtkit.models.search.loop import Search, SearchState
from nmtkit.models.search.phrases import candidates_by_bank, has_every_phrase
from nmtkit.models.search.rules import Length
from nmtkit.models.search.stepper import Stepper
from nmtkit.models.search.top import top_candidates
from nmtkit.nn.cuda_graphs import Recorder
from nmtkit.search.request import Hypothesis, Request, length_penalty


@dataclass
class _State(SearchState):
    largest_penalties: Tensor
    """[sentences, 1]: the length penalty of the longest output that is allowed."""
    log_probs: Tensor
    """[sentences, beams]"""
    outputs: Tensor
    """[sentences, beams, max_steps]"""

    # The best hypotheses that have ended: [sentences, n_best]. An empty place has a score of minus infinity.
    best_scores: Tensor
    best_log_probs: Tensor
    best_lengths: Tensor
    best_truncated: Tensor
    best_outputs: Tensor


class _Candidates(NamedTuple):
    """The next beams. Each field is [sentences, beams]."""

    log_probs: Tensor
    parents: Tensor
    tokens: Tensor


class _BeamSearch(Search[_State]):
    def first_state(self, tokens: Tensor) -> _State:
        alpha = self.options.length_penalty
        penalties = [length_penalty(length, alpha) for length in range(self.max_steps)]
        self._penalties = torch.tensor(penalties, device=self.device)
        self._has_phrases = bool(self.requests[0].rules.required)
        best = len(tokens), self.options.n_best
        return _State(
            live=torch.ones_like(tokens[:, 0], dtype=torch.bool),
            tokens=tokens,
            largest_penalties=self._penalties[self.rules.max_lengths, None],
            log_probs=self._penalties.new_zeros(tokens.shape),
            outputs=tokens.new_zeros(*tokens.shape, self.max_steps),
            best_scores=self._penalties.new_full(best, -math.inf),
            best_log_probs=self._penalties.new_full(best, -math.inf),
            best_lengths=tokens.new_zeros(best),
            best_truncated=tokens.new_zeros(best, dtype=torch.bool),
            best_outputs=tokens.new_zeros(*best, self.max_steps),
        )

    def step(self, state: _State, length: Length) -> _State:
        next_log_probs = self.stepper.step(state.tokens)
        truncated = self.rules.would_truncate(next_log_probs, length)
        self.rules.apply(next_log_probs, length, state.tokens)
        end_log_probs = state.log_probs + next_log_probs[:, :, self.template.end]
        if self._has_phrases:
            candidates, ends = self._choose_with_phrases(state, next_log_probs, length)
        else:
            next_log_probs[:, :, self.template.end].fill_(-math.inf)
            candidates = _Candidates(*top_candidates(next_log_probs, state.log_probs, self.options.beam))
            # A beam ends only if that ranks among the top `beam` candidates.
            ends = end_log_probs >= candidates.log_probs[:, -1:]
        end_log_probs = torch.where(ends & state.live[:, None], end_log_probs, -math.inf)
        state = self._with_endings(state, end_log_probs, truncated, length)

        log_probs = self._pruned(state, candidates.log_probs)
        # A log-probability only falls, so the best that a beam can do is to keep it up to the longest output.
        can_still_win = (log_probs[:, :1] / state.largest_penalties > state.best_scores[:, -1:])[:, 0]
        live = state.live & can_still_win & (self.rules.max_lengths > length.on_device)
        if self.options.beam == 1:
            live &= ~ends[:, 0]

        self.stepper.reorder(candidates.parents)
        self.rules.reorder(candidates.parents)
        outputs = _take(state.outputs, candidates.parents)
        outputs.index_copy_(2, length.on_device, candidates.tokens[:, :, None])
        return replace(state, live=live, tokens=candidates.tokens, log_probs=log_probs, outputs=outputs)

    def _choose_with_phrases(
        self, state: _State, next_log_probs: Tensor, length: Length
    ) -> tuple[_Candidates, Tensor]:
        """The candidates, and whether each beam ends. This alone reads from the device in every step."""
        required = [self.requests[index].rules.required for index in self.in_batch]
        outputs = state.outputs[:, :, : length.known]
        end_is_likeliest = next_log_probs[:, :, self.template.end] >= next_log_probs.amax(2)
        next_log_probs[:, :, self.template.end].fill_(-math.inf)
        chosen = candidates_by_bank(required, outputs, next_log_probs, state.log_probs, self.options.beam)
        return _Candidates(*chosen), end_is_likeliest & has_every_phrase(required, outputs)

    def _with_endings(self, state: _State, log_probs: Tensor, truncated: Tensor, length: Length) -> _State:
        """Add the beams that end now to the best hypotheses. For the others, `log_probs` is -inf."""
        scores = torch.cat([state.best_scores, log_probs / self._penalties[length.on_device]], dim=1)
        scores, order = scores.sort(dim=1, descending=True, stable=True)
        chosen = order[:, : self.options.n_best]

        def best_of(earlier: Tensor, new: Tensor) -> Tensor:
            return _take(torch.cat([earlier, new], dim=1), chosen)

        return replace(
            state,
            best_scores=scores[:, : self.options.n_best],
            best_log_probs=best_of(state.best_log_probs, log_probs),
            best_lengths=best_of(state.best_lengths, length.on_device.expand_as(log_probs)),
            best_truncated=best_of(state.best_truncated, truncated),
            best_outputs=best_of(state.best_outputs, state.outputs),
        )

    def _pruned(self, state: _State, log_probs: Tensor) -> Tensor:
        margin = self.options.effective_beam_margin
        if margin < math.inf:
            leader = torch.maximum(log_probs[:, :1], state.best_log_probs[:, :1])
            log_probs = log_probs.masked_fill(log_probs < leader - margin, -math.inf)
        if self._has_phrases:  # a beam that cannot win must not take a bank's turn
            hopeless = log_probs / state.largest_penalties <= state.best_scores[:, -1:]
            log_probs = log_probs.masked_fill(hopeless, -math.inf)
        return log_probs

    def hypotheses(self, ended: _State) -> list[list[Hypothesis]]:
        columns = ended.best_outputs, ended.best_lengths, ended.best_log_probs, ended.best_truncated
        results = []
        for sentence in zip(*(column.tolist() for column in columns), strict=True):
            found = []
            for output, length, log_prob, truncated in zip(*sentence, strict=True):
                if log_prob > -math.inf:
                    score = log_prob / length_penalty(length, self.options.length_penalty)
                    found.append(
                        Hypothesis(output[:length], score, log_prob, "length" if truncated else "end")
                    )
            results.append(sorted(found, key=lambda one: -one.score))
        return results


def _take(x: Tensor, beams: Tensor) -> Tensor:
    """Of [sentences, beams] or [sentences, beams, length], the beams with these indices."""
    index = beams if x.dim() == 2 else beams[:, :, None].expand(-1, -1, x.shape[2])
    return x.gather(1, index)


def beam_search(
    stepper: Stepper, requests: Sequence[Request], device: torch.device, record: Recorder | None = None
) -> list[list[Hypothesis]]:
    """The `n_best` hypotheses for each request, the best first. The requests have the same options."""
    return _BeamSearch(stepper, requests, device).run(record)
