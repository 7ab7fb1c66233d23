"""Drawing outputs at random. csrc/decoder/sample.c does the same."""

from collections.abc import Sequence

import torch
from torch import Tensor

from nmtkit.models.search.rules import RuleMask
from nmtkit.models.search.stepper import Stepper, feed_prefix
from nmtkit.search.options import DecodeOptions
from nmtkit.search.request import FinishReason, Hypothesis, Request, length_penalty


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
    return (chosen if tokens is None else tokens.gather(1, chosen))[:, 0]


def sample(stepper: Stepper, requests: Sequence[Request], device: torch.device) -> list[list[Hypothesis]]:
    """One sample for each request, with the model's own log-probability. The requests share their options."""
    options, template = requests[0].options, requests[0].template
    rules = RuleMask(requests, device)
    uniforms = [request.uniforms() for request in requests]
    outputs: list[list[int]] = [[] for _ in requests]
    totals = [0.0] * len(requests)
    results: list[list[Hypothesis]] = [[] for _ in requests]
    live = list(range(len(requests)))
    tokens = feed_prefix(stepper, template, len(requests), device)

    while live:
        length = len(outputs[live[0]])
        log_probs = stepper.step(tokens)
        if log_probs.amax().isnan():
            break
        would_go_on = (log_probs[:, 0, template.end] < log_probs[:, 0].amax(1)).tolist()
        rules.apply(log_probs, length, tokens)
        step_uniforms = torch.tensor(
            [uniforms[index][length] for index in live], dtype=torch.float64, device=device
        )
        tokens = draw(log_probs[:, 0], step_uniforms, options)[:, None]
        drawn = zip(
            live, tokens[:, 0].tolist(), log_probs[:, 0].gather(1, tokens)[:, 0].tolist(), strict=True
        )

        unfinished = []
        for row, (index, token, log_prob) in enumerate(drawn):
            totals[index] += log_prob
            if token != template.end:
                outputs[index].append(token)
                unfinished.append(row)
                continue
            truncated = length == requests[index].rules.max_length and would_go_on[row]
            reason: FinishReason = "length" if truncated else "end"
            score = totals[index] / length_penalty(length, options.length_penalty)
            results[index].append(Hypothesis(outputs[index], score, totals[index], reason))
        if 0 < len(unfinished) < len(live):
            kept = torch.tensor(unfinished, device=device)
            stepper.keep(kept)
            rules.keep(kept)
            tokens = tokens[kept]
        live = [live[row] for row in unfinished]
    return results
