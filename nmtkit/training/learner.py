"""One update: forward and backward over a worker's batches, an all-reduce, and the optimiser step."""

import contextlib
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from nmtkit.errors import NmtkitError, is_out_of_memory
from nmtkit.models.base import Batch, Model
from nmtkit.nn.device import cpu_has_bf16
from nmtkit.nn.ops import rounding
from nmtkit.nn.ops.bf16 import casting_weights_once
from nmtkit.system.log import logger
from nmtkit.training.acceleration import Acceleration, check_speed_ups
from nmtkit.training.distributed.data_parallel import DataParallel
from nmtkit.training.distributed.world import World
from nmtkit.training.finetune.lora import Adapters
from nmtkit.training.objectives import Objective, SmoothedCrossEntropy, WithRehearsal
from nmtkit.training.optim.optimizer import Optimizer
from nmtkit.training.optim.schedule import Schedule
from nmtkit.training.precision import Precision

_ONE_PAIR = Batch.of([[0]], [[0]])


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
        self._operands = precision.operands
        self._world = world
        self._seed = settings.seed
        cpu_bf16 = precision.is_bf16 and world.device.type == "cpu" and cpu_has_bf16()
        self.optimizer = Optimizer(
            model, schedule, adapters=adapters, scale_loss=dtype == torch.float16, muon_in_bf16=cpu_bf16
        )
        self._trained = nn.ModuleList([model, adapters] if adapters else [model])
        self.weights = [weight for weight in self._trained.parameters() if weight.requires_grad]
        """Those that are trained."""
        self._acceleration = Acceleration(model, settings, world.device, dtype)
        self._objective = objective or SmoothedCrossEntropy(settings, lambda: self._acceleration.compiles)
        if rehearsed_model:
            self._objective = WithRehearsal(self._objective, rehearsed_model)
        self._parallel: DataParallel | None = None
        self._has_warned = False

    def check_speed_ups(self, batch: Batch) -> None:
        """Turn off each speed-up that fails on a small batch, or that changes its gradients."""

        def gradients() -> Tensor:
            self.accumulate([batch], int(self.optimizer.loss_scale))  # so fp16 has no scale to overflow from
            found = torch.cat([weight.grad.flatten() for weight in self.weights if weight.grad is not None])
            self.clear_gradients()
            return found

        check_speed_ups(self._acceleration, gradients)

    def join_workers(self) -> None:
        """From now on, sum the gradients over the workers."""
        if self._world.size == 1:
            return
        self.accumulate([_ONE_PAIR], 1)
        is_foreign = not type(self.model).__module__.startswith("nmtkit.")  # it may drop layers at random
        may_skip_weights = is_foreign or any(weight.grad is None for weight in self.weights)
        self.clear_gradients()
        self._parallel = DataParallel(self._trained, self.forward, may_skip_weights=may_skip_weights)
        # DDP lays its buckets out anew after its first pass, which changes the order of the sums. That has to
        # be over before step 1, or a resumed run would round differently.
        for _ in range(2):
            self.accumulate([], 1)
        self.clear_gradients()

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
        self._acceleration.refresh()
        parallel = self._parallel
        # DDP takes the mean over the workers, and `tokens` is already the count over all of them.
        weight = self.optimizer.loss_scale * ((self._world.size if parallel else 1) / tokens)
        sums = torch.zeros(2, device=self._world.device)
        if not batches:  # the others wait for this worker's gradients, so it sends zeros
            self._take_passes(_ONE_PAIR, 0 * weight, is_last=True)
        for number, batch in enumerate(batches, 1):
            sums += self._take_passes(batch, weight, is_last=number == len(batches))
        return sums

    def _take_passes(self, batch: Batch, weight: Tensor, *, is_last: bool) -> Tensor:
        parallel = self._parallel
        with parallel.passes(is_last=is_last) if parallel else contextlib.nullcontext():
            loss, nll = parallel.loss(batch) if parallel else self.forward(batch)
            try:
                loss.backward(weight)
            except (RuntimeError, MemoryError) as error:
                if parallel and is_last and is_out_of_memory(error):  # what DDP has sent cannot be taken back
                    raise NmtkitError(
                        "It ran out of memory while the gradients were being sent. "
                        f"Set train.micro_batch_tokens below {len(batch.labels):,}. "
                        "The same command then resumes from the last checkpoint."
                    ) from None
                raise
        return torch.stack([loss.detach(), nll.sum()])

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
        with rounding.products_in(self._operands):
            sums = self._accumulate_within_memory(batches, tokens, step)
            return torch.cat([sums, self.optimizer.step(step)[None]])
