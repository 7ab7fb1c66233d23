"""Learning rates as a function of the step."""

import math
from dataclasses import dataclass

from nmtkit.recipe.schema import TrainSettings
from nmtkit.system.log import logger


@dataclass
class Schedule:
    settings: TrainSettings
    d_model: int
    total_steps: int

    def _fraction_of_peak(self, step: int) -> float:
        warmup = step / self.settings.warmup_steps
        if self.settings.schedule == "inverse-sqrt":
            return min(warmup, float(warmup**-0.5))
        decay_steps = max(1, self.settings.decay_fraction * self.total_steps)
        return min(warmup, 1, (self.total_steps - step + 1) / decay_steps)

    def fewest_steps(self, taken: int) -> int:
        """The shortest run that would have had the same rates in the steps already `taken`."""
        held = 1 - self.settings.decay_fraction
        if self.settings.schedule == "inverse-sqrt" or not held:
            return taken
        return max(taken, math.ceil((taken - 1) / held))

    def adam(self, step: int) -> float:
        """Adam's rate at a step from 1. By default d_model^-0.5 * min(step^-0.5, step * warmup^-1.5)."""
        peak: float = self.settings.lr or (self.d_model * self.settings.warmup_steps) ** -0.5
        return peak * self._fraction_of_peak(step)

    def muon(self, step: int) -> float:
        return self.settings.muon_lr * self._fraction_of_peak(step)


def warn_of_length(settings: TrainSettings, total_steps: int, steps_per_epoch: int) -> None:
    """Warn if the run is shorter than its other settings assume."""
    if settings.epochs and total_steps < settings.epochs * steps_per_epoch:
        logger.warning(
            f"train.max_steps={settings.max_steps} ends the run after {total_steps / steps_per_epoch:.1f} "
            f"of its {settings.epochs} epochs. "
            f"For all of them, set train.max_steps={settings.epochs * steps_per_epoch}."
        )
    if settings.warmup_steps > total_steps:
        logger.warning(
            f"The warm-up (train.warmup_steps={settings.warmup_steps}) is longer than the run "
            f"({total_steps} steps), so the learning rate never reaches its peak."
        )
