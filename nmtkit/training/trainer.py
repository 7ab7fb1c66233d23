"""The training loop."""

import contextlib
import dataclasses
import time
from pathlib import Path
from typing import NoReturn

import torch

from nmtkit.convert.precision import with_fastest_precision
from nmtkit.data.dataset.mixture import Mixture
from nmtkit.data.dataset.plan import Position
from nmtkit.errors import NmtkitError, Stopped
from nmtkit.nn.device import cpu_has_bf16
from nmtkit.recipe.schema import Recipe
from nmtkit.store.model import weights_checksum
from nmtkit.store.runs import RESULT_SCORES, Result, is_unusable
from nmtkit.system.log import duration, logger
from nmtkit.training.batches import TrainingBatches, WorkerUpdate
from nmtkit.training.distributed.signals import StopRequest
from nmtkit.training.distributed.world import World
from nmtkit.training.finetune.finetuning import FineTuning
from nmtkit.training.learner import Learner
from nmtkit.training.losses import MAX_SKIPPED_IN_A_ROW, PendingLosses, divergence_error
from nmtkit.training.optim.schedule import Schedule, warn_of_length
from nmtkit.training.pace import Pace
from nmtkit.training.precision import choose_precision
from nmtkit.training.run import checkpoints
from nmtkit.training.run.final_model import final_model
from nmtkit.training.run.opening import save_recipe
from nmtkit.training.run.report import LeaderReport, Report
from nmtkit.training.run.unusable import why_unusable
from nmtkit.training.setup.initial_model import choose_objective, initial_model
from nmtkit.training.setup.memory import find_micro_tokens
from nmtkit.training.setup.model_size import check_model_size, reporting_out_of_memory, warn_if_oversized
from nmtkit.training.state import State
from nmtkit.training.validation.evaluation import Evaluation, Interrupted
from nmtkit.training.validation.validator import Validation


class Trainer:
    """The training loop, which all workers run in lockstep. Only the leader (worker 0) writes files."""

    def __init__(
        self, recipe: Recipe, data: Mixture, run: Path, state: State, world: World, stop: StopRequest
    ) -> None:
        self.recipe = recipe
        self.settings = recipe.train
        self.run = run
        self.state = state
        self.world = world
        self.stop = stop
        self.data = data

        try:
            self.batches = TrainingBatches(data, recipe, world)
            check_model_size(recipe, data.vocabulary.sizes(*data.directions[0]), world.device)
            with reporting_out_of_memory():
                self.model, self.module, adapters = initial_model(recipe, self.batches, run, state)
                objective = choose_objective(self.settings, self.model, world.device)
            d_model = self.module.output_weight.shape[1]
            self.precision = choose_precision(self.settings.precision, world.device, d_model)
            trained = self.model, self.module
            self.evaluation = Evaluation(recipe, data, trained, world, stop, self._report_validation)
        except NmtkitError as error:
            world.fail_together(error)
        self.fine_tuning = None
        if self.settings.init_from:
            self.fine_tuning = FineTuning(
                self.model, self.module, self.settings, state, self.evaluation, world
            )
        self._steps_per_epoch = len(self.batches.plan.epoch(0))
        self.total_steps = self.settings.max_steps
        if self.settings.epochs:
            self.total_steps = min(self.total_steps, self.settings.epochs * self._steps_per_epoch)
        self.schedule = Schedule(self.settings, d_model, self.total_steps)
        with reporting_out_of_memory():
            self.module.to(world.device)
            if adapters:
                adapters.to(world.device)
            self.learner = Learner(
                self.module,
                self.schedule,
                self.precision,
                world,
                adapters=adapters,
                objective=objective,
                rehearsed_model=self.fine_tuning.rehearsed_model() if self.fine_tuning else None,
            )
        if state.step:
            weights = {} if adapters else self.module.state_dict()
            checkpoints.restore(
                checkpoints.checkpoint_folder(run, state.step), weights, self.learner.optimizer.state
            )

        self.report = Report()
        self._has_forecast = False
        self._losses = PendingLosses(state, world)
        self._clock = time.monotonic()

    @property
    def finished(self) -> bool:
        return self.state.step >= self.total_steps or self.state.out_of_patience(self.settings)

    def train(self, cleanup: contextlib.ExitStack, started: float) -> None:
        state = self.state
        beams = self.evaluation.search.beam, self.recipe.search.beam
        self._pace = Pace(self.settings, started, self.evaluation.sets.tokens, *beams)
        if self.finished:
            logger.info(f"{self.run} has already finished, at step {state.step:,}.")
        else:
            if self.fine_tuning:
                self.fine_tuning.add_rehearsal(self.run, self.batches, self.total_steps, self.stop)
            self.learner.check_speed_ups(self.batches.trial_batch())
            micro_tokens = find_micro_tokens(self.learner, self.settings, self.batches.longest, self.world)
            self.learner.join_workers()
            self._announce(micro_tokens)
            templates = [direction.template for direction in self.model.directions.entries]
            updates = self.batches.updates(Position(state.epoch, state.update), micro_tokens, templates)
            cleanup.enter_context(contextlib.closing(updates))
        if self.world.is_leader:
            self.report = LeaderReport(self.run, state, self.total_steps, cleanup)

        self._clock = time.monotonic()
        try:
            if state.step:
                self._save_and_validate()  # whatever an interruption left undone at this step
            elif self.fine_tuning:
                self.fine_tuning.validate_start()
            while not self.finished:
                if self.world.any(self.stop.received):
                    self._stop()
                self._step(next(updates))
                self._save_and_validate()
            self._finish()
        except Interrupted:
            self._stop()

    def _announce(self, micro_tokens: int) -> None:
        world = self.world
        source, target = self.data.directions[0]
        if len(self.data.directions) > 1:
            direction = f"for {', '.join(map('-'.join, self.data.directions))}"
        else:
            direction = f"from {source} to {target}" if source else f"on {target}"
        workers = "1 worker" if world.size == 1 else f"{world.size} workers"
        logger.info(
            f"Training {self.model.arch} ({self.module.size:,} parameters) "
            f"{direction} in {self.run}\n"
            f"{workers} on {world.device.type}, "
            f"{self.precision}, up to {micro_tokens:,} tokens at once"
        )
        if self.precision.dtype == torch.bfloat16 and world.device.type == "cpu" and not cpu_has_bf16():
            logger.warning(
                "This processor has no bf16 instructions, so train.precision=bf16 is emulated, "
                "and can be many times slower than train.precision=fp32."
            )
        if not self.settings.init_from:
            warn_if_oversized(self.module.size, self.batches.target_tokens)
        warn_of_length(self.settings, self.total_steps, self._steps_per_epoch)
        if self.state.step:
            logger.info(f"Resuming from step {self.state.step:,}")

    def _step(self, update: WorkerUpdate) -> None:
        state = self.state
        seconds_before = state.seconds
        state.step += 1
        result = self.learner.update(update.batches, update.tokens, state.step)
        self._losses.add(result, update.tokens)
        state.epoch, state.update = update.following
        state.tokens += update.tokens
        should_log = state.step % self.settings.log_every == 0 or self.finished
        if should_log or len(self._losses) >= MAX_SKIPPED_IN_A_ROW:
            self._read_losses()
        self._count_time(training=True)
        self._pace.add_step(state.seconds - seconds_before)
        self._keep_pace()
        self.report.advance(state)
        if should_log:
            seconds_left = self._pace.seconds_for(self.report.total_steps - state.step)
            self.report.training(state, self.schedule.adam(state.step), seconds_left)
            state.window = {}

    def _keep_pace(self) -> None:
        """Say once how long the run will take. With `train.minutes`, find how many steps it has."""
        pace = self._pace
        if minutes := self.settings.minutes:
            self.report.total_steps = min(self.total_steps, self.state.step + pace.steps_left(minutes))
            if self.world.any(pace.must_fix_step_count(minutes)):
                self._fix_step_count()
        if pace.can_forecast and not self._has_forecast:
            self._has_forecast = True
            self.report.forecast(pace.seconds_for(self.report.total_steps - self.state.step))

    def _fix_step_count(self) -> None:
        """Turn `train.minutes` into `max_steps`. No checkpoint precedes this, so a run resumes exactly."""
        minutes = self.settings.minutes
        if not minutes:
            return
        steps_left = self.world.on_leader(lambda: self._pace.steps_left(minutes))
        steps = max(self.state.step + steps_left, self.schedule.fewest_steps(self.state.step))
        self.total_steps = min(self.total_steps, steps)
        self.state.minutes = minutes
        length = {"minutes": None, "epochs": None, "max_steps": self.total_steps}
        self.settings = self.settings.model_copy(update=length)
        self.schedule.total_steps = self.total_steps
        self.report.total_steps = self.total_steps
        self.world.on_leader(
            lambda: save_recipe(self.run, dataclasses.replace(self.recipe, train=self.settings))
        )
        logger.info(f"For {minutes:g} minutes, the recipe now has train.max_steps={self.total_steps}")

    def _count_time(self, *, training: bool = False) -> None:
        """Add the time since the last call to the total. Only `training` time counts towards the speed."""
        now = time.monotonic()
        elapsed = now - self._clock
        self._clock = now
        self.state.seconds += elapsed
        if training:
            self.state.add_to_window(seconds=elapsed)

    def _read_losses(self) -> None:
        if not self._losses:
            return
        self._losses.read()
        skipped = self.state.skipped_in_a_row
        if skipped >= min(MAX_SKIPPED_IN_A_ROW, self.total_steps):
            self.world.fail_together(divergence_error(self.settings, self.precision, skipped))

    def _save_and_validate(self) -> None:
        state = self.state
        settings = self.settings
        validation_due = state.step % (settings.valid_every or settings.save_every) == 0 or self.finished
        if not (validation_due or state.step % settings.save_every == 0):
            return
        self._save()  # first, so that a failure in validation cannot lose the steps before it
        already_validated = state.validations and state.validations[-1]["step"] == state.step
        if not validation_due or already_validated:
            return
        self.evaluation.validate_step(state)
        self._save()
        if state.best_step(settings) == state.step and not self.finished:
            self.world.on_leader(lambda: self.model.save(self.run / "model"))
        self._count_time()

    def _report_validation(self, result: Validation, averaged: int) -> None:
        if not averaged:
            self._count_time()
        self.report.validation(self.state, result, averaged)

    def _save(self) -> None:
        state = self.state
        self._fix_step_count()
        self._read_losses()
        self._count_time(training=True)
        is_scheduled = state.step % self.settings.save_every == 0 or self.finished
        if is_scheduled and state.step not in state.scheduled:
            state.scheduled.append(state.step)

        def write() -> None:
            self.report.sync(state)
            checkpoints.save_checkpoint(self.run, self.model, self.learner.optimizer.state, state)
            checkpoints.prune(self.run, state, self.settings)

        self.world.on_leader(write)
        self._count_time()

    def _stop(self) -> NoReturn:
        if self.state.step:
            self._save()
        self.world.fail_together(
            Stopped(
                f"Stopped by a signal at step {self.state.step:,}, with the run saved. "
                "The same command resumes it."
            )
        )

    def _finish(self) -> None:
        state = self.state
        settings = self.settings
        folder = self.run / "model"
        if state.step < self.total_steps:
            logger.info(f"Stopped early: {settings.patience} validations in a row brought no gain.")

        def write_model() -> list[int]:
            model, steps = final_model(self.run, self.model, state, settings)
            if self.fine_tuning:
                model = self.fine_tuning.guarded(model)
            (with_fastest_precision(model) if model.origin else model).save(folder)
            return steps

        steps = self.world.on_leader(write_model)
        origin = f"the average of steps {', '.join(map(str, steps))}" if steps[1:] else f"step {steps[0]}"
        final = self.evaluation.of_final_model(folder, steps, state)
        scores = final.scores
        if settings.tune_length_penalty:
            self.evaluation.tune_length_penalty(folder)
        if self.fine_tuning:
            origin, scores = self.fine_tuning.conclude(folder, origin, final)

        def write_result() -> None:
            result = Result(
                parameters=self.module.size,
                seconds=state.seconds,
                scores={name: scores[name] for name in RESULT_SCORES if name in scores},
                data=self.data.folder,
                data_hash=self.data.hash,
                weights_checksum=weights_checksum(folder),
            )
            result.write(self.run)

        self.world.on_leader(write_result)
        logger.info(f"Trained for {duration(state.seconds)}. The model, from {origin}, is {folder}")
        if is_unusable(scores) and self.world.is_leader:
            logger.warning(why_unusable(scores["bleu"], state, settings, self.batches))
