"""The optimiser step. Whether to skip an update is decided on the device, so the host never waits.

The state is a flat table of named tensors and holds no settings, so a resumed run follows its recipe.
"""

import functools
from collections import defaultdict

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from nmtkit.models.base import Model
from nmtkit.nn.attention import Projections
from nmtkit.training.optim.muon import Muon
from nmtkit.training.optim.schedule import Schedule

_ADAM_STATE = ("first_moment", "second_moment", "steps")
_SMALLEST_RATE_FACTOR = 0.01  # so that a weight that starts at zero can move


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
        self,
        model: Model,
        schedule: Schedule,
        *,
        scale_loss: bool,
        adapters: nn.Module | None = None,
        muon_in_bf16: bool = False,
    ) -> None:
        self._schedule = schedule
        settings = schedule.settings
        device = model.output_weight.device
        self._parameters = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
        self._rate_factors = {
            name: weight.detach().square().mean().sqrt().clamp(min=_SMALLEST_RATE_FACTOR)
            for name, weight in self._parameters.items()
            if settings.relative_lr
        }
        adapter_weights = dict(adapters.named_parameters()) if adapters else {}
        self._parameters |= adapter_weights
        matrices = _layer_matrices(model)
        self._muon = Muon(
            matrices if settings.optimizer == "muon" else {}, settings.muon_momentum, in_bf16=muon_in_bf16
        )
        self._adam_decays = {
            name: settings.weight_decay if weight in matrices else 0.0
            for name, weight in self._parameters.items()
            if settings.optimizer == "adam" or weight not in matrices
        }

        self._scale = LossScale(device)
        self._scale_loss = scale_loss
        self.loss_scale = self._scale.value if scale_loss else torch.ones((), device=device)
        self.state = {
            "loss_scale": self._scale.value,
            "quiet_steps": self._scale.steps_since_overflow,
            **self._muon.state,
            **{f"rate_factor.{name}": factor for name, factor in self._rate_factors.items()},
            # A checkpoint's model has the adapters merged into it, so they are kept here as well.
            **{name: weight.detach() for name, weight in adapter_weights.items()},
        }
        for name in self._adam_decays:
            weight = self._parameters[name]
            tensors = torch.zeros_like(weight), torch.zeros_like(weight), torch.zeros((), device=device)
            self.state |= {
                f"adam.{name}.{kind}": tensor for kind, tensor in zip(_ADAM_STATE, tensors, strict=True)
            }

    @functools.cached_property
    def _adam_groups(self) -> dict[tuple[float, float], list[str]]:
        """The weights' names, by rate factor and weight decay. It is read after a checkpoint is restored."""
        groups = defaultdict(list)
        for name, decay in self._adam_decays.items():
            groups[float(self._rate_factors.get(name, 1)), decay].append(name)
        return groups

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
        for (rate_factor, weight_decay), names in self._adam_groups.items():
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
                lr=rate_factor * self._schedule.adam(step),
                weight_decay=weight_decay,
                eps=settings.adam_epsilon,
                maximize=False,
            )
        self._muon.step(self._schedule.muon(step), settings.weight_decay, divisor, skip)
        if self._scale_loss:
            self._scale.update(skip)
        return norm
