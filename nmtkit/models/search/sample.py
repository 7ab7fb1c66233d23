"""Drawing outputs at random. Each has a generator of its own, so no other in its batch can change it."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from nmtkit.models.search.stepper import Stepper, not_finite
from nmtkit.settings import Settings
from nmtkit.vocab import BOS, EOS, Bans


class SampleSettings(Settings):
    temperature: float = Field(
        1.0, ge=0, description="Logits are divided by it. 0 takes the likeliest token."
    )
    top_k: int | None = Field(None, gt=0, description="Draw from only this many of the likeliest tokens.")
    top_p: float = Field(1.0, gt=0, le=1, description="Then from the fewest that have this much probability.")


def draw(log_probs: Tensor, uniforms: Tensor, settings: SampleSettings) -> Tensor:
    """A token for each row of [rows, vocabulary], from a number in [0, 1) for each."""
    if settings.temperature == 0:
        return log_probs.argmax(1)
    tokens = None
    if settings.top_k or settings.top_p < 1:
        log_probs, tokens = log_probs.topk(min(settings.top_k or log_probs.shape[1], log_probs.shape[1]))
    probs = ((log_probs - log_probs.amax(1, keepdim=True)).double() / settings.temperature).softmax(1)
    if settings.top_p < 1:
        probs *= probs.cumsum(1) - probs < settings.top_p
    sums = probs.cumsum(1)
    chosen = torch.searchsorted(sums, (1 - uniforms[:, None]) * sums[:, -1:])
    return (chosen if tokens is None else tokens.gather(1, chosen))[:, 0]


def sample(
    stepper: Stepper,
    prefixes: Sequence[Sequence[int]],
    longest: Sequence[int],
    generators: Sequence[np.random.Generator],
    settings: SampleSettings,
    device: torch.device,
    bans: Bans,
) -> list[tuple[list[int], float]]:
    """Each prefix, continued to its end or to its `longest` tokens, with the model's own log-probability.

    An empty one gives some text.
    """
    outputs: list[list[int]] = [[] for _ in prefixes]
    totals = [0.0] * len(prefixes)
    live, tokens = list(range(len(prefixes))), [BOS] * len(prefixes)
    for length in range(max(longest) + 1):
        log_probs = stepper.step(torch.tensor(tokens, device=device)[:, None])[:, 0]
        if log_probs.amax().isnan():
            raise not_finite()
        allowed = _allowed(log_probs, length, tokens, bans)
        uniforms = torch.tensor([generators[number].random() for number in live], dtype=torch.float64)
        drawn = draw(allowed, uniforms.to(device), settings).tolist()
        for row, number in enumerate(live):
            if length < len(prefixes[number]) or length == longest[number]:
                drawn[row] = prefixes[number][length] if length < longest[number] else EOS
        chosen = log_probs.gather(1, torch.tensor(drawn, device=device)[:, None])[:, 0].tolist()
        for number, token, log_prob in zip(live, drawn, chosen, strict=True):
            totals[number] += log_prob
            outputs[number] += [token] * (token != EOS)

        going = [row for row, token in enumerate(drawn) if token != EOS]
        if not going:
            break
        if len(going) < len(live):
            stepper.keep(torch.tensor(going, device=device))
        live, tokens = [live[row] for row in going], [drawn[row] for row in going]
    return list(zip(outputs, totals, strict=True))


def _allowed(log_probs: Tensor, length: int, last_tokens: list[int], bans: Bans) -> Tensor:
    barred = torch.tensor([*bans.barred, *[EOS] * (length == 0)], device=log_probs.device)
    allowed = log_probs.index_fill(1, barred, -math.inf)
    if length == 1:
        for row in (row for row, token in enumerate(last_tokens) if token in bans.blank):
            allowed[row, [EOS, *bans.blank]] = -math.inf
    return allowed
