"""Comparing finished runs. Runs that differ only in their seed form one group."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch

from nmtkit.data.dataset.mixture import LanguagePair, Mixture, pair_folder
from nmtkit.data.dataset.prepared import PreparedData
from nmtkit.data.options import PrepareOptions
from nmtkit.data.pairs import Pair, read_held_out
from nmtkit.errors import InputError, option
from nmtkit.models.weights import build_module
from nmtkit.recipe.loading import load_recipe
from nmtkit.recipe.schema import Recipe
from nmtkit.store import formats
from nmtkit.store.directions import Direction
from nmtkit.store.documents import ModelDocument
from nmtkit.store.model import LoadedModel, weights_checksum
from nmtkit.store.runs import RECIPE_FILE, RESULT_SCORES, Result, distinct_runs
from nmtkit.system.files import fingerprint
from nmtkit.system.log import logger
from nmtkit.tasks import TASKS
from nmtkit.training.distributed.placement import Placement
from nmtkit.training.distributed.world import World
from nmtkit.training.validation.sets import HeldOut, ValidationSets, prepared_sets, sets_at
from nmtkit.vocab import by_language

_MIXING = ("data.weights", "data.directions", "data.temperature")


class Spread(NamedTuple):
    mean: float
    variance: float | None
    """The sample variance, with n - 1. None for a single run."""
    values: list[float]

    @classmethod
    def of(cls, values: Sequence[float]) -> "Spread":
        return cls(
            statistics.fmean(values), statistics.variance(values) if len(values) > 1 else None, [*values]
        )


class Group(NamedTuple):
    differs: dict[str, Any]
    runs: list[Path]
    parameters: int
    seconds: Spread
    scores: dict[str, Spread]


@dataclass(frozen=True)
class _Run:
    folder: Path
    recipe: Recipe
    result: Result
    model: ModelDocument

    @property
    def direction(self) -> Direction:
        return Direction.parse(self.model["directions"][0])

    @property
    def settings(self) -> dict[str, Any]:
        """The settings that define the experiment: all but the seed."""
        settings = {key: value for key, value in self.recipe.flat().items() if key != "train.seed"}
        languages = {"data.source": self.direction.source, "data.target": self.direction.target}
        return settings | languages | {key: self.recipe.flat().get(key) for key in _MIXING}

    @property
    def identity(self) -> str:
        """A hash that the runs of one group share. Data is identified by its content, not its path."""
        about_data = ("data.source", "data.target", *_MIXING)
        kept = {
            key: value
            for key, value in self.settings.items()
            if key in about_data or not key.startswith("data.")
        }
        return fingerprint([kept, self.result.data_hash])


def compare(folders: Sequence[Path], on: str, device: torch.device) -> list[Group]:
    """Group and score runs. `on` is `valid` for the recorded scores, or `test` or a path to score now."""
    grouped: dict[str, list[_Run]] = defaultdict(list)
    for run in _finished(folders):
        grouped[run.identity].append(run)
    firsts = [runs[0] for runs in grouped.values()]
    _warn_if_not_comparable(firsts, on)

    texts: dict[tuple[str, str], list[Pair]] = {}  # a PATH may be a pipe, which can be read only once
    groups = []
    for runs, differs in zip(grouped.values(), _differences(firsts), strict=True):
        scores = [_scores(run, on, device, texts) for run in runs]
        seconds = Spread.of([run.result.seconds for run in runs])
        spreads = {name: Spread.of([one[name] for one in scores]) for name in scores[0]}
        folders = [run.folder for run in runs]
        groups.append(Group(differs, folders, runs[0].result.parameters, seconds, spreads))
    return groups


def _finished(folders: Sequence[Path]) -> list[_Run]:
    runs = []
    for folder in distinct_runs(folders):
        if result := Result.read(folder):
            model = formats.MODEL.read(folder / "model")
            runs.append(_Run(folder, load_recipe(folder / RECIPE_FILE, resolved=True), result, model))
        else:
            logger.warning(f"{folder} has not finished, so it is left out.")
    if not runs:
        raise InputError(
            "None of these runs has finished. `nmtkit plot curves` shows runs that are under way."
        )
    return runs


def _warn_if_not_comparable(runs: list[_Run], on: str) -> None:
    def differ(quality: Callable[[_Run], object]) -> bool:
        return len({fingerprint(quality(run)) for run in runs}) > 1

    def scoring(run: _Run) -> object:
        target = run.direction.target
        subwords = by_language(run.model["subwords"])
        lowercase = (subwords.get("") or subwords[target])["lowercase"]
        return run.direction.source, target, lowercase, run.recipe.train.bleu_tokenize

    if differ(lambda run: run.model["subwords"]):
        logger.warning("These runs have different vocabularies, so their perplexities cannot be compared.")
    if len({fingerprint(scoring(run)) for run in runs if "bleu" in run.result.scores}) > 1:
        logger.warning(
            "These runs differ in language, lowercasing or tokenizer, so their BLEU cannot be compared."
        )
    if on in ("valid", "test") and differ(lambda run: run.result.data_hash):
        logger.warning(
            f"Each run is scored on the {on} set of its own data. "
            f"{option('on')} PATH scores all on the same text."
        )


def _differences(runs: list[_Run]) -> list[dict[str, Any]]:
    """For each run, the settings whose value differs in some other run."""
    tables = [run.settings for run in runs]
    differences = [
        {
            key: value
            for key, value in table.items()
            if any(other.get(key, value) != value for other in tables)
        }
        for table in tables
    ]
    if len({run.result.data_hash for run in runs}) > 1:
        return [
            row | {"data": f"{run.result.data.name}#{run.result.data_hash[:6]}"}
            for row, run in zip(differences, runs, strict=True)
        ]
    return differences


def _scores(
    run: _Run, on: str, device: torch.device, texts: dict[tuple[str, str], list[Pair]]
) -> dict[str, float]:
    # A model that was replaced by hand, such as with an average, is scored anew.
    if on == "valid" and weights_checksum(run.folder / "model") == run.result.weights_checksum:
        return run.result.scores
    model = LoadedModel.load(run.folder / "model")
    directions = [(entry.source, entry.target) for entry in model.directions.entries]
    if on in ("valid", "test"):
        sets = _prepared_sets(run, directions, on)
    elif len(directions) > 1:
        sets = sets_at(on, "", directions, _reader_options(run))
    else:
        (languages,) = directions
        if languages not in texts:
            text = TASKS[model.task].find_text(on, languages, _reader_options(run))
            texts[languages] = read_held_out(text, languages)
        sets = [HeldOut("", languages, texts[languages])]
    logger.info(f"Scoring {run.folder}")
    validator = ValidationSets(sets, model, model.search, run.recipe.train)
    scored = validator(model, build_module(model).to(device), World(Placement(), device), lambda: False)
    assert scored is not None
    return {name: score for name, score in scored.scores.items() if name in RESULT_SCORES}


def _reader_options(run: _Run) -> PrepareOptions:
    """The options for reading new text, so that a table is read by the same columns as the run's data."""
    folder = run.result.data
    options = PreparedData(folder).options if formats.DATA.holds(folder) else run.recipe.data.options
    return options.model_copy(update={"encoding": None})


def _prepared_sets(run: _Run, directions: list[LanguagePair], split: str) -> list[HeldOut]:
    folder = run.result.data
    remedy = f"Name the text with {option('on')} PATH."
    exists = formats.DATA.holds(folder) or formats.DATA.holds(pair_folder(folder, directions[0]))
    data = Mixture(folder, directions) if exists else None
    if data is None or data.hash != run.result.data_hash:
        raise InputError(f"The data of {run.folder} is no longer in {folder}. {remedy}")
    if any(split not in part.manifest["lengths"] for part in data.parts):
        raise InputError(f"{folder}, the data of {run.folder}, has no {split} set. {remedy}")
    return prepared_sets(data, split)
