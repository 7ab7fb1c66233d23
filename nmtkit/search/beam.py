"""Batched beam search with the paper's length penalty."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from nmtkit.search.settings import SearchSettings
from nmtkit.search.stepper import Stepper, not_finite
from nmtkit.search.top import top_candidates
from nmtkit.text.subwords import BOS, EOS, UNK

Length = TypeVar("Length", int, Tensor)


class Hypothesis(NamedTuple):
    tokens: list[int]
    """Without EOS."""
    score: float
    """The log-probability with EOS, divided by the length penalty."""


def length_penalty(length: Length, alpha: float) -> float | Tensor:
    """The divisor for an output of `length` tokens, its EOS included."""
    penalty: float | Tensor = ((5 + length) / 6) ** alpha
    return penalty


def beam_search(
    stepper: Stepper,
    longest: Sequence[int],
    settings: SearchSettings,
    device: torch.device,
    blank_ids: Sequence[int] = (),
) -> list[Hypothesis]:
    """The best output for each sentence, of at most its `longest` tokens.

    `blank_ids` show no text, so they alone cannot make an output.
    """
    beam, alpha = settings.beam, settings.length_penalty
    results = [Hypothesis([], -math.inf)] * len(longest)
    blanks = torch.tensor(blank_ids, dtype=torch.long, device=device)

    # Each of these has a row for each sentence that is still in the batch.
    numbers = torch.arange(len(longest), device=device)
    caps = torch.tensor(longest, device=device)
    best = torch.full((len(numbers),), -math.inf, device=device)
    scores = torch.zeros(len(numbers), 1, device=device)
    history = torch.full((len(numbers), 1, 1), BOS, device=device)  # [sentences, beams, 1 + length]

    for length in range(max(longest) + 1):
        log_probs = stepper.step(history[:, :, -1])
        _forbid(log_probs, history, blanks)
        ends = scores + log_probs[:, :, EOS]
        log_probs[:, :, EOS] = -math.inf
        scores, parents, tokens = top_candidates(log_probs, scores, beam)

        # An ending counts if it would have earned a place in the beam. At the cap, every beam has to end.
        end, ending_beam = ends.max(1)
        at_cap = caps == length
        final = end / length_penalty(length + 1, alpha)
        counts = (end >= scores[:, -1]) | at_cap
        if (improved := (counts & (final > best)).nonzero()[:, 0]).numel():
            best[improved] = final[improved]
            outputs = history[improved, ending_beam[improved], 1:].tolist()
            for number, output, score in zip(
                numbers[improved].tolist(), outputs, final[improved].tolist(), strict=True
            ):
                results[number] = Hypothesis(output, score)

        # A log-probability only falls, so a live beam can at best keep it up to the cap's penalty.
        hopeful = ~counts if beam == 1 else scores[:, 0] / length_penalty(caps + 1, alpha) > best
        live = (hopeful & ~at_cap).nonzero()[:, 0]
        if not len(live):
            break
        if len(live) < len(numbers):
            stepper.keep(live)
            numbers, caps, best, scores, parents, tokens, history = (
                rows[live] for rows in (numbers, caps, best, scores, parents, tokens, history)
            )
        stepper.reorder(parents)
        history = torch.cat([history.take_along_dim(parents[:, :, None], dim=1), tokens[:, :, None]], dim=2)

    if not all(math.isfinite(result.score) for result in results):
        raise not_finite()
    return results


def _forbid(log_probs: Tensor, history: Tensor, blanks: Tensor) -> None:
    """Rule out special tokens, and an output that shows nothing."""
    log_probs[:, :, UNK] = log_probs[:, :, BOS] = -math.inf
    if history.shape[2] == 1:
        log_probs[:, :, EOS] = -math.inf
    elif history.shape[2] == 2:
        barred = torch.where(torch.isin(history[:, :, 1], blanks), -math.inf, 0.0)
        log_probs[:, :, EOS] += barred
        log_probs[:, :, blanks] += barred[:, :, None]
