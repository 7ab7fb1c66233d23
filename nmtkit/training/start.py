"""The model that a run starts with: new, filled from word vectors, or another run's, with parts frozen."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import torch

from nmtkit.data.prepared import PreparedData
from nmtkit.errors import InputError, suggest
from nmtkit.models.base import Model
from nmtkit.models.folder import Bundle
from nmtkit.recipe.schema import Recipe, TrainSettings
from nmtkit.store import formats
from nmtkit.store.locate import find_model
from nmtkit.system.log import logger
from nmtkit.tasks import TASKS
from nmtkit.training.embeddings import start_embeddings


def first_bundle(
    recipe: Recipe, data: PreparedData, longest: tuple[int, int], checkpoint: Path | None
) -> Bundle:
    """`longest` is of the training sources and targets. A `checkpoint`'s weights are not read here."""
    settings = recipe.train
    torch.manual_seed(settings.seed)
    model = recipe.model.build(data.vocabulary.sizes(data.source, data.target))
    lengths = model.limit(data.max_length), longest[0]
    task = TASKS[data.options.task]
    bundle = Bundle(
        model, recipe.model, data.vocabulary, data.source, data.target, *lengths, recipe.search, task
    )
    if settings.init_from:
        before = checkpoint or _take_weights(bundle, Path(settings.init_from), data)
        # Short sentences now do not make it forget the long ones that it has learned.
        config = formats.MODEL.read(before)
        bundle = dataclasses.replace(
            bundle,
            max_length=max(bundle.max_length, model.limit(config["max_length"])),
            longest_source=max(bundle.longest_source, config["longest_source"]),
        )
    _check_fit(bundle, settings, max(longest))
    start_embeddings(bundle, settings, resuming=bool(checkpoint))
    if settings.freeze:
        _freeze(model, settings.freeze)
    return bundle


def _take_weights(bundle: Bundle, path: Path, data: PreparedData) -> Path:
    folder = find_model(path)
    start = Bundle.load(folder)
    sides = [(one.source_subwords.describe(), one.target_subwords.describe()) for one in (bundle, start)]
    if sides[0] != sides[1] and sides[0] == sides[1][::-1]:
        raise InputError(
            f"train.init_from: {path} reads {start.source} and writes {start.target}. "
            "Swap data.source and data.target."
        )
    if sides[0] != sides[1]:
        raise InputError(
            f"train.init_from: {data.folder} has another vocabulary than {path}. "
            f"Prepare its text with --vocab-from {path}, or name the files in the recipe's data.train."
        )
    bundle.model.load_state_dict(start.model.state_dict())
    logger.info(f"Starting from {folder}")
    return folder


def _freeze(model: Model, parts: Sequence[str]) -> None:
    weights = dict(model.named_parameters())

    def within(part: str) -> list[str]:
        prefixes = tuple(f"{module}." for module in model.parts.get(part, [part]))
        return [name for name in weights if f"{name}.".startswith(prefixes)]

    for part in parts:
        if not (names := within(part)):
            hint = suggest(part, filter(within, model.parts))
            raise InputError(f"train.freeze: this model has no part {part!r}. {hint}")
        for name in names:
            weights[name].requires_grad_(False)
    if not (free := sum(weight.numel() for weight in weights.values() if weight.requires_grad)):
        raise InputError("train.freeze leaves nothing to train.")
    logger.info(f"{model.size - free:,} parameters are frozen, and {free:,} are trained")


def _check_fit(bundle: Bundle, settings: TrainSettings, longest: int) -> None:
    task, limit = bundle.task, bundle.max_length
    if task.has_source and not bundle.model.reads_source:
        raise InputError(
            f"model.arch: {bundle.spec.arch} reads no source, and the data is for the task {task.name}. "
            "Prepare its text with --task lm."
        )
    if settings.select_by not in ("perplexity", task.metric):
        raise InputError(
            f"train.select_by: the task {task.name} is not scored by {settings.select_by}. Unset it."
        )
    if longest > limit:
        raise InputError(
            f"A training sentence has {longest} tokens, and the model's positions allow {limit}. Set "
            f"model.max_positions to at least {longest + 1}, or prepare with --max-length {limit}."
        )
