"""Opening a run: locking its folder, and deciding whether and where it resumes."""

import contextlib
from pathlib import Path

import yaml

from nmtkit.data.dataset.mixture import Mixture
from nmtkit.errors import InputError, option
from nmtkit.recipe.loading import load_recipe
from nmtkit.recipe.schema import Recipe
from nmtkit.store import formats
from nmtkit.store.directions import Direction
from nmtkit.store.runs import DISTILLING_FOLDER, RECIPE_FILE, Result
from nmtkit.system.files import locked, write_atomically
from nmtkit.system.log import logger
from nmtkit.training.run.checkpoints import checkpoint_folder, newest_state
from nmtkit.training.run.data import open_data
from nmtkit.training.run.resolution import resumed_recipe
from nmtkit.training.state import State
from nmtkit.training.templates import new_vocabulary

# Prefixes of the keys that cannot change once a run has a checkpoint.
_FIXED = (
    "data.",
    "model.",
    "train.batch_tokens",
    "train.mix_lengths",
    "train.optimizer",
    "train.seed",
    "train.init_from",
    "train.freeze",
    "train.lora_rank",
    "train.rehearse",
    "train.back_translate",
    "train.relative_lr",
    "train.embeddings",
    "train.source_embeddings",
    "train.rescale_embeddings",
)
# The data may move, and its direction may be spelt out, as long as the data itself proves to be the same.
_SAME_DATA = ("data.path", "data.source", "data.target")
_EXCEPTIONS_TO_FIXED = (*_SAME_DATA, "data.valid_sets", "model.dropout")
_STOPPING = ("train.max_steps", "train.epochs", "train.patience", "train.min_gain")


def _new_run_advice() -> str:
    return f"For a new run, choose another {option('out')}."


def _is_changed_by_training(path: Path, run: Path) -> bool:
    inside = path.resolve().is_relative_to
    return inside(run.resolve()) and not inside(run.resolve() / DISTILLING_FOLDER)


def open_run(run: Path, recipe: Recipe, cleanup: contextlib.ExitStack) -> tuple[Recipe, Path, State]:
    """Return the recipe, the data's folder and the state to go on with. `cleanup` ends the lock."""
    formats.RUN.check_writable(run)
    if recipe.train.init_from and _is_changed_by_training(Path(recipe.train.init_from), run):
        raise InputError(
            f"train.init_from is in {run} itself, which training would change. "
            f"Choose another {option('out')}."
        )
    try:
        cleanup.enter_context(locked(run / formats.RUN.document, wait=False))
    except BlockingIOError:
        raise InputError(
            f"Another job is training in {run}. Wait for it, or choose another {option('out')}."
        ) from None
    if not formats.RUN.holds(run):
        formats.RUN.write(run, {})

    state = newest_state(run)
    if state and recipe.train.minutes not in (None, state.minutes):
        raise InputError(
            f"{run} has a fixed length, so it cannot resume with train.minutes={recipe.train.minutes:g}. "
            f"To make it longer, set train.max_steps instead. {_new_run_advice()}"
        )
    if state:
        recipe = resumed_recipe(recipe, run)
    changes = _changes(run, recipe) if state else {}
    refused = [
        text for key, text in changes.items() if key.startswith(_FIXED) and key not in _EXCEPTIONS_TO_FIXED
    ]
    if refused:
        raise InputError(f"{run} cannot resume with {'; '.join(refused)}. {_new_run_advice()}")
    data = open_data(recipe.data, run, resuming=bool(state))
    if state:
        _check_same_data(run, recipe, state, data)
    return recipe, data.folder, state or State(data.hash)


def adopt_recipe(run: Path, recipe: Recipe, state: State, *, finished: bool) -> None:
    """Save the recipe in the run. If no step is left to take, changes that would need one are refused."""
    changes = _changes(run, recipe) if state.step else {}
    harmless = [
        *_SAME_DATA,
        "train.average_last",
        "train.compile",
        "train.guard",
        "train.keep_better",
        "train.tune_length_penalty",
    ]
    if not Result.read(run):
        harmless += _STOPPING
    ineffective = [text for key, text in changes.items() if key not in harmless]
    if finished and ineffective:
        raise InputError(
            f"{run} has already finished, at step {state.step:,}, so this would have no effect: "
            f"{'; '.join(ineffective)}. To go on, raise train.max_steps. {_new_run_advice()}"
        )
    for text in changes.values():
        logger.info(f"Applying {text}")
    save_recipe(run, recipe)  # first, because the run's version says how to read it
    formats.RUN.write(run, {})  # any result is out of date until the run finishes again


def save_recipe(run: Path, recipe: Recipe) -> None:
    write_atomically(run / RECIPE_FILE, yaml.safe_dump(recipe.dump(), sort_keys=False, allow_unicode=True))


def _changes(run: Path, recipe: Recipe) -> dict[str, str]:
    """A description of each setting that differs from the run's saved recipe, by dotted key."""
    before = load_recipe(run / RECIPE_FILE, resolved=True).flat()
    after = recipe.flat()
    return {
        key: f"{key} changed from {before.get(key)} to {after.get(key)}"
        for key in before | after
        if before.get(key) != after.get(key)
    }


def _check_same_data(run: Path, recipe: Recipe, state: State, data: Mixture) -> None:
    config = formats.MODEL.read(checkpoint_folder(run, state.step))
    source, target, _ = Direction.parse(config["directions"][0])
    vocabulary = data.vocabulary if recipe.train.init_from else new_vocabulary(data)
    if not vocabulary.has_same_ids(config["subwords"]):
        change = f"another vocabulary, that of {data.folder}"
    elif (source, target) != data.directions[0]:
        change = f"data.source and data.target changed from {source} and {target}"
    elif state.data_hash != data.hash:
        change = f"other data: {data.folder} is not what it was trained on"
    else:
        return
    raise InputError(f"{run} cannot resume with {change}. {_new_run_advice()}")
