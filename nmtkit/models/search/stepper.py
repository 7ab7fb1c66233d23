"""All that a search knows of a model, and what it finds."""

from typing import NamedTuple, Protocol

from torch import Tensor

from nmtkit.errors import NmtkitError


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


class Hypothesis(NamedTuple):
    tokens: list[int]
    """Without EOS."""
    score: float
    """The log-probability, divided by the length penalty."""
    log_prob: float
    """With EOS."""


def not_finite() -> NmtkitError:
    return NmtkitError("The model's scores are NaN or infinite. If it runs in half precision, try fp32.")
