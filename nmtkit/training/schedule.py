"""Learning rates as a function of the step."""

from dataclasses import dataclass

from nmtkit.recipe.schema import TrainSettings


@dataclass(frozen=True)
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

    def adam(self, step: int) -> float:
        """Adam's rate at a step from 1. By default d_model^-0.5 * min(step^-0.5, step * warmup^-1.5)."""
        peak: float = self.settings.lr or (self.d_model * self.settings.warmup_steps) ** -0.5
        return peak * self._fraction_of_peak(step)

    def muon(self, step: int) -> float:
        return self.settings.muon_lr * self._fraction_of_peak(step)
