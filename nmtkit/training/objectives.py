"""What training minimizes. An objective gives the summed loss, and each token's negative log-likelihood."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Protocol

import torch
from torch import Tensor

from nmtkit.models.base import Batch, Model
from nmtkit.nn.ops.loss import cross_entropy
from nmtkit.recipe.schema import TrainSettings

_REHEARSAL_WEIGHT = 2  # of a rehearsed token in the loss, beside a token of the training text


class Objective(Protocol):
    def __call__(self, model: Model, batch: Batch) -> tuple[Tensor, Tensor]: ...


class RehearsedBatch(Batch):
    """Pairs on which a model is to go on predicting as it did at the start."""


class SmoothedCrossEntropy:
    """Cross-entropy against the reference, with label smoothing.

    With `train.consistency` it is R-Drop (Liang et al., 2021): the mean over two passes with different
    dropout, plus that weight times the mean of the two KL divergences between them.
    """

    def __init__(self, settings: TrainSettings, compiles: Callable[[], bool] = lambda: False) -> None:
        self._settings = settings
        self._compiles = compiles

    def __call__(self, model: Model, batch: Batch) -> tuple[Tensor, Tensor]:
        settings = self._settings
        if model.has_own_loss:
            return model.loss(batch, settings.label_smoothing)
        loss_of = functools.partial(
            cross_entropy,
            weight=model.output_weight,
            bias=model.output_bias,
            smoothing=settings.label_smoothing,
            compiled=self._compiles(),
            consistency=settings.consistency,
            sampled=settings.sampled_gradient,
        )
        hidden = model(batch.source, batch.target)
        if not settings.consistency:
            return loss_of(hidden, labels=batch.labels)
        both_passes = torch.stack([hidden, model(batch.source, batch.target)], dim=1)
        loss, nll = loss_of(both_passes.flatten(0, 1), labels=batch.labels.repeat_interleave(2))
        return loss / 2, nll.view(-1, 2).mean(1)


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
