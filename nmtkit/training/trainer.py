"""The training loop."""

import contextlib
import dataclasses
import math
import time
from pathlib import Path
from typing import NoReturn

import torch
from torch import Tensor

from nmtkit.data.plan import Position
from nmtkit.data.prepared import PreparedData
from nmtkit.errors import NmtkitError, Stopped
from nmtkit.models.base import Model
from nmtkit.models.weights import build_module
from nmtkit.nn.device import choose_dtype
from nmtkit.recipe.schema import Recipe
from nmtkit.store.average import average
from nmtkit.store.model import LoadedModel, weights_checksum
from nmtkit.store.runs import Result
from nmtkit.system.files import DamagedError
from nmtkit.system.log import duration, logger
from nmtkit.training import checkpoints
from nmtkit.training.batches import Share, TrainingBatches
from nmtkit.training.learner import Learner
from nmtkit.training.memory import find_micro_tokens
from nmtkit.training.report import LeaderReport, Report
from nmtkit.training.run import adopt_recipe, open_run
from nmtkit.training.schedule import Schedule
from nmtkit.training.signals import StopRequest
from nmtkit.training.start import first_model
from nmtkit.training.state import State
from nmtkit.training.validation import Validator
from nmtkit.training.world import World

MOST_SKIPPED_IN_A_ROW = 20  # more than fp16's loss scale needs to fall from its first value to 1


def train(recipe: Recipe, run: Path, world: World, stop: StopRequest) -> None:
    """Start a run, or take it up where it stopped, and see it to its end."""
    with world.session(), contextlib.ExitStack() as cleanup:

        def begin() -> tuple[Path, State]:
            with stop.at_once():
                return open_run(run, recipe, cleanup)

        folder, state = world.on_leader(begin)
        data = PreparedData(folder, recipe.data.source, recipe.data.target)
        trainer = Trainer(recipe, data, run, state, world, stop)
        world.on_leader(lambda: adopt_recipe(run, recipe, state, finished=trainer.finished))
        trainer.train(cleanup)


class Trainer:
    """Every worker runs this in step with the others. Only the leader writes."""

    def __init__(
        self, recipe: Recipe, data: PreparedData, run: Path, state: State, world: World, stop: StopRequest
    ) -> None:
        self.settings, self.run, self.state, self.world, self.stop = recipe.train, run, state, world, stop
        self.data = data
        self.batches = TrainingBatches(data, recipe, world)
        self.total_steps = self.settings.max_steps
        if self.settings.epochs:
            self.total_steps = min(self.total_steps, self.settings.epochs * len(self.batches.plan.epoch(0)))

        resumed = checkpoints.checkpoint_folder(run, state.step) if state.step else None
        try:
            self.model, self.module = first_model(recipe, data, self.batches.longest, resumed)
            search = recipe.search.override(str, beam=self.settings.valid_beam)
            self.validator = Validator(
                data.held_out("valid"), self.model, search, self.settings.bleu_tokenize
            )
        except NmtkitError as error:
            world.fail_together(error)
        module = self.module.to(world.device)
        self.schedule = Schedule(self.settings, module.output_weight.shape[1], self.total_steps)
        self.dtype = choose_dtype(self.settings.precision, world.device)
        self.learner = Learner(module, self.schedule, self.dtype, world)
        if resumed:
            checkpoints.restore(resumed, module.state_dict(), self.learner.optimizer.state)

        self.report = Report()
        self._unread: list[tuple[Tensor, int]] = []  # results that are still on the device, with their tokens
        self._clock = time.monotonic()

    @property
    def finished(self) -> bool:
        return self.state.step >= self.total_steps or self.state.out_of_patience(self.settings)

    def train(self, cleanup: contextlib.ExitStack) -> None:
        state = self.state
        if self.finished:
            logger.info(f"{self.run} has already finished, at step {state.step:,}.")
        else:
            micro_tokens = find_micro_tokens(self.learner, self.settings, self.batches.longest, self.world)
            self.learner.join_workers()
            self._announce(micro_tokens)
            shares = self.batches.shares(
                Position(state.epoch, state.update), micro_tokens, self.model.direction.template
            )
            cleanup.enter_context(contextlib.closing(shares))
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
            self._step(next(shares))
            self._save_and_validate()
        self._finish()

    def _announce(self, micro_tokens: int) -> None:
        world = self.world
        source, target, _ = self.model.direction
        direction = f"from {source} to {target}" if source else f"on {target}"
        logger.info(
            f"Training {self.model.arch} ({self.module.size:,} parameters) "
            f"{direction} in {self.run}\n"
            f"{world.size} worker{'s' * (world.size > 1)} on {world.device.type}, "
            f"{str(self.dtype).removeprefix('torch.')}, up to {micro_tokens:,} tokens at once"
        )
        if self.settings.warmup_steps > self.total_steps:
            logger.warning(
                f"The warm-up (train.warmup_steps={self.settings.warmup_steps}) is longer than the run "
                f"({self.total_steps} steps), so the learning rate never reaches its peak."
            )
        if self.state.step:
            logger.info(f"Resuming from step {self.state.step:,}")

    def _step(self, share: Share) -> None:
        state = self.state
        state.step += 1
        self._unread.append((self.learner.update(share.batches, share.tokens, state.step), share.tokens))
        state.epoch, state.update = share.following
        state.tokens += share.tokens
        logging = state.step % self.settings.log_every == 0 or self.finished
        if logging or len(self._unread) >= MOST_SKIPPED_IN_A_ROW:
            self._read_results()
        self._tick("seconds")
        self.report.advance(state)
        if logging:
            self.report.training(state, self.schedule.adam(state.step))
            state.window = {}

    def _tick(self, *window_keys: str) -> None:
        earlier, self._clock = self._clock, time.monotonic()
        self.state.seconds += self._clock - earlier
        self._add_to_window(**dict.fromkeys(window_keys, self._clock - earlier))

    def _add_to_window(self, **amounts: float) -> None:
        for key, amount in amounts.items():
            self.state.window[key] = self.state.window.get(key, 0) + amount

    def _read_results(self) -> None:
        """Wait for the device, and take in the losses of the steps since the last time."""
        if not self._unread:
            return
        state, (results, tokens) = self.state, zip(*self._unread, strict=True)
        self._unread = []
        by_step = zip(*self.world.gather(torch.stack(results).tolist()), strict=True)
        for step, (by_worker, count) in enumerate(
            zip(by_step, tokens, strict=True), state.step - len(tokens) + 1
        ):
            losses, nlls, norms = zip(*by_worker, strict=True)
            if math.isfinite(norms[0]):
                state.skipped_in_a_row = 0
                self._add_to_window(loss=sum(losses), nll=sum(nlls), norm=norms[0], tokens=count, steps=1)
            else:
                state.skipped_in_a_row += 1
                logger.warning(f"Skipped step {step:,}: its gradient is NaN or infinite.")
        if state.skipped_in_a_row >= min(MOST_SKIPPED_IN_A_ROW, self.total_steps):
            self.world.fail_together(
                NmtkitError(
                    f"The gradient was NaN or infinite in each of the last {state.skipped_in_a_row} steps. "
                    "Lower train.lr, lengthen train.warmup_steps, or set train.precision=fp32."
                )
            )

    def _save_and_validate(self) -> None:
        state, settings = self.state, self.settings
        due = state.step % (settings.valid_every or settings.save_every) == 0 or self.finished
        unvalidated = due and not (state.validations and state.validations[-1]["step"] == state.step)
        if not (due or state.step % settings.save_every == 0):
            return
        self._save()  # first, so that nothing in a validation can cost the steps before it
        if not unvalidated:
            return
        state.validations.append({"step": state.step, **self._validate(self.model, self.module)})
        self._save()
        if state.best_step(settings) == state.step:
            self.world.on_leader(lambda: self.model.save(self.run / "model"))
        self._tick()

    def _validate(self, model: LoadedModel, module: Model, averaged: int = 0) -> dict[str, float]:
        result = self.validator(model, module, self.world, lambda: self.stop.received) or self._stop()
        if not averaged:
            self._tick()
        self.report.validation(self.state, result, averaged)
        return dict(result.scores)

    def _save(self) -> None:
        state = self.state
        self._read_results()
        self._tick("seconds")
        if (
            state.step % self.settings.save_every == 0 or self.finished
        ) and state.step not in state.scheduled:
            state.scheduled.append(state.step)

        def write() -> None:
            self.report.sync(state)
            checkpoints.save_checkpoint(self.run, self.model, self.learner.optimizer.state, state)
            checkpoints.prune(self.run, state, self.settings)

        self.world.on_leader(write)
        self._tick()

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
        state, folder = self.state, self.run / "model"
        if state.step < self.total_steps:
            logger.info(f"Stopped early: {self.settings.patience} validations in a row brought no new best.")
        steps = self.world.on_leader(self._write_final_model)
        known = [row for row in state.validations if [row["step"]] == steps]
        scores = dict(known[0]) if known else self._validate_final_model(len(steps))
        scores.pop("step", None)
        figures = self.module.size, state.seconds, scores
        self.world.on_leader(
            lambda: Result(*figures, self.data.folder, self.data.hash, weights_checksum(folder)).write(
                self.run
            )
        )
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
        state, whole = self.state, {}
        for step in state.to_average(self.settings) or [state.best_step(self.settings) or state.step]:
            try:
                checkpoints.read_state(folder := checkpoints.checkpoint_folder(self.run, step))
                whole[step] = folder
            except DamagedError as error:
                logger.warning(f"The final model does without step {step}. {error}")
        model = (
            dataclasses.replace(average(list(whole.values())), search=self.model.search)
            if whole
            else self.model
        )
        model.save(self.run / "model")
        return list(whole) or [state.step]
