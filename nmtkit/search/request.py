"""One sentence to decode, and the hypotheses that come back."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nmtkit.search.options import DecodeOptions
from nmtkit.search.rules import Rules
from nmtkit.vocab import Template

FinishReason = Literal["end", "length"]
"""`end` if the model ended the output itself, and `length` if it would have gone past the length limit."""


class Request(NamedTuple):
    source: Sequence[int]
    """The source's ids, without those of the template."""
    template: Template
    rules: Rules
    options: DecodeOptions
    """If they ask for sampling, the request is for one sample."""
    sample_key: tuple[int, ...] = ()
    """With the seed, this decides the random numbers. So a sample never depends on the rest of its batch."""
    attention_layers: slice | None = None
    """The decoder layers whose cross-attention is wanted."""

    def uniforms(self) -> NDArray[np.float64]:
        """For sampling: a random number in [0, 1) for each length of the output."""
        return np.random.default_rng([self.options.seed, *self.sample_key]).random(self.rules.max_length + 1)


class Hypothesis(NamedTuple):
    tokens: list[int]
    """The output's ids, without the target prefix and the end token."""
    score: float
    """What beam search ranks by: the log-probability, divided by the length penalty."""
    log_prob: float
    """The log-probability of the tokens and the end token."""
    finish_reason: FinishReason = "end"
    token_log_probs: list[float] | None = None
    """If the whole output was forced: the log-probability of each token, and then of the end token."""
    attention: NDArray[np.float32] | None = None
    """If asked for: [1 + tokens, encoder input], the mean over the heads of the layers.

    Row i is from the step that predicts token i.
    """


def length_penalty(length: int, alpha: float) -> float:
    """What the log-probability of an output of `length` tokens is divided by. Its end token counts too."""
    return float(((5 + length + 1) / 6) ** alpha)
