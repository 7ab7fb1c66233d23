"""A run's progress: everything that resuming needs apart from the weights and the optimiser's tensors."""

import functools
import math
from dataclasses import dataclass, field
from typing import Any

from nmtkit.metrics.registry import MetricOptions, find_metric
from nmtkit.recipe.schema import TrainSettings
from nmtkit.store.runs import RESULT_SCORES


@functools.cache
def _sign(metric: str) -> int:
    if metric in RESULT_SCORES:
        return -1 if metric == "perplexity" else 1
    return 1 if find_metric(metric, MetricOptions("en")).higher_is_better else -1


def selection_score(validation: dict[str, Any], settings: TrainSettings) -> tuple[float, float]:
    """The score that `select_by` names, and then perplexity, both signed so that higher is better."""
    if settings.select_by not in validation:  # the metric was added when the run resumed
        return -math.inf, -validation["perplexity"]
    return _sign(settings.select_by) * validation[settings.select_by], -validation["perplexity"]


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
    """The scores of the model that is fine-tuned. They never count as the best checkpoint's."""
    outputs_at_start: dict[str, list[str]] = field(default_factory=dict)
    """Its outputs for each validation set, which the final model's are tested against."""
    base_checksum: str | None = None
    """The checksum of its weights."""
    scheduled: list[int] = field(default_factory=list)
    """The steps saved by `save_every` or at the end. Only these are averaged, not saves on a signal."""
    metrics_bytes: int = 0
    minutes: float | None = None
    """The `train.minutes` from which the run's `max_steps` was set."""

    def add_to_window(self, **amounts: float) -> None:
        for key, amount in amounts.items():
            self.window[key] = self.window.get(key, 0) + amount

    def best_step(self, settings: TrainSettings) -> int | None:
        """The earliest step with the best score. Perplexity breaks ties, since BLEU is 0 at first."""
        best = max(self.validations, key=lambda row: selection_score(row, settings), default=None)
        return None if best is None else int(best["step"])

    def out_of_patience(self, settings: TrainSettings) -> bool:
        if settings.patience is None or not self.validations:
            return False
        best = selection_score(self.validations[0], settings)
        without_gain = 0
        for row in self.validations[1:]:
            latest = selection_score(row, settings)
            gained = latest[0] > best[0] + settings.min_gain if settings.min_gain else latest > best
            if gained:
                best = latest
                without_gain = 0
            else:
                without_gain += 1
        return without_gain >= settings.patience

    def to_average(self, settings: TrainSettings) -> list[int]:
        return self.scheduled[-settings.average_last :] if settings.average_last else []
