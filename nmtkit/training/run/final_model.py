"""The model that a run ends with: its best checkpoint or an average."""

import dataclasses
from pathlib import Path

from nmtkit.recipe.schema import TrainSettings
from nmtkit.store.average import average
from nmtkit.store.model import LoadedModel
from nmtkit.system.files import DamagedError
from nmtkit.system.hardware import release_freed_memory
from nmtkit.system.log import logger
from nmtkit.training.run import checkpoints
from nmtkit.training.state import State


def final_model(
    run: Path, latest: LoadedModel, state: State, settings: TrainSettings
) -> tuple[LoadedModel, list[int]]:
    """The model, and the steps that it is from."""
    release_freed_memory()
    intact = {}
    for step in state.to_average(settings) or [state.best_step(settings) or state.step]:
        folder = checkpoints.checkpoint_folder(run, step)
        try:
            checkpoints.read_state(folder)
            intact[step] = folder
        except DamagedError as error:
            logger.warning(f"The final model does without step {step}. {error}")
    if not intact:
        return latest, [state.step]
    return dataclasses.replace(average(list(intact.values())), search=latest.search), list(intact)
