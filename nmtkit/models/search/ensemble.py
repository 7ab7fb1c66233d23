"""A stepper over several others, which gives the mean of their probabilities."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor

from nmtkit.models.search.stepper import StaticStepper, Stepper


def log_mean_exp(log_probs: Sequence[Tensor]) -> Tensor:
    """Equal members give back exactly what they are, which logsumexp less a constant would not."""
    stacked = torch.stack(list(log_probs))
    top = stacked.amax(0)
    return (stacked - top).exp_().mean(0).log_().add_(top)


class EnsembleStepper:
    def __init__(self, members: Sequence[Stepper]) -> None:
        self._members = members

    def step(self, tokens: Tensor) -> Tensor:
        return log_mean_exp([member.step(tokens) for member in self._members])

    def reserve(self, tokens: int) -> None:
        for member in self._members:
            cast(StaticStepper, member).reserve(tokens)

    def reorder(self, parents: Tensor) -> None:
        for member in self._members:
            member.reorder(parents)

    def keep(self, sentences: Tensor) -> None:
        for member in self._members:
            member.keep(sentences)
