"""A run's validations: of the model that it starts from, of its checkpoints, and of its final model."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

from nmtkit.data.dataset.mixture import Mixture
from nmtkit.models.base import Model
from nmtkit.models.weights import build_module
from nmtkit.recipe.schema import Recipe
from nmtkit.store.model import LoadedModel
from nmtkit.store.runs import score_title
from nmtkit.system.log import logger
from nmtkit.training.distributed.signals import StopRequest
from nmtkit.training.distributed.world import World
from nmtkit.training.state import State, selection_score
from nmtkit.training.validation.length_penalty import best_penalty
from nmtkit.training.validation.sets import ValidationSets, prepared_sets, sets_at
from nmtkit.training.validation.validator import Validation


class Interrupted(Exception):
    """A signal came during a validation. Every worker raises this."""


class Evaluation:
    def __init__(
        self,
        recipe: Recipe,
        data: Mixture,
        trained: tuple[LoadedModel, Model],
        world: World,
        stop: StopRequest,
        report: Callable[[Validation, int], None],
    ) -> None:
        """`report` gets each result, with the number of checkpoints in a final model, or else 0."""
        self._settings = recipe.train
        self._model, self._module = trained
        self._world = world
        self._stop = stop
        self._report = report
        self.search = recipe.search.override(str, beam=recipe.train.valid_beam)
        self._held_out = prepared_sets(data, "valid")
        for name, path in (recipe.data.valid_sets or {}).items():
            self._held_out += sets_at(path, name, data.directions, recipe.data)
        self.sets = ValidationSets(self._held_out, self._model, self.search, self._settings)
        self._best: dict[int, Validation] = {}  # by its step

    @property
    def sources(self) -> set[str]:
        """The source sentences of all the validation sets."""
        return {source for held_out in self._held_out for source, _ in held_out.pairs}

    def validate(self, model: LoadedModel, module: Model, averaged: int = 0) -> Validation:
        sets = self.sets
        if model.sizes != self._model.sizes:  # the sets have to be encoded with the model's own vocabulary
            sets = ValidationSets(self._held_out, model, self.search, self._settings)
        result = self._score(sets, model, module)
        self._report(result, averaged)
        return result

    def _score(self, sets: ValidationSets, model: LoadedModel, module: Model) -> Validation:
        result = sets(model, module.to(self._world.device), self._world, lambda: self._stop.received)
        if result is None:
            raise Interrupted
        return result

    def validate_step(self, state: State) -> None:
        result = self.validate(self._model, self._module)
        state.validations.append({"step": state.step, **result.scores})
        if state.best_step(self._settings) == state.step:
            self._best = {state.step: result}

    def of_final_model(self, folder: Path, steps: list[int], state: State) -> Validation:
        """The model is from these steps. It is validated only if the result is not known."""
        if len(steps) == 1 and not self._settings.guard:
            if steps[0] in self._best:
                return self._best[steps[0]]
            known = [row for row in state.validations if row["step"] == steps[0]]
            if known and not state.outputs_at_start:
                return Validation(known[0], [])
        model = LoadedModel.load(folder)
        return self.validate(model, build_module(model), len(steps))

    def tune_length_penalty(self, folder: Path) -> None:
        """Store with the model the penalty that gives the best `select_by` score, at the model's own beam."""
        model = LoadedModel.load(folder)
        metric = self._settings.select_by
        if model.search.beam == 1 or metric == "perplexity":
            return
        module = build_module(model)
        main_sets = [held_out for held_out in self._held_out if not held_out.name]

        def score_of(penalty: float) -> float:
            search = model.search.override(str, length_penalty=penalty)
            scores = self._score(
                ValidationSets(main_sets, model, search, self._settings), model, module
            ).scores
            logger.info(
                f"With a length penalty of {penalty:g}: validation {score_title(metric)} {scores[metric]:.2f}"
            )
            return selection_score(scores, self._settings)[0]

        penalty = best_penalty(score_of, model.search.length_penalty)
        tuned = dataclasses.replace(model, search=model.search.override(str, length_penalty=penalty))
        self._world.on_leader(lambda: tuned.save(folder))
        logger.info(f"The model has search.length_penalty={penalty:g}")
