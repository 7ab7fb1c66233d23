"""One update: forward and backward over a worker's batches, one exchange of gradients, and the optimiser."""

import contextlib
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from nmtkit.models.base import Batch, Model
from nmtkit.nn.blocks import PositionWise
from nmtkit.training.optimizer import Optimizer
from nmtkit.training.schedule import Schedule
from nmtkit.training.world import World


class _Objective(nn.Module):
    """The model with its loss, which applies the output matrix and so has to be inside what DDP wraps."""

    def __init__(self, model: Model, smoothing: float) -> None:
        super().__init__()
        self.model, self.smoothing = model, smoothing

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return self.model.loss(batch, self.smoothing)


class Learner:
    def __init__(self, model: Model, schedule: Schedule, dtype: torch.dtype, world: World) -> None:
        settings = schedule.settings
        self.model, self._dtype, self._world, self._seed = model, dtype, world, settings.seed
        self.optimizer = Optimizer(model, schedule, scale_loss=dtype == torch.float16)
        self._objective: nn.Module = _Objective(model, settings.label_smoothing)
        self._without_exchange: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext
        if settings.compile:
            for module in model.modules():
                if isinstance(module, PositionWise):
                    module.compile(dynamic=True)

    def join_workers(self) -> None:
        if self._world.size == 1:
            return
        self.model.zero_grad()
        # Every worker has the same weights already, from the seed or from the checkpoint.
        self._objective = DistributedDataParallel(
            self._objective, gradient_as_bucket_view=True, init_sync=False
        )
        self._without_exchange = self._objective.no_sync
        # DDP regroups the gradients after its first exchange, which changes the order of their sums.
        # With that out of the way, the first step after resuming is like any other.
        self.accumulate([], 1)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        device = self._world.device
        batch = batch.apply(lambda tensor: tensor.to(device, non_blocking=True))
        full = self._dtype == torch.float32
        with contextlib.nullcontext() if full else torch.autocast(device.type, self._dtype):
            result: tuple[Tensor, Tensor] = self._objective(batch)
        return result

    def accumulate(self, batches: Sequence[Batch], tokens: int) -> Tensor:
        """Leave in the model the gradient of the mean loss over an update of `tokens` tokens.

        Returns this worker's sums of loss and of negative log-likelihood.
        """
        self.model.train()
        self.model.zero_grad()
        # DDP takes the mean over workers. One with nothing to do has to join in all the same.
        weight = self.optimizer.loss_scale * (self._world.size / tokens if batches else 0)
        sums = torch.zeros(2, device=self._world.device)
        for number, batch in enumerate(batches or [Batch.of([[0]], [[0]])], 1):
            with self._without_exchange() if number < len(batches) else contextlib.nullcontext():
                loss, nll = self.forward(batch)
                (loss * weight).backward()
            if batches:
                sums += torch.stack([loss.detach(), nll.sum()])
        return sums

    def update(self, batches: Sequence[Batch], tokens: int, step: int) -> Tensor:
        """Returns the two sums of `accumulate` and the gradient's norm, without waiting for the device."""
        # Randomness comes from the step alone, so a checkpoint needs no generator's state.
        seed = int(np.random.SeedSequence([self._seed, step, self._world.rank]).generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if self._world.device.type == "cuda":
            torch.cuda.manual_seed(seed)
        sums = self.accumulate(batches, tokens)
        return torch.cat([sums, self.optimizer.step(step)[None]])
