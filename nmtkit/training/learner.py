"""One update: forward and backward over a worker's batches, an all-reduce, and the optimiser step."""

import contextlib
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from nmtkit.errors import is_out_of_memory
from nmtkit.models.base import Batch, Model
from nmtkit.nn.device import cpu_has_bf16
from nmtkit.nn.ops import int16
from nmtkit.nn.ops.bf16 import casting_weights_once
from nmtkit.system.log import logger
from nmtkit.training.acceleration import accelerate, wants_compiling
from nmtkit.training.distributed.exchange import GradientExchange
from nmtkit.training.distributed.world import World
from nmtkit.training.finetune.lora import Adapters
from nmtkit.training.objectives import Objective, SmoothedCrossEntropy, WithRehearsal
from nmtkit.training.optim.optimizer import Optimizer
from nmtkit.training.optim.schedule import Schedule
from nmtkit.training.precision import Precision


class Learner:
    def __init__(
        self,
        model: Model,
        schedule: Schedule,
        precision: Precision,
        world: World,
        *,
        adapters: Adapters | None = None,
        objective: Objective | None = None,
        rehearsed_model: Model | None = None,
    ) -> None:
        """By default, the objective is smoothed cross-entropy."""
        settings = schedule.settings
        self.model = model
        self._dtype = dtype = precision.dtype
        self._in_int16 = precision.int16
        self._world = world
        self._seed = settings.seed
        cpu_bf16 = dtype == torch.bfloat16 and world.device.type == "cpu" and cpu_has_bf16()
        self.optimizer = Optimizer(
            model, schedule, adapters=adapters, scale_loss=dtype == torch.float16, muon_in_bf16=cpu_bf16
        )
        modules = nn.ModuleList([model, adapters] if adapters else [model])
        self.weights = [weight for weight in modules.parameters() if weight.requires_grad]
        """Those that are trained."""
        compiled = wants_compiling(settings, world.device)
        self._half_weights = accelerate(model, world.device, dtype, compiled=compiled)
        self._objective = objective or SmoothedCrossEntropy(settings, compiled=compiled)
        if rehearsed_model:
            self._objective = WithRehearsal(self._objective, rehearsed_model)
        self._exchange: GradientExchange | None = None
        self._has_warned = False

    def join_workers(self) -> None:
        """From now on, sum the gradients over the workers. The seed or a checkpoint gave all one model."""
        if self._world.size > 1:
            self._exchange = GradientExchange(self.weights)

    def clear_gradients(self) -> None:
        for weight in self.weights:
            weight.grad = None

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        device = self._world.device
        batch = batch.apply(lambda tensor: tensor.to(device, non_blocking=True))
        is_fp32 = self._dtype == torch.float32
        with contextlib.nullcontext() if is_fp32 else torch.autocast(device.type, self._dtype):
            return self._objective(self.model, batch)

    @casting_weights_once()
    def accumulate(self, batches: Sequence[Batch], tokens: int) -> Tensor:
        """Compute this worker's part of the gradient of the mean loss over an update of `tokens` tokens.

        Returns its sums of loss and of negative log-likelihood.
        """
        self.model.train()
        self.clear_gradients()
        if self._half_weights:
            self._half_weights.refresh()
        weight = self.optimizer.loss_scale * (1 / tokens)
        sums = torch.zeros(2, device=self._world.device)
        for number, batch in enumerate(batches, 1):
            loss, nll = self.forward(batch)
            exchange = self._exchange if number == len(batches) else None
            with exchange.last_pass() if exchange else contextlib.nullcontext():
                loss.backward(weight)
            sums += torch.stack([loss.detach(), nll.sum()])
        return sums

    def _accumulate_within_memory(self, batches: Sequence[Batch], tokens: int, step: int) -> Tensor:
        """If memory runs out, start the update again with each batch in two halves."""
        while True:
            try:
                return self.accumulate(batches, tokens)
            except (RuntimeError, MemoryError) as error:
                halves = (
                    [half for batch in batches for half in batch.halves()] if is_out_of_memory(error) else []
                )
                if len(halves) <= len(batches):
                    raise
            # Only outside the `except` block are the failed pass's tensors free.
            batches = halves
            self.clear_gradients()
            torch.cuda.empty_cache()
            if not self._has_warned:
                self._has_warned = True
                logger.warning(
                    f"Step {step:,} ran out of memory, so it is taken again in smaller parts. "
                    "If later steps do so too, a lower train.micro_batch_tokens is faster."
                )

    def update(self, batches: Sequence[Batch], tokens: int, step: int) -> Tensor:
        """Take one step. Returns the sums of `accumulate` and the gradient norm, still on the device."""
        # Randomness comes from the step alone, so a checkpoint needs no generator's state.
        seed = int(np.random.SeedSequence([self._seed, step, self._world.rank]).generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if self._world.device.type == "cuda":
            torch.cuda.manual_seed(seed)
        with int16.products(enabled=self._in_int16):
            sums = self._accumulate_within_memory(batches, tokens, step)
            if self._exchange:
                self._exchange.finish()
            return torch.cat([sums, self.optimizer.step(step)[None]])
