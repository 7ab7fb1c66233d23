"""The optimiser step. Whether to skip an update is decided on the device, so the host never waits.

The state is a flat table of named tensors and holds no settings, so a resumed run follows its recipe.
"""

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from nmtkit.models.base import Model
from nmtkit.nn.attention import Projections
from nmtkit.training.muon import Muon
from nmtkit.training.schedule import Schedule

_ADAM_STATE = ("first_moment", "second_moment", "steps")


class LossScale:
    """Dynamic loss scaling for fp16: the scale halves on overflow, and doubles after many steps without."""

    INITIAL = 2.0**14
    GROWTH_INTERVAL = 2000

    def __init__(self, device: torch.device) -> None:
        self.value = torch.tensor(self.INITIAL, device=device)
        self.steps_since_overflow = torch.zeros((), device=device)

    def update(self, overflowed: Tensor) -> None:
        self.steps_since_overflow.add_(1).mul_(1 - overflowed)
        grow = (self.steps_since_overflow >= self.GROWTH_INTERVAL).float()
        self.steps_since_overflow.mul_(1 - grow)
        self.value.mul_(1 + grow - overflowed / 2).clamp_(1, 2.0**24)


def _layer_matrices(model: Model) -> dict[Tensor, list[int]]:
    """Every matrix but the embeddings and the output, with the rows of each projection that it fuses."""
    return {
        weight: module.parts if isinstance(module, Projections) else [len(weight)]
        for module in model.modules()
        for weight in module.parameters(recurse=False)
        if weight.dim() == 2
        and weight.requires_grad
        and not (isinstance(module, nn.Embedding) or weight is model.output_weight)
    }


class Optimizer:
    def __init__(
        self, model: Model, schedule: Schedule, *, scale_loss: bool, muon_in_bf16: bool = False
    ) -> None:
        self._schedule = schedule
        settings = schedule.settings
        device = model.output_weight.device
        self._parameters = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
        matrices = _layer_matrices(model)
        self._muon = Muon(matrices if settings.optimizer == "muon" else {}, in_bf16=muon_in_bf16)
        self._adam_groups = [
            (0.0, [name for name, weight in self._parameters.items() if weight not in matrices])
        ]
        if settings.optimizer == "adam":
            decayed = [name for name, weight in self._parameters.items() if weight in matrices]
            self._adam_groups.append((settings.weight_decay, decayed))

        self._scale = LossScale(device)
        self._scale_loss = scale_loss
        self.loss_scale = self._scale.value if scale_loss else torch.ones((), device=device)
        self.state = {
            "loss_scale": self._scale.value,
            "quiet_steps": self._scale.steps_since_overflow,
            **self._muon.state,
        }
        for _, names in self._adam_groups:
            for name in names:
                weight = self._parameters[name]
                tensors = torch.zeros_like(weight), torch.zeros_like(weight), torch.zeros((), device=device)
                self.state |= {
                    f"adam.{name}.{kind}": tensor for kind, tensor in zip(_ADAM_STATE, tensors, strict=True)
                }

    @torch.no_grad()
    def step(self, step: int) -> Tensor:
        """Apply the gradients, and return their norm. If that is not finite, nothing has changed."""
        settings = self._schedule.settings
        grads = {
            name: torch.zeros_like(weight) if weight.grad is None else weight.grad
            for name, weight in self._parameters.items()
        }
        norm = nn.utils.get_total_norm(grads.values(), foreach=True) / self.loss_scale
        skip = (~norm.isfinite()).float()
        divisor = self.loss_scale
        if settings.clip_norm:
            divisor = divisor * (norm / settings.clip_norm).clamp(min=1)
        for weight_decay, names in self._adam_groups:
            first, second, steps = (
                [self.state[f"adam.{name}.{kind}"] for name in names] for kind in _ADAM_STATE
            )
            adam(
                [self._parameters[name] for name in names],
                [grads[name] for name in names],
                first,
                second,
                [],
                steps,
                fused=True,
                grad_scale=divisor,
                found_inf=skip,
                decoupled_weight_decay=True,
                amsgrad=False,
                beta1=settings.adam_beta1,
                beta2=settings.adam_beta2,
                lr=self._schedule.adam(step),
                weight_decay=weight_decay,
                eps=settings.adam_epsilon,
                maximize=False,
            )
        self._muon.step(self._schedule.muon(step), settings.weight_decay, divisor, skip)
        if self._scale_loss:
            self._scale.update(skip)
        return norm
