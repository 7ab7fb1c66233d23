"""All that a search knows of a model."""

from typing import Protocol

from torch import Tensor


class Stepper(Protocol):
    """Owns the decoding state of a batch of sentences. Each starts with one beam."""

    def step(self, tokens: Tensor) -> Tensor:
        """From each beam's last token, [sentences, beams], to fp32 log-probabilities of its next one.

        The result is [sentences, beams, vocabulary], and the search may overwrite it.
        """

    def reorder(self, parents: Tensor) -> None:
        """Let new beam j of sentence i continue its old beam `parents[i, j]`. Their number may change."""

    def keep(self, sentences: Tensor) -> None:
        """Drop all but the numbered sentences."""
