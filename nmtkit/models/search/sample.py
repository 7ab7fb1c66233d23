"""Drawing outputs at random. csrc/decoder/sample.c does the same."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from nmtkit.models.search.loop import Search, SearchState
from nmtkit.models.search.rules import Length
from nmtkit.models.search.stepper import Stepper
from nmtkit.nn.cuda_graphs import Recorder
from nmtkit.search.options import DecodeOptions
from nmtkit.search.request import Hypothesis, Request, length_penalty


def draw(log_probs: Tensor, uniforms: Tensor, options: DecodeOptions) -> Tensor:
    """A token for each row of [rows, vocabulary], from a number in [0, 1) for each."""
    if options.temperature == 0:
        return log_probs.argmax(1)
    tokens = None
    if options.top_k or options.top_p < 1:
        log_probs, tokens = log_probs.topk(min(options.top_k or log_probs.shape[1], log_probs.shape[1]))
    probs = ((log_probs - log_probs.amax(1, keepdim=True)).double() / options.temperature).softmax(1)
    if options.top_p < 1:
        probs *= probs.cumsum(1) - probs < options.top_p
    sums = probs.cumsum(1)
    chosen = torch.searchsorted(sums, (1 - uniforms[:, None]) * sums[:, -1:])
    chosen.clamp_(max=sums.shape[1] - 1)  # NaN would lead past the end
    return (chosen if tokens is None else tokens.gather(1, chosen))[:, 0]


@dataclass
class _State(SearchState):
    uniforms: Tensor
    """[sentences, max_steps]: the random number for each step."""
    outputs: Tensor
    """[sentences, max_steps]"""
    lengths: Tensor
    log_probs: Tensor
    truncated: Tensor


class _Sampling(Search[_State]):
    def first_state(self, tokens: Tensor) -> _State:
        uniforms = np.zeros((len(self.requests), self.max_steps))
        for row, request in zip(uniforms, self.requests, strict=True):
            row[: request.rules.max_length + 1] = request.uniforms()
        sentences = len(tokens)
        return _State(
            live=tokens.new_ones(sentences, dtype=torch.bool),
            tokens=tokens,
            uniforms=torch.from_numpy(uniforms).to(self.device),
            outputs=tokens.new_zeros(sentences, self.max_steps),
            lengths=tokens.new_zeros(sentences),
            log_probs=tokens.new_zeros(sentences, dtype=torch.float64),
            truncated=tokens.new_zeros(sentences, dtype=torch.bool),
        )

    def step(self, state: _State, length: Length) -> _State:
        next_log_probs = self.stepper.step(state.tokens)
        truncated = self.rules.would_truncate(next_log_probs, length)[:, 0]
        is_nan = next_log_probs[:, 0].amax(1).isnan()
        self.rules.apply(next_log_probs, length, state.tokens)
        uniforms = state.uniforms.index_select(1, length.on_device)[:, 0]
        tokens = draw(next_log_probs[:, 0], uniforms, self.options)[:, None]
        drawn_log_probs = next_log_probs[:, 0].gather(1, tokens)[:, 0].masked_fill(is_nan, math.nan)
        goes_on = state.live & (tokens[:, 0] != self.template.end) & ~is_nan
        return replace(
            state,
            live=goes_on & (self.rules.max_lengths > length.on_device),
            tokens=tokens,
            outputs=state.outputs.index_copy_(1, length.on_device, tokens),
            lengths=state.lengths + goes_on,
            log_probs=state.log_probs + torch.where(state.live, drawn_log_probs, 0),
            truncated=state.truncated | (state.live & truncated),
        )

    def hypotheses(self, ended: _State) -> list[list[Hypothesis]]:
        columns = ended.outputs, ended.lengths, ended.log_probs, ended.truncated
        results = []
        for output, length, log_prob, truncated in zip(*(column.tolist() for column in columns), strict=True):
            score = log_prob / length_penalty(length, self.options.length_penalty)
            hypothesis = Hypothesis(output[:length], score, log_prob, "length" if truncated else "end")
            results.append([hypothesis] if math.isfinite(log_prob) else [])
        return results


def sample(
    stepper: Stepper, requests: Sequence[Request], device: torch.device, record: Recorder | None = None
) -> list[list[Hypothesis]]:
    """One sample for each request, with the model's own log-probability. The requests share their options."""
    return _Sampling(stepper, requests, device).run(record)
