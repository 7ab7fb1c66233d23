"""Opening a run: locking its folder, finding its data, and deciding whether and where it resumes."""

import contextlib
from pathlib import Path

import yaml

from nmtkit.data.corpora import find_corpus
from nmtkit.data.mixture import Mixture, pair_folder
from nmtkit.data.named import default_folder
from nmtkit.data.prepare import prepare_corpus, prepare_texts
from nmtkit.data.prepared import PreparedData
from nmtkit.errors import InputError, option
from nmtkit.recipe.loading import load_recipe
from nmtkit.recipe.multilingual import prepare_pairs
from nmtkit.recipe.schema import DataSettings, Recipe, TrainSettings
from nmtkit.recipe.texts import language_pairs, mirror_folder, related_corpus
from nmtkit.store import formats
from nmtkit.store.directions import Direction
from nmtkit.store.runs import RECIPE_FILE, Result
from nmtkit.store.search_settings import SearchSettings
from nmtkit.system.files import locked, write_atomically
from nmtkit.system.log import logger
from nmtkit.tasks import TASKS
from nmtkit.training.changed_text import require_same_text
from nmtkit.training.checkpoints import checkpoint_folder, newest_state
from nmtkit.training.state import State
from nmtkit.training.templates import new_vocabulary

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
_EXCEPTIONS_TO_FIXED = (*_SAME_DATA, "data.valid_sets", "model.dropout")
_STOPPING = ("train.max_steps", "train.epochs", "train.patience", "train.min_gain")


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
    if state and recipe.train.minutes not in (None, state.minutes):
        raise InputError(
            f"{run} has a fixed length, so it cannot resume with train.minutes={recipe.train.minutes:g}. "
            f"To make it longer, set train.max_steps instead. {_new_run_advice()}"
        )
    changes = _changes(run, recipe) if state else {}
    refused = [
        text for key, text in changes.items() if key.startswith(_FIXED) and key not in _EXCEPTIONS_TO_FIXED
    ]
    if refused:
        raise InputError(f"{run} cannot resume with {'; '.join(refused)}. {_new_run_advice()}")
    data = Mixture(_data_folder(recipe.data, run, resuming=bool(state)), recipe.data.wanted_directions)
    data.verify()
    for part in data.parts:
        _check_weights(recipe.data, part)
    if state:
        _check_same_data(run, recipe, state, data)
    return data.folder, state or State(data.hash)


def settled_sections(run: Path, recipe: Recipe) -> tuple[SearchSettings, TrainSettings]:
    """The settings to resume with, which keep what the run settled when it began."""
    saved = load_recipe(run / RECIPE_FILE, resolved=True)
    search = recipe.search
    if recipe.has_default_length_ratio and saved.search.max_length_ratio is None:
        search = search.model_copy(update={"max_length_ratio": None})
    train = recipe.train
    if train.minutes:
        train = train.model_copy(update={"minutes": None, "max_steps": saved.train.max_steps})
    return search, train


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
    save_recipe(run, recipe)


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


def _data_folder(settings: DataSettings, run: Path, *, resuming: bool) -> Path:
    if settings.path:
        return Path(settings.path)
    pairs = language_pairs(settings)
    if len(pairs) > 1:
        if not (resuming and all(formats.DATA.holds(pair_folder(run / "data", pair)) for pair in pairs)):
            prepare_pairs(settings, run / "data")
        else:
            for pair in pairs:
                require_same_text(settings, pair_folder(run / "data", pair))
        return run / "data"
    if settings.corpus:
        corpus = related_corpus(find_corpus(settings.corpus), pairs[0])
        options = settings.options
        if not settings.directions and not {settings.source, settings.target} <= {None, *corpus.languages}:
            raise InputError(
                f"{corpus.name} holds {' and '.join(corpus.languages)}. Check data.source and data.target."
            )
        folder = default_folder(corpus, options)
        prepare_corpus(corpus, options, folder, mirror_folder(), verify=True, replace=False)
        prepared = PreparedData(folder)
        if prepared.manifest["corpus"] != corpus.name or prepared.options != options:
            raise InputError(
                f"{folder} was prepared from other text or with other options than the recipe's. "
                f"To train on it as it is, add: data.corpus=null data.path={folder}"
            )
        return folder
    if not (resuming and formats.DATA.holds(run / "data")):
        task = TASKS[settings.task]
        sides = task.sides or pairs[0]
        texts = task.find_texts(sides, settings.train or [], settings.valid, settings.test, settings.options)
        prepare_texts(texts, settings.options, run / "data")
    else:
        require_same_text(settings, run / "data")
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
