"""What a run does besides training when it starts from another model."""

import dataclasses
from pathlib import Path

from nmtkit.data.dataset.mixture import Example
from nmtkit.models.base import Model
from nmtkit.models.weights import build_module
from nmtkit.recipe.schema import TrainSettings
from nmtkit.store.model import LoadedModel
from nmtkit.store.runs import score_title
from nmtkit.system.log import logger
from nmtkit.training.batches import TrainingBatches
from nmtkit.training.distributed.signals import StopRequest
from nmtkit.training.distributed.world import World
from nmtkit.training.finetune.base_model import base_in_directions_of, load_base, starting_weights
from nmtkit.training.finetune.rehearsal import Rehearsal
from nmtkit.training.state import State, selection_score
from nmtkit.training.validation.evaluation import Evaluation
from nmtkit.training.validation.sets import ValidationSets, by_label
from nmtkit.training.validation.validator import Validation

_SIGNIFICANCE = 0.05


@dataclasses.dataclass(frozen=True)
class FineTuning:
    """The training loop calls these methods in this order."""

    model: LoadedModel
    module: Model
    settings: TrainSettings
    state: State
    evaluation: Evaluation
    world: World

    def rehearsed_model(self) -> Model | None:
        """The model as it was before its first step, if the run rehearses."""
        if not self.settings.rehearse:
            return None
        weights = starting_weights(load_base(self.settings, self.state), self.model)
        return build_module(dataclasses.replace(self.model, weights=weights)).to(self.world.device)

    def add_rehearsal(self, run: Path, batches: TrainingBatches, total_steps: int, stop: StopRequest) -> None:
        def prepare() -> list[Example]:
            with stop.interruptible():
                rehearsal = Rehearsal(run, self.model, self.module, self.settings, batches)
                return rehearsal.examples(
                    self.state, total_steps, self.evaluation.sources, str(self.world.device)
                )

        if self.settings.rehearse and (examples := self.world.on_leader(prepare)):
            batches.rehearse(examples)

    def validate_start(self) -> None:
        """Score the starting model as it came, before its vocabulary gained any characters."""
        base = base_in_directions_of(self.model, self.settings, self.state)
        if base.sizes == self.model.sizes:
            result = self.evaluation.validate(self.model, self.module)
        else:
            result = self.evaluation.validate(base, build_module(base, within=self.module))
        self.state.at_start = result.scores
        self.state.outputs_at_start = dict(result.outputs)

    def guarded(self, model: LoadedModel) -> LoadedModel:
        """Move the weights part of the way back (Wortsman et al., 2022), which restores lost skills first."""
        if not (share := self.settings.guard):
            return model
        start = starting_weights(load_base(self.settings, self.state), model)
        weights = {name: weight + share * (start[name] - weight) for name, weight in model.weights.items()}
        return dataclasses.replace(model, weights=weights)

    def conclude(self, folder: Path, origin: str, final: Validation) -> tuple[str, dict[str, float]]:
        """Report the change, and keep the starting model if that is asked for and it is better.

        Return where the model in `folder` is from, and its scores.
        """
        settings = self.settings
        state = self.state
        if state.at_start:
            self.world.on_leader(lambda: _report_change(self.evaluation.sets, state, final, settings))
            if settings.keep_better and _got_worse(state, final, settings):
                self.world.on_leader(lambda: base_in_directions_of(self.model, settings, state).save(folder))
                return str(settings.init_from), state.at_start
        if settings.guard:
            origin += f" and {settings.guard:.0%} of {settings.init_from}"
        return origin, final.scores


def _got_worse(state: State, final: Validation, settings: TrainSettings) -> bool:
    return selection_score(final.scores, settings) < selection_score(state.at_start, settings)


def _report_change(sets: ValidationSets, state: State, final: Validation, settings: TrainSettings) -> None:
    """Log each set's scores before and after, and warn of a loss."""
    all_after = by_label(final.scores)
    for label, before in by_label(state.at_start).items():
        after = all_after[label]
        if not after:  # the set was taken out of the recipe
            continue
        changes = [
            f"{score_title(name)} from {value:,.2f} to {after[name]:,.2f}"
            for name, value in before.items()
            if name in after
        ]
        p_value = None
        if label in state.outputs_at_start and label in final.outputs:
            p_value = sets.validators[label].p_value(state.outputs_at_start[label], final.outputs[label])
        logger.info(f"Fine-tuning took {label or 'validation'} {', and '.join(changes)}")
        if p_value is None:
            continue
        verdict = "is significant" if p_value < _SIGNIFICANCE else "may be chance"
        logger.info(
            f"  On {len(final.outputs[label]):,} lines, the change in BLEU {verdict}: p = {p_value:.3f}"
        )
        if label and p_value < _SIGNIFICANCE and after["bleu"] < before["bleu"]:
            logger.warning(
                f"The model got worse on {label}. A higher train.guard keeps more of what it knew."
            )
    if _got_worse(state, final, settings):
        outcome = (
            "The run's model is therefore the starting one."
            if settings.keep_better
            else f"Go on using {settings.init_from}."
        )
        logger.warning(
            f"Training made the model worse, by validation {score_title(settings.select_by)}. {outcome} "
            "A lower train.lr may do better."
        )
