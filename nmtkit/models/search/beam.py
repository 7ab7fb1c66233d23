"""Batched beam search with the paper's length penalty."""

import math
from collections.abc import Sequence
from typing import TypeVar

import torch
from torch import Tensor

from nmtkit.models.search.stepper import Hypothesis, Stepper, not_finite
from nmtkit.models.search.top import top_candidates
from nmtkit.search.settings import SearchSettings
from nmtkit.vocab import BOS, EOS, Bans

Length = TypeVar("Length", int, Tensor)


def length_penalty(length: Length, alpha: float) -> float | Tensor:
    """The divisor for an output of `length` tokens, its EOS included."""
    penalty: float | Tensor = ((5 + length) / 6) ** alpha
    return penalty


def hypothesis(tokens: list[int], log_prob: float, alpha: float) -> Hypothesis:
    return Hypothesis(tokens, log_prob / float(length_penalty(len(tokens) + 1, alpha)), log_prob)


def beam_search(
    stepper: Stepper,
    longest: Sequence[int],
    settings: SearchSettings,
    device: torch.device,
    bans: Bans,
    n_best: int = 1,
) -> list[list[Hypothesis]]:
    """The `n_best` outputs for each sentence, the best first, of at most its `longest` tokens."""
    beam, alpha, margin = settings.beam, settings.length_penalty, settings.margin_for(n_best)
    results: list[list[Hypothesis]] = [[] for _ in longest]
    barred, blanks = (torch.tensor(ids, dtype=torch.long, device=device) for ids in bans)

    # Each of these has a row for each sentence that is still in the batch.
    numbers = torch.arange(len(longest), device=device)
    caps = torch.tensor(longest, device=device)
    best = torch.full((len(numbers), n_best), -math.inf, device=device)  # the scores of the results
    leading = best[:, :1]  # with a margin, the log-probability of the best result
    scores = torch.zeros(len(numbers), 1, device=device)
    history = torch.full((len(numbers), 1, 1), BOS, device=device)  # [sentences, beams, 1 + length]

    for length in range(max(longest) + 1):
        log_probs = stepper.step(history[:, :, -1])
        _forbid(log_probs, history, caps, barred, blanks)
        ends = scores + log_probs[:, :, EOS]
        log_probs[:, :, EOS] = -math.inf
        scores, parents, tokens = top_candidates(log_probs, scores, beam)

        # An ending counts if it would have earned a place in the beam. At the cap, every beam has to end.
        at_cap = caps == length
        counts = (ends >= scores[:, -1:]) | at_cap[:, None]
        finals = torch.where(counts, ends / length_penalty(length + 1, alpha), -math.inf)
        rows, beams = (finals > best[:, -1:]).nonzero().T
        if len(rows):
            best, places = torch.cat([best, finals], dim=1).topk(n_best)
            if margin < math.inf:
                leading = torch.cat([leading, ends.masked_fill(~counts, -math.inf)], dim=1).gather(1, places)
            ended = numbers[rows].tolist(), history[rows, beams, 1:].tolist(), ends[rows, beams].tolist()
            for number, output, log_prob in zip(*ended, strict=True):
                results[number].append(hypothesis(output, log_prob, alpha))

        if margin < math.inf:
            scores = scores.masked_fill(scores < torch.maximum(scores[:, :1], leading) - margin, -math.inf)
        # A log-probability only falls, so a live beam can at best keep it up to the cap's penalty.
        hopeful = ~counts[:, 0] if beam == 1 else scores[:, 0] / length_penalty(caps + 1, alpha) > best[:, -1]
        live = (hopeful & ~at_cap).nonzero()[:, 0]
        if not len(live):
            break
        if len(live) < len(numbers):
            stepper.keep(live)
            numbers, caps, best, leading, scores, parents, tokens, history = (
                rows[live] for rows in (numbers, caps, best, leading, scores, parents, tokens, history)
            )
        stepper.reorder(parents)
        history = torch.cat([history.take_along_dim(parents[:, :, None], dim=1), tokens[:, :, None]], dim=2)

    if not all(results):
        raise not_finite()
    return [sorted(found, key=lambda one: -one.score)[:n_best] for found in results]


def _forbid(log_probs: Tensor, history: Tensor, caps: Tensor, barred: Tensor, blanks: Tensor) -> None:
    """Rule out special tokens, and an output that shows nothing."""
    log_probs.index_fill_(2, barred, -math.inf)
    if history.shape[2] == 1:
        log_probs[:, :, EOS] = -math.inf
        log_probs[:, :, blanks] += torch.where(caps == 1, -math.inf, 0.0)[:, None, None]
    elif history.shape[2] == 2:
        shows_nothing = torch.where(torch.isin(history[:, :, 1], blanks), -math.inf, 0.0)
        log_probs[:, :, EOS] += shows_nothing
        log_probs[:, :, blanks] += shows_nothing[:, :, None]
