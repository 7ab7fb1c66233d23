"""The training loop."""

import contextlib
import dataclasses
import math
import time
from pathlib import Path
from typing import NoReturn

import torch
from torch import Tensor

from nmtkit.data.mixture import Mixture
from nmtkit.data.plan import Position
from nmtkit.errors import NmtkitError, Stopped
from nmtkit.models.base import Model
from nmtkit.models.weights import build_module
from nmtkit.nn.device import choose_dtype, cpu_has_bf16
from nmtkit.recipe.schema import Recipe
from nmtkit.store.average import average
from nmtkit.store.model import LoadedModel, weights_checksum
from nmtkit.store.runs import RESULT_SCORES, Result
from nmtkit.system.files import DamagedError
from nmtkit.system.log import duration, logger
from nmtkit.training import checkpoints
from nmtkit.training.batches import TrainingBatches, WorkerUpdate
from nmtkit.training.learner import Learner
from nmtkit.training.memory import find_micro_tokens
from nmtkit.training.model_size import check_model_size, reporting_out_of_memory, warn_if_oversized
from nmtkit.training.pace import Pace
from nmtkit.training.report import LeaderReport, Report
from nmtkit.training.run import adopt_recipe, open_run, save_recipe, settled_sections
from nmtkit.training.schedule import Schedule, warn_of_length
from nmtkit.training.signals import StopRequest
from nmtkit.training.start import initial_model
from nmtkit.training.state import State
from nmtkit.training.validation_sets import ValidationSets, prepared_sets, sets_at
from nmtkit.training.world import World

MAX_SKIPPED_IN_A_ROW = 20  # more than fp16's loss scale needs to fall from its first value to 1


def train(recipe: Recipe, run: Path, world: World, stop: StopRequest, started: float) -> None:
    """Start or resume a run, and train it to the end. `started` is when the command began."""
    with contextlib.ExitStack() as cleanup:

        def begin() -> tuple[Path, State]:
            with stop.interruptible():
                return open_run(run, recipe, cleanup)

        folder, state = world.on_leader(begin)
        if state.step:
            search, settings = world.on_leader(lambda: settled_sections(run, recipe))
            recipe = dataclasses.replace(recipe, search=search, train=settings)
        data = Mixture(folder, recipe.data.wanted_directions)
        trainer = Trainer(recipe, data, run, state, world, stop)
        world.on_leader(lambda: adopt_recipe(run, recipe, state, finished=trainer.finished))
        trainer.train(cleanup, started)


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

        resumed = checkpoints.checkpoint_folder(run, state.step) if state.step else None
        self._search = recipe.search.override(str, beam=self.settings.valid_beam)
        try:
            self.batches = TrainingBatches(data, recipe, world)
            check_model_size(recipe, data.vocabulary.sizes(*data.directions[0]), world.device)
            with reporting_out_of_memory():
                self.model, self.module = initial_model(recipe, self.batches, resumed)
            sets = prepared_sets(data, "valid")
            for name, path in (recipe.data.valid_sets or {}).items():
                sets += sets_at(path, name, data.directions, recipe.data)
            self.validator = ValidationSets(sets, self.model, self._search, self.settings)
        except NmtkitError as error:
            world.fail_together(error)
        self._steps_per_epoch = len(self.batches.plan.epoch(0))
        self.total_steps = self.settings.max_steps
        if self.settings.epochs:
            self.total_steps = min(self.total_steps, self.settings.epochs * self._steps_per_epoch)
        self.schedule = Schedule(self.settings, self.module.output_weight.shape[1], self.total_steps)
        self.dtype = choose_dtype(self.settings.precision, world.device)
        with reporting_out_of_memory():
            self.module.to(world.device)
            self.learner = Learner(self.module, self.schedule, self.dtype, world)
        if resumed:
            checkpoints.restore(resumed, self.module.state_dict(), self.learner.optimizer.state)

        self.report = Report()
        self._has_forecast = False
        self._pending: list[tuple[Tensor, int]] = []  # each step's results, on the device, and its tokens
        self._clock = time.monotonic()

    @property
    def finished(self) -> bool:
        return self.state.step >= self.total_steps or self.state.out_of_patience(self.settings)

    def train(self, cleanup: contextlib.ExitStack, started: float) -> None:
        state = self.state
        self._pace = Pace(self.settings, started, self.validator.tokens, self._search.beam)
        if self.finished:
            logger.info(f"{self.run} has already finished, at step {state.step:,}.")
        else:
            micro_tokens = find_micro_tokens(self.learner, self.settings, self.batches.longest, self.world)
            self.learner.join_workers()
            self._announce(micro_tokens)
            templates = [direction.template for direction in self.model.directions.entries]
            updates = self.batches.updates(Position(state.epoch, state.update), micro_tokens, templates)
            cleanup.enter_context(contextlib.closing(updates))
        if self.world.is_leader:
            self.report = LeaderReport(self.run, state, self.total_steps, cleanup)

        self._clock = time.monotonic()
        if state.step:
            self._save_and_validate()  # whatever an interruption left undone at this step
        elif self.settings.init_from:
            state.at_start = self._validate(self.model, self.module)
        while not self.finished:
            if self.world.any(self.stop.received):
                self._stop()
            self._step(next(updates))
            self._save_and_validate()
        self._finish()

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
            f"{str(self.dtype).removeprefix('torch.')}, up to {micro_tokens:,} tokens at once"
        )
        if self.dtype == torch.bfloat16 and world.device.type == "cpu" and not cpu_has_bf16():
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
        self._pending.append((result, update.tokens))
        state.epoch, state.update = update.following
        state.tokens += update.tokens
        should_log = state.step % self.settings.log_every == 0 or self.finished
        if should_log or len(self._pending) >= MAX_SKIPPED_IN_A_ROW:
            self._read_results()
        self._count_time(training=True)
        self._pace.add_step(state.seconds - seconds_before)
        self._keep_pace()
        self.report.advance(state)
        if should_log:
            self.report.training(state, self.schedule.adam(state.step))
            state.window = {}

    def _keep_pace(self) -> None:
        """Say once how long the run will take. With `train.minutes`, find how many steps it has."""
        pace = self._pace
        if minutes := self.settings.minutes:
            self.report.total_steps = min(self.total_steps, self.state.step + pace.steps_left(minutes))
            if self.world.any(pace.must_settle(minutes)):
                self._settle_length()
        if pace.can_forecast and not self._has_forecast:
            self._has_forecast = True
            self.report.forecast(pace.seconds_for(self.report.total_steps - self.state.step))

    def _settle_length(self) -> None:
        """Turn `train.minutes` into `max_steps`. No checkpoint precedes this, so a run resumes exactly."""
        minutes = self.settings.minutes
        if not minutes:
            return
        steps_left = self.world.on_leader(lambda: self._pace.steps_left(minutes))
        self.total_steps = min(self.total_steps, self.state.step + steps_left)
        self.state.minutes = minutes
        self.settings = self.settings.model_copy(update={"minutes": None, "max_steps": self.total_steps})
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
            self._add_to_window(seconds=elapsed)

    def _add_to_window(self, **amounts: float) -> None:
        for key, amount in amounts.items():
            self.state.window[key] = self.state.window.get(key, 0) + amount

    def _read_results(self) -> None:
        """Wait for the device, and add the losses of the pending steps to the logging window."""
        if not self._pending:
            return
        state = self.state
        results, tokens = zip(*self._pending, strict=True)
        self._pending = []
        by_step = zip(*self.world.gather(torch.stack(results).tolist()), strict=True)
        first_step = state.step - len(tokens) + 1
        for step, (by_worker, count) in enumerate(zip(by_step, tokens, strict=True), first_step):
            losses, nlls, norms = zip(*by_worker, strict=True)
            if math.isfinite(norms[0]):
                state.skipped_in_a_row = 0
                self._add_to_window(loss=sum(losses), nll=sum(nlls), norm=norms[0], tokens=count, steps=1)
            else:
                state.skipped_in_a_row += 1
                logger.warning(f"Skipped step {step:,}: its gradient is NaN or infinite.")
        if state.skipped_in_a_row >= min(MAX_SKIPPED_IN_A_ROW, self.total_steps):
            self.world.fail_together(self._divergence_error())

    def _divergence_error(self) -> NmtkitError:
        rates = "train.lr and train.muon_lr" if self.settings.optimizer == "muon" else "train.lr"
        if self.dtype == torch.float32:
            advice = f"Lower {rates}, or lengthen train.warmup_steps."
        else:
            advice = f"Lower {rates}, lengthen train.warmup_steps, or set train.precision=fp32."
        return NmtkitError(
            "Training has diverged: the gradient was NaN or infinite in each of the last "
            f"{self.state.skipped_in_a_row} steps. {advice}"
        )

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
        state.validations.append({"step": state.step, **self._validate(self.model, self.module)})
        self._save()
        if state.best_step(settings) == state.step:
            self.world.on_leader(lambda: self.model.save(self.run / "model"))
        self._count_time()

    def _validate(self, model: LoadedModel, module: Model, averaged: int = 0) -> dict[str, float]:
        result = self.validator(model, module, self.world, lambda: self.stop.received)
        if result is None:
            self._stop()
        if not averaged:
            self._count_time()
        self.report.validation(self.state, result, averaged)
        return dict(result.scores)

    def _save(self) -> None:
        state = self.state
        self._settle_length()
        self._read_results()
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
        folder = self.run / "model"
        if state.step < self.total_steps:
            logger.info(f"Stopped early: {self.settings.patience} validations in a row brought no gain.")
        steps = self.world.on_leader(self._write_final_model)
        known = [row for row in state.validations if [row["step"]] == steps]
        scores = dict(known[0]) if known else self._validate_final_model(len(steps))
        scores.pop("step", None)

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
        origin = (
            f"the average of steps {', '.join(map(str, steps))}" if len(steps) > 1 else f"step {steps[0]}"
        )
        if state.at_start:
            self.report.gain(state.at_start, scores)
        logger.info(f"Trained for {duration(state.seconds)}. The model, from {origin}, is {folder}")

    def _validate_final_model(self, averaged: int) -> dict[str, float]:
        model = LoadedModel.load(self.run / "model")
        return self._validate(model, build_module(model).to(self.world.device), averaged)

    def _write_final_model(self) -> list[int]:
        """Save the best checkpoint, or the average of the last ones, and return the steps that it is from."""
        state = self.state
        intact = {}
        for step in state.to_average(self.settings) or [state.best_step(self.settings) or state.step]:
            folder = checkpoints.checkpoint_folder(self.run, step)
            try:
                checkpoints.read_state(folder)
                intact[step] = folder
            except DamagedError as error:
                logger.warning(f"The final model does without step {step}. {error}")
        model = self.model
        if intact:
            model = dataclasses.replace(average(list(intact.values())), search=self.model.search)
        model.save(self.run / "model")
        return list(intact) or [state.step]
