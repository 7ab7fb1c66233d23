"""A step of beam search for sentences with required phrases. nmtkit/search/phrases.py explains it."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from nmtkit.search.phrases import Candidate, Phrases, allocate_beams, bank_of, next_tokens


def has_every_phrase(required: Sequence[Phrases], outputs: Tensor) -> Tensor:
    """For each of [sentences, beams, length] outputs, whether it lacks none of its sentence's phrases."""
    complete = [
        [not next_tokens(phrases, output) for output in beams]
        for phrases, beams in zip(required, outputs.tolist(), strict=True)
    ]
    return torch.tensor(complete, device=outputs.device)


def candidates_by_bank(
    required: Sequence[Phrases], outputs: Tensor, log_probs: Tensor, scores: Tensor, beam: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Like `top_candidates`, but the beam is shared out among the banks."""
    totals = (log_probs + scores[:, :, None]).cpu()
    rows = []
    for phrases, beams, beam_totals in zip(required, outputs.tolist(), totals, strict=True):
        candidates = []
        for parent, (output, own) in enumerate(zip(beams, beam_totals, strict=True)):
            wanted = list(next_tokens(phrases, output))
            others = own.index_fill(0, torch.tensor(wanted, dtype=torch.long), -math.inf)
            tokens = list({*wanted, *others.topk(min(beam, len(own))).indices.tolist()})
            candidates += [
                Candidate(total, parent, token, bank_of(phrases, [*output, token]))
                for token, total in zip(tokens, own[tokens].tolist(), strict=True)
                if total > -math.inf
            ]
        kept = allocate_beams(candidates, beam)
        rows.append(kept + [Candidate(-math.inf, 0, 0, 0)] * (beam - len(kept)))
    table = torch.tensor(rows, dtype=torch.float64).to(scores.device)
    return table[:, :, 0].to(scores.dtype), table[:, :, 1].long(), table[:, :, 2].long()
