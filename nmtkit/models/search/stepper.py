"""All that a torch search knows of a model."""

from typing import Protocol

import torch
from torch import Tensor

from nmtkit.vocab import Template


class Stepper(Protocol):
    """Owns the decoding state of a batch of sentences. Each starts with one beam."""

    def step(self, tokens: Tensor) -> Tensor:
        """From each beam's last token, [sentences, beams], to fp32 log-probabilities of its next one.

        The result is [sentences, beams, vocabulary], and the search may overwrite it.
        """

    def reorder(self, parents: Tensor) -> None:
        """Let new beam j of sentence i continue its old beam `parents[i, j]`. Their number may change."""

    def keep(self, sentences: Tensor) -> None:
        """Drop all but the sentences with these indices."""


class StaticStepper(Stepper, Protocol):
    """A stepper that changes its tensors in place, so that a step and a reordering can be replayed."""

    def reserve(self, tokens: int) -> None:
        """Make room for this many tokens of each sentence, over all its steps and beams."""


def feed_prefix(stepper: Stepper, template: Template, sentences: int, device: torch.device) -> Tensor:
    """Step through the target prefix up to its last token, and return that one as [sentences, 1]."""
    *earlier, last = template.target_prefix
    for token in earlier:
        stepper.step(torch.full((sentences, 1), token, device=device))
    return torch.full((sentences, 1), last, device=device)
