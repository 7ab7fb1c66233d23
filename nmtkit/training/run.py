"""Opening a run: locking its folder, finding its data, and deciding whether and where it resumes."""

import contextlib
import dataclasses
import os
from pathlib import Path

import yaml

from nmtkit.data.corpora import find_corpus
from nmtkit.data.named import default_folder
from nmtkit.data.prepare import prepare_corpus, prepare_texts
from nmtkit.data.prepared import PreparedData
from nmtkit.errors import InputError, option
from nmtkit.recipe.loading import load_recipe
from nmtkit.recipe.schema import DataSettings, Recipe
from nmtkit.store import formats
from nmtkit.store.directions import Direction
from nmtkit.store.runs import RECIPE_FILE, Result
from nmtkit.system.files import locked, write_atomically
from nmtkit.system.log import logger
from nmtkit.tasks import TASKS
from nmtkit.training.checkpoints import checkpoint_folder, newest_state
from nmtkit.training.state import State

# Prefixes of the keys that cannot change once a run has a checkpoint.
_FIXED = (
    "data.",
    "model.",
    "train.batch_tokens",
    "train.optimizer",
    "train.seed",
    "train.init_from",
    "train.freeze",
    "train.embeddings",
    "train.source_embeddings",
    "train.rescale_embeddings",
)
# The data may move, and its direction may be spelt out, as long as the data itself proves to be the same.
_SAME_DATA = ("data.path", "data.source", "data.target")
_EXCEPTIONS_TO_FIXED = (*_SAME_DATA, "model.dropout")
_STOPPING = ("train.max_steps", "train.epochs", "train.patience")


def _new_run_advice() -> str:
    return f"For a new run, choose another {option('out')}."


def open_run(run: Path, recipe: Recipe, cleanup: contextlib.ExitStack) -> tuple[Path, State]:
    """Return the prepared data's folder and the state to start from. The lock lasts until `cleanup` ends."""
    formats.RUN.check_writable(run)
    if recipe.train.init_from and Path(recipe.train.init_from).resolve().is_relative_to(run.resolve()):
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
    changes = _changes(run, recipe) if state else {}
    refused = [
        text for key, text in changes.items() if key.startswith(_FIXED) and key not in _EXCEPTIONS_TO_FIXED
    ]
    if refused:
        raise InputError(f"{run} cannot resume with {'; '.join(refused)}. {_new_run_advice()}")
    data = PreparedData(
        _data_folder(recipe.data, run, resuming=bool(state)), recipe.data.source, recipe.data.target
    )
    data.verify()
    _check_weights(recipe.data, data)
    if state:
        _check_same_data(run, state, data)
    return data.folder, state or State(data.hash)


def keep_length_limit(run: Path, recipe: Recipe) -> Recipe:
    """The recipe to resume with. A run that began without a length ratio does not gain the default one."""
    if not recipe.has_default_length_ratio:
        return recipe
    if load_recipe(run / RECIPE_FILE, resolved=True).search.max_length_ratio is not None:
        return recipe
    return dataclasses.replace(recipe, search=recipe.search.model_copy(update={"max_length_ratio": None}))


def adopt_recipe(run: Path, recipe: Recipe, state: State, *, finished: bool) -> None:
    """Save the recipe in the run. If no step is left to take, changes that would need one are refused."""
    changes = _changes(run, recipe) if state.step else {}
    harmless = [*_SAME_DATA, "train.average_last"]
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
    formats.RUN.write(run, {})  # any result is out of date until the run finishes again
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


def _data_folder(settings: DataSettings, run: Path, *, resuming: bool) -> Path:
    if settings.path:
        return Path(settings.path)
    if settings.corpus:
        corpus = find_corpus(settings.corpus)
        options = settings.options
        if not {settings.source, settings.target} <= {None, *corpus.languages}:
            raise InputError(
                f"{corpus.name} holds {' and '.join(corpus.languages)}. Check data.source and data.target."
            )
        folder = default_folder(corpus, options)
        mirror = os.environ.get("NMTKIT_MIRROR")
        prepare_corpus(corpus, options, folder, Path(mirror) if mirror else None, verify=True, replace=False)
        prepared = PreparedData(folder)
        if prepared.manifest["corpus"] != corpus.name or prepared.options != options:
            raise InputError(
                f"{folder} was prepared from other text or with other options than the recipe's. "
                f"To train on it as it is, add: data.corpus=null data.path={folder}"
            )
        return folder
    if not (resuming and formats.DATA.holds(run / "data")):
        task = TASKS[settings.task]
        sides = task.sides or (str(settings.source), str(settings.target))
        texts = task.find_texts(sides, settings.train or [], settings.valid, settings.test, settings.options)
        prepare_texts(texts, settings.options, run / "data")
    return run / "data"


def _check_weights(settings: DataSettings, data: PreparedData) -> None:
    if settings.weights is None:
        return
    names = [corpus["name"] for corpus in data.manifest["corpora"]]
    if len(settings.weights) != len(names):
        raise InputError(
            f"data.weights needs a number for each training corpus, in order: {', '.join(names)}."
        )
    if not any(weight * size for weight, size in zip(settings.weights, data.corpus_sizes(), strict=True)):
        raise InputError(
            "data.weights leaves no pair to train on: cleaning emptied every corpus with a weight above 0."
        )


def _check_same_data(run: Path, state: State, data: PreparedData) -> None:
    config = formats.MODEL.read(checkpoint_folder(run, state.step))
    source, target, _ = Direction.parse(config["directions"][0])
    if not data.vocabulary.has_same_ids(config["subwords"]):
        change = f"another vocabulary, that of {data.folder}"
    elif (source, target) != (data.source, data.target):
        change = f"data.source and data.target changed from {source} and {target}"
    elif state.data_hash != data.hash:
        change = f"other data: {data.folder} is not what it was trained on"
    else:
        return
    raise InputError(f"{run} cannot resume with {change}. {_new_run_advice()}")
