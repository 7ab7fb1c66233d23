"""Why a run's model cannot translate, for a run that ends with a BLEU near 0."""

from nmtkit.recipe.schema import TrainSettings
from nmtkit.training.batches import TrainingBatches
from nmtkit.training.state import State

_FEWEST_TOKENS = 50_000  # of target text. With less, a new model learns next to nothing
_FEWEST_STEPS = 500


def why_unusable(bleu: float, state: State, settings: TrainSettings, batches: TrainingBatches) -> str:
    """One line with the likeliest cause and its remedy."""
    perplexities = [validation["perplexity"] for validation in state.validations]
    if state.step < settings.warmup_steps:
        cause = (
            f"The run ended after {state.step:,} steps, within its warm-up of {settings.warmup_steps:,}. "
            "Lower train.warmup_steps, or train for longer."
        )
    elif perplexities and perplexities[-1] > 2 * min(perplexities):
        cause = "Validation perplexity rose during the run. Lower train.lr, or raise model.dropout."
    elif batches.target_tokens < _FEWEST_TOKENS and not settings.init_from:
        cause = (
            f"It had only {batches.target_tokens:,} target tokens to learn from, in {state.step:,} steps. "
            "Give more text, or start from a published model with `nmtkit train adapt`."
        )
    elif state.step < _FEWEST_STEPS:
        cause = f"{state.step:,} steps are too few. Train for longer."
    else:
        cause = (
            "It has not learned to predict the target from the source. Check that the two sides are aligned, "
            "and that the validation text is like the training text."
        )
    return f"This model is unusable: its validation BLEU is {bleu:.2f}. {cause}"
