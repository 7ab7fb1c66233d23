"""The model that a run ends with: its best checkpoint or an average, with any guard against forgetting."""

import dataclasses
from pathlib import Path

from nmtkit.recipe.schema import TrainSettings
from nmtkit.store.average import average
from nmtkit.store.model import LoadedModel
from nmtkit.system.files import DamagedError
from nmtkit.system.hardware import release_freed_memory
from nmtkit.system.log import logger
from nmtkit.training.finetune.base_model import load_base, starting_weights
from nmtkit.training.run import checkpoints
from nmtkit.training.state import State


def write_final_model(run: Path, latest: LoadedModel, state: State, settings: TrainSettings) -> list[int]:
    """Save it as the run's model, and return the steps that it is from."""
    release_freed_memory()
    intact = {}
    for step in state.to_average(settings) or [state.best_step(settings) or state.step]:
        folder = checkpoints.checkpoint_folder(run, step)
        try:
            checkpoints.read_state(folder)
            intact[step] = folder
        except DamagedError as error:
            logger.warning(f"The final model does without step {step}. {error}")
    model = latest
    if intact:
        model = dataclasses.replace(average(list(intact.values())), search=latest.search)
    if settings.guard:
        model = _mixed_with_base(model, load_base(settings, state), settings.guard)
    model.save(run / "model")
    return list(intact) or [state.step]


def _mixed_with_base(model: LoadedModel, base: LoadedModel, share: float) -> LoadedModel:
    """Move the weights part of the way back (Wortsman et al., 2022), which restores lost skills first."""
    start = starting_weights(base, model)
    weights = {name: weight + share * (start[name] - weight) for name, weight in model.weights.items()}
    return dataclasses.replace(model, weights=weights)


def describe_origin(steps: list[int], settings: TrainSettings) -> str:
    origin = f"the average of steps {', '.join(map(str, steps))}" if len(steps) > 1 else f"step {steps[0]}"
    return f"{origin} and {settings.guard:.0%} of {settings.init_from}" if settings.guard else origin
