"""Telling the user whether fine-tuning helped."""

from nmtkit.recipe.schema import TrainSettings
from nmtkit.store.runs import score_title
from nmtkit.system.log import logger
from nmtkit.training.state import State, selection_score
from nmtkit.training.validation.sets import ValidationSets, by_label
from nmtkit.training.validation.validator import Validation

_SIGNIFICANCE = 0.05


def got_worse(state: State, final: Validation, settings: TrainSettings) -> bool:
    return selection_score(final.scores, settings) < selection_score(state.at_start, settings)


def report_change(sets: ValidationSets, state: State, final: Validation, settings: TrainSettings) -> None:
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
    if got_worse(state, final, settings):
        outcome = (
            "The run's model is therefore the starting one."
            if settings.keep_better
            else f"Go on using {settings.init_from}."
        )
        logger.warning(
            f"Training made the model worse, by validation {score_title(settings.select_by)}. {outcome} "
            "A lower train.lr may do better."
        )
