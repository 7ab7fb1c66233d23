"""A run's progress: everything that resuming needs apart from the weights and the optimiser's tensors."""

from dataclasses import dataclass, field
from typing import Any

from nmtkit.recipe.schema import TrainSettings


@dataclass
class State:
    data_hash: str
    step: int = 0
    epoch: int = 0
    update: int = 0
    """The index of the next update in its epoch."""
    tokens: int = 0
    seconds: float = 0.0
    skipped_in_a_row: int = 0
    window: dict[str, float] = field(default_factory=dict)
    """Sums over the steps since the last line of the log."""
    validations: list[dict[str, Any]] = field(default_factory=list)
    at_start: dict[str, float] = field(default_factory=dict)
    """The validation of a model that is fine-tuned, at step 0. It never counts as the best."""
    scheduled: list[int] = field(default_factory=list)
    """The steps saved by `save_every` or at the end. Only these are averaged, not saves on a signal."""
    metrics_bytes: int = 0

    def best_step(self, settings: TrainSettings) -> int | None:
        """The earliest step with the best score. Perplexity breaks ties, since BLEU is 0 at first."""

        def rank(row: dict[str, Any]) -> tuple[float, float]:
            if settings.select_by == "perplexity":
                return 0, row["perplexity"]
            metric = sum(value for name, value in row.items() if name not in ("step", "perplexity"))
            return -metric, row["perplexity"]

        best = min(self.validations, key=rank, default=None)
        return None if best is None else int(best["step"])

    def out_of_patience(self, settings: TrainSettings) -> bool:
        if settings.patience is None:
            return False
        best = self.best_step(settings) or 0
        since_best = [row for row in self.validations if row["step"] > best]
        return len(since_best) >= settings.patience

    def to_average(self, settings: TrainSettings) -> list[int]:
        return self.scheduled[-settings.average_last :] if settings.average_last else []
