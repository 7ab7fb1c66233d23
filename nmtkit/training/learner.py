"""One update: forward and backward over a worker's batches, an all-reduce, and the optimiser step."""

import contextlib
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from nmtkit.models.base import Batch, Model
from nmtkit.nn.blocks import PositionWise
from nmtkit.nn.device import cpu_has_bf16
from nmtkit.nn.ops.bf16 import casting_weights_once
from nmtkit.training.lora import Adapters
from nmtkit.training.objectives import Objective, SmoothedCrossEntropy
from nmtkit.training.optimizer import Optimizer
from nmtkit.training.schedule import Schedule
from nmtkit.training.world import World


class _Trained(nn.Module):
    """All that is trained, with its loss. That applies the output matrix, so DDP has to wrap it too."""

    def __init__(self, model: Model, adapters: Adapters | None, objective: Objective) -> None:
        super().__init__()
        self.model = model
        self.adapters = adapters
        self._objective = objective

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return self._objective(self.model, batch)


class Learner:
    def __init__(
        self,
        model: Model,
        schedule: Schedule,
        dtype: torch.dtype,
        world: World,
        *,
        adapters: Adapters | None = None,
        objective: Objective | None = None,
    ) -> None:
        settings = schedule.settings
        self.model = model
        self._dtype = dtype
        self._world = world
        self._seed = settings.seed
        cpu_bf16 = dtype == torch.bfloat16 and world.device.type == "cpu" and cpu_has_bf16()
        self.optimizer = Optimizer(
            model, schedule, adapters=adapters, scale_loss=dtype == torch.float16, muon_in_bf16=cpu_bf16
        )
        objective = objective or SmoothedCrossEntropy(settings.label_smoothing)
        self.trained: nn.Module = _Trained(model, adapters, objective)
        self._no_sync: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext
        if settings.compile:
            for module in model.modules():
                if isinstance(module, PositionWise):
                    module.compile(dynamic=True)

    def join_workers(self) -> None:
        if self._world.size == 1:
            return
        self.trained.zero_grad()
        # Every worker has the same weights already, from the seed or from the checkpoint.
        self.trained = DistributedDataParallel(self.trained, gradient_as_bucket_view=True, init_sync=False)
        self._no_sync = self.trained.no_sync
        # DDP regroups the gradients after its first all-reduce, which changes the order of their sums.
        # An empty step gets that done now, so that a resumed run gives the same bits as an unbroken one.
        self.accumulate([], 1)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        device = self._world.device
        batch = batch.apply(lambda tensor: tensor.to(device, non_blocking=True))
        is_fp32 = self._dtype == torch.float32
        with contextlib.nullcontext() if is_fp32 else torch.autocast(device.type, self._dtype):
            result: tuple[Tensor, Tensor] = self.trained(batch)
        return result

    @casting_weights_once()
    def accumulate(self, batches: Sequence[Batch], tokens: int) -> Tensor:
        """Compute the gradient of the mean loss over an update of `tokens` tokens.

        Returns this worker's sums of loss and of negative log-likelihood.
        """
        self.model.train()
        self.trained.zero_grad()
        # DDP takes the mean over workers. A worker with no batch still joins in, with a weight of zero.
        weight = self.optimizer.loss_scale * (self._world.size / tokens if batches else 0)
        sums = torch.zeros(2, device=self._world.device)
        for number, batch in enumerate(batches or [Batch.of([[0]], [[0]])], 1):
            with self._no_sync() if number < len(batches) else contextlib.nullcontext():
                loss, nll = self.forward(batch)
                (loss * weight).backward()
            if batches:
                sums += torch.stack([loss.detach(), nll.sum()])
        return sums

    def update(self, batches: Sequence[Batch], tokens: int, step: int) -> Tensor:
        """Take one step. Returns the sums of `accumulate` and the gradient norm, still on the device."""
        # Randomness comes from the step alone, so a checkpoint needs no generator's state.
        seed = int(np.random.SeedSequence([self._seed, step, self._world.rank]).generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if self._world.device.type == "cuda":
            torch.cuda.manual_seed(seed)
        sums = self.accumulate(batches, tokens)
        return torch.cat([sums, self.optimizer.step(step)[None]])
