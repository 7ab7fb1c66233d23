"""How fast a run goes: how long it will take, or how many updates fit in `train.minutes`."""

import time

from nmtkit.recipe.schema import TrainSettings
from nmtkit.training.validation.length_penalty import USUAL_TRIES

_SECONDS_BEFORE_FORECAST = 10
_LONGEST_MEASUREMENT = 600  # seconds
# Scoring a validation token and searching for it with one beam cost about this share of training on one.
_SCORING_COST = 0.4
_SEARCH_COST = 0.4


class Pace:
    def __init__(
        self, settings: TrainSettings, started: float, validation_tokens: int, beam: int, final_beam: int
    ) -> None:
        """`started` is when the command began, by `time.monotonic`. `final_beam` is the stored model's."""
        self._settings = settings
        self._started = started
        passes = 2 if settings.consistency else 1
        steps_per_set = validation_tokens / (passes * settings.batch_tokens)
        self._steps_per_validation = steps_per_set * (_SCORING_COST + beam * _SEARCH_COST)
        tries = USUAL_TRIES if settings.tune_length_penalty else 0
        self._steps_of_tuning = tries * steps_per_set * (_SCORING_COST + final_beam * _SEARCH_COST)
        self._first_step: float | None = None  # its seconds, which include one-off work
        self._later_steps = 0
        self._later_seconds = 0.0

    def add_step(self, seconds: float) -> None:
        if self._first_step is None:
            self._first_step = seconds
        else:
            self._later_steps += 1
            self._later_seconds += seconds

    @property
    def _measured_seconds(self) -> float:
        return (self._first_step or 0) + self._later_seconds

    @property
    def _seconds_per_step(self) -> float:
        return self._later_seconds / self._later_steps if self._later_steps else self._measured_seconds

    @property
    def _seconds_with_validation(self) -> float:
        """The seconds of a step, with its share of the validations."""
        interval = self._settings.valid_every or self._settings.save_every
        return self._seconds_per_step * (1 + self._steps_per_validation / interval)

    @property
    def _final_seconds(self) -> float:
        """The seconds of the validation after the last step, of that of an averaged model, and of tuning."""
        validations = 2 if self._settings.average_last or self._settings.guard else 1
        return (validations * self._steps_per_validation + self._steps_of_tuning) * self._seconds_per_step

    @property
    def can_forecast(self) -> bool:
        return self._measured_seconds >= _SECONDS_BEFORE_FORECAST

    def seconds_for(self, steps: int) -> float:
        return steps * self._seconds_with_validation + self._final_seconds

    def _seconds_left(self, minutes: float) -> float:
        """Training gets at least half of the time, however long the stages before it took."""
        return max(60 * minutes - (time.monotonic() - self._started), 30 * minutes - self._measured_seconds)

    def steps_left(self, minutes: float) -> int:
        """How many more steps fit."""
        seconds = self._seconds_left(minutes) - self._final_seconds
        return max(0, round(seconds / self._seconds_with_validation))

    def must_fix_step_count(self, minutes: float) -> bool:
        """Whether to fix the run's length now, while the learning rate does not yet depend on it."""
        settings = self._settings
        before_decay = 1 - settings.decay_fraction if settings.schedule == "hold-decay" else 1
        share = min(0.25, 0.7 * before_decay)
        training_seconds = self._measured_seconds + self._seconds_left(minutes)
        return self._measured_seconds >= min(share * training_seconds, _LONGEST_MEASUREMENT)
