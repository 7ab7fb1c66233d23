"""What training minimizes. An objective gives the summed loss, and each token's negative log-likelihood."""

import math
from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor

from nmtkit.models.base import Batch, Model
from nmtkit.nn.ops.loss import cross_entropy

_REHEARSAL_WEIGHT = 2  # of a rehearsed token in the loss, beside a token of the training text


class Objective(Protocol):
    def __call__(self, model: Model, batch: Batch) -> tuple[Tensor, Tensor]: ...


class RehearsedBatch(Batch):
    """Pairs on which a model is to go on predicting as it did at the start."""


class SmoothedCrossEntropy:
    """Cross-entropy against the reference, with `smoothing` of its probability spread over the vocabulary."""

    def __init__(self, smoothing: float, *, compiled: bool = False) -> None:
        self._smoothing = smoothing
        self._compiled = compiled

    def __call__(self, model: Model, batch: Batch) -> tuple[Tensor, Tensor]:
        if type(model).loss is not Model.loss:  # an outside architecture may have a loss of its own
            return model.loss(batch, self._smoothing)
        hidden = model(batch.source, batch.target)
        return cross_entropy(
            hidden,
            model.output_weight,
            batch.labels,
            self._smoothing,
            model.output_bias,
            compiled=self._compiled,
        )


class Distillation:
    """Word-level distillation (Kim and Rush, 2016): cross-entropy against a mixture of two distributions.

    The teachers' mean prediction has a share of `weight`, and the smoothed reference has the rest.
    """

    def __init__(self, teachers: Sequence[Model], weight: float, smoothing: float) -> None:
        self._teachers = teachers
        self._weight = weight
        self._smoothing = smoothing

    @torch.no_grad()
    def _prediction(self, batch: Batch) -> Tensor:
        """[tokens, vocabulary]"""
        each = [teacher.log_probs(teacher(batch.source, batch.target)) for teacher in self._teachers]
        return torch.stack(each).logsumexp(0).sub_(math.log(len(each))).exp_()

    def __call__(self, model: Model, batch: Batch) -> tuple[Tensor, Tensor]:
        prediction = self._prediction(batch)
        log_probs = model.log_probs(model(batch.source, batch.target))
        nll = -log_probs.gather(1, batch.labels[:, None]).squeeze(1)
        from_reference = (1 - self._smoothing) * nll.sum() - self._smoothing * log_probs.mean(1).sum()
        from_teachers = -(prediction * log_probs).sum()
        return (1 - self._weight) * from_reference + self._weight * from_teachers, nll.detach()


class WithRehearsal:
    """An objective, except that on a rehearsed batch the target is the starting model's whole prediction.

    That gradient is zero until the model drifts. Training on the starting model's outputs would add noise.
    """

    def __init__(self, objective: Objective, starting_model: Model) -> None:
        self._objective = objective
        self._rehearsal = Distillation([starting_model], weight=1, smoothing=0)

    def __call__(self, model: Model, batch: Batch) -> tuple[Tensor, Tensor]:
        if not isinstance(batch, RehearsedBatch):
            return self._objective(model, batch)
        loss, nll = self._rehearsal(model, batch)
        return _REHEARSAL_WEIGHT * loss, nll
