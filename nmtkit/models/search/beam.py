"""Batched beam search with the paper's length penalty. csrc/decoder/beam.c does the same."""

import math
from collections.abc import Sequence

import torch

from nmtkit.models.search.phrases import candidates_by_bank, has_every_phrase
from nmtkit.models.search.rules import RuleMask
from nmtkit.models.search.stepper import Stepper, feed_prefix
from nmtkit.models.search.top import top_candidates
from nmtkit.search.request import FinishReason, Hypothesis, Request, length_penalty


def beam_search(
    stepper: Stepper, requests: Sequence[Request], device: torch.device
) -> list[list[Hypothesis]]:
    """The `n_best` hypotheses for each request, the best first. The requests have the same options."""
    options, template = requests[0].options, requests[0].template
    beam_margin, alpha = options.effective_beam_margin, options.length_penalty
    max_lengths = [request.rules.max_length for request in requests]
    has_phrases = bool(requests[0].rules.required)
    rules = RuleMask(requests, device)
    results: list[list[Hypothesis]] = [[] for _ in requests]

    # Each of these has a row for each sentence that is still in the batch.
    indices = torch.arange(len(requests), device=device)
    largest_penalties = torch.tensor([length_penalty(length, alpha) for length in max_lengths], device=device)
    best_scores = torch.full((len(requests), options.n_best), -math.inf, device=device)  # of the results
    best_log_prob = best_scores[:, :1]  # of the best result. Only the margin needs it
    log_probs = torch.zeros(len(requests), 1, device=device)  # of the live beams
    last_of_prefix = feed_prefix(stepper, template, len(requests), device)
    history = last_of_prefix[:, :, None]  # [sentences, beams, 1 + length]

    for length in range(max(max_lengths) + 1):
        next_log_probs = stepper.step(history[:, :, -1])
        at_limit = rules.max_lengths == length
        truncated = torch.zeros_like(log_probs, dtype=torch.bool)
        if length in max_lengths:
            truncated = at_limit[:, None] & (next_log_probs[:, :, template.end] < next_log_probs.amax(2))
        rules.apply(next_log_probs, length, history[:, :, -1])
        eos_log_probs = log_probs + next_log_probs[:, :, template.end]
        if has_phrases:
            required = [requests[index].rules.required for index in indices.tolist()]
            eos_is_likeliest = next_log_probs[:, :, template.end] >= next_log_probs.amax(2)
            eos_in_beam = eos_is_likeliest & has_every_phrase(required, history[:, :, 1:])
            next_log_probs[:, :, template.end] = -math.inf
            log_probs, parents, tokens = candidates_by_bank(
                required, history[:, :, 1:], next_log_probs, log_probs, options.beam
            )
        else:
            next_log_probs[:, :, template.end] = -math.inf
            log_probs, parents, tokens = top_candidates(next_log_probs, log_probs, options.beam)
            # EOS is accepted only if it ranks among the top `beam` candidates.
            eos_in_beam = eos_log_probs >= log_probs[:, -1:]

        scores = torch.where(eos_in_beam, eos_log_probs / length_penalty(length, alpha), -math.inf)
        rows, beams = (scores > best_scores[:, -1:]).nonzero().T
        if len(rows):
            best_scores, chosen = torch.cat([best_scores, scores], dim=1).topk(options.n_best)
            if beam_margin < math.inf:
                accepted = eos_log_probs.masked_fill(~eos_in_beam, -math.inf)
                best_log_prob = torch.cat([best_log_prob, accepted], dim=1).gather(1, chosen)
            ended = (
                indices[rows],
                history[rows, beams, 1:],
                eos_log_probs[rows, beams],
                truncated[rows, beams],
            )
            for index, output, log_prob, was_truncated in zip(
                *(column.tolist() for column in ended), strict=True
            ):
                reason: FinishReason = "length" if was_truncated else "end"
                results[index].append(
                    Hypothesis(output, log_prob / length_penalty(length, alpha), log_prob, reason)
                )

        if beam_margin < math.inf:
            leader = torch.maximum(log_probs[:, :1], best_log_prob)
            log_probs = log_probs.masked_fill(log_probs < leader - beam_margin, -math.inf)
        # A log-probability only falls, so the best that a beam can do is to keep it up to the longest output.
        if has_phrases:  # a beam that cannot win must not take a bank's turn
            hopeless = log_probs / largest_penalties[:, None] <= best_scores[:, -1:]
            log_probs = log_probs.masked_fill(hopeless, -math.inf)
        can_still_win = log_probs[:, 0] / largest_penalties > best_scores[:, -1]
        if options.beam == 1:
            can_still_win &= ~eos_in_beam[:, 0]
        live = (can_still_win & ~at_limit).nonzero()[:, 0]
        if not len(live):
            break
        if len(live) < len(indices):
            stepper.keep(live)
            rules.keep(live)
            state = (
                indices,
                largest_penalties,
                best_scores,
                best_log_prob,
                log_probs,
                parents,
                tokens,
                history,
            )
            indices, largest_penalties, best_scores, best_log_prob, log_probs, parents, tokens, history = (
                tensor[live] for tensor in state
            )
        stepper.reorder(parents)
        rules.reorder(parents)
        history = torch.cat([history.take_along_dim(parents[:, :, None], dim=1), tokens[:, :, None]], dim=2)

    return [sorted(found, key=lambda one: -one.score)[: options.n_best] for found in results]
