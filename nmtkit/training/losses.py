"""The losses of recent steps. They stay on the device until they are needed, so the host never waits."""

import math

import torch
from torch import Tensor

from nmtkit.errors import NmtkitError
from nmtkit.recipe.schema import TrainSettings
from nmtkit.system.log import logger
from nmtkit.training.distributed.world import World
from nmtkit.training.precision import FP32, Precision
from nmtkit.training.state import State

MAX_SKIPPED_IN_A_ROW = 20  # more than fp16's loss scale needs to fall from its first value to 1


class PendingLosses:
    def __init__(self, state: State, world: World) -> None:
        self._state = state
        self._world = world
        self._steps: list[tuple[Tensor, int]] = []

    def __len__(self) -> int:
        return len(self._steps)

    def add(self, result: Tensor, tokens: int) -> None:
        """`result` is what `Learner.update` returned."""
        self._steps.append((result, tokens))

    def read(self) -> None:
        """Wait for the device, and add the losses to the state's logging window."""
        if not self._steps:
            return
        state = self._state
        results, tokens = zip(*self._steps, strict=True)
        self._steps = []
        by_step = zip(*self._world.gather(torch.stack(results).tolist()), strict=True)
        first_step = state.step - len(tokens) + 1
        for step, (by_worker, count) in enumerate(zip(by_step, tokens, strict=True), first_step):
            losses, nlls, norms = zip(*by_worker, strict=True)
            if math.isfinite(norms[0]):
                state.skipped_in_a_row = 0
                state.add_to_window(loss=sum(losses), nll=sum(nlls), norm=norms[0], tokens=count, steps=1)
            else:
                state.skipped_in_a_row += 1
                logger.warning(f"Skipped step {step:,}: its gradient is NaN or infinite.")


def divergence_error(settings: TrainSettings, precision: Precision, skipped: int) -> NmtkitError:
    rates = "train.lr and train.muon_lr" if settings.optimizer == "muon" else "train.lr"
    if precision == FP32:
        advice = f"Lower {rates}, or lengthen train.warmup_steps."
    else:
        advice = f"Lower {rates}, lengthen train.warmup_steps, or set train.precision=fp32."
    return NmtkitError(
        "Training has diverged: the gradient was NaN or infinite "
        f"in each of the last {skipped} steps. {advice}"
    )
