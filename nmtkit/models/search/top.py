"""The best continuations of a sentence's beams."""

import torch
from torch import Tensor

_BLOCK = 64


def top_candidates(log_probs: Tensor, scores: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """The `count` highest of scores[s, b] + log_probs[s, b, v] for each sentence s, with their b and v."""
    sentences, beams, vocabulary = log_probs.shape
    blocks = vocabulary // _BLOCK
    if blocks < 4 * count or log_probs.device.type != "cpu":
        best, indices = (log_probs + scores[:, :, None]).flatten(1).topk(min(count, beams * vocabulary))
        return best, indices // vocabulary, indices % vocabulary

    # On a CPU, topk is slow and a maximum is fast. The winners lie in the blocks with the highest maxima.
    maxima = log_probs[:, :, : blocks * _BLOCK].unflatten(2, (blocks, _BLOCK)).amax(3)
    winners = (maxima + scores[:, :, None]).flatten(1).topk(count, sorted=False).indices
    starts = winners // blocks * vocabulary + winners % blocks * _BLOCK
    in_blocks = (starts[:, :, None] + torch.arange(_BLOCK)).flatten(1)
    left_over = (
        torch.arange(beams)[:, None] * vocabulary + torch.arange(blocks * _BLOCK, vocabulary)
    ).flatten()
    indices = torch.cat([in_blocks, left_over.expand(sentences, -1)], dim=1)
    parents = indices // vocabulary
    best, chosen = (log_probs.flatten(1).gather(1, indices) + scores.gather(1, parents)).topk(count)
    return best, parents.gather(1, chosen), indices.gather(1, chosen) % vocabulary
