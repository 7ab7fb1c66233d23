"""The model that a run starts with: new, filled from word vectors, or another run's, with parts frozen."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import torch

from nmtkit.data.prepared import PreparedData
from nmtkit.errors import InputError, suggest
from nmtkit.models.base import Model
from nmtkit.models.weights import ModuleWeights, load_weights
from nmtkit.recipe.schema import Recipe, TrainSettings
from nmtkit.store import formats
from nmtkit.store.directions import Direction
from nmtkit.store.locate import find_model
from nmtkit.store.model import LoadedModel
from nmtkit.system.log import logger
from nmtkit.tasks import TASKS
from nmtkit.training.embeddings import start_embeddings


def first_model(
    recipe: Recipe, data: PreparedData, longest: tuple[int, int], checkpoint: Path | None
) -> tuple[LoadedModel, Model]:
    """The model as it is saved, and the torch module that is trained. The two share their weights.

    `longest` has the lengths of the longest training source and target. A `checkpoint` is restored later.
    """
    settings = recipe.train
    torch.manual_seed(settings.seed)
    module = recipe.model.build(data.vocabulary.sizes(data.source, data.target))
    model = LoadedModel(
        architecture=recipe.model.dump(),
        weights=ModuleWeights(module),
        vocabulary=data.vocabulary,
        directions=(Direction(data.source, data.target, data.vocabulary[data.target].template),),
        max_length=module.limit(data.max_length),
        longest_source=longest[0],
        search=recipe.search,
        task=data.options.task,
    )
    if settings.init_from:
        before = checkpoint or _take_weights(model, module, Path(settings.init_from), data)
        document = formats.MODEL.read(before)
        template = Direction.parse(document["directions"][0]).template
        # Training on short sentences does not make it forget the long ones that it has learned.
        model = dataclasses.replace(
            model,
            directions=(model.direction._replace(template=template),),
            max_length=max(model.max_length, module.limit(document["max_length"])),
            longest_source=max(model.longest_source, document["longest_source"]),
        )
    _check_fit(model, module, settings, max(longest))
    start_embeddings(model, module, settings, resuming=bool(checkpoint))
    if settings.freeze:
        _freeze(module, settings.freeze)
    return model, module


def _take_weights(model: LoadedModel, module: Model, path: Path, data: PreparedData) -> Path:
    folder = find_model(path)
    start = LoadedModel.load(folder)
    ours, theirs = ((one.source_subwords.identity, one.target_subwords.identity) for one in (model, start))
    if ours != theirs and ours == theirs[::-1]:
        raise InputError(
            f"train.init_from: {path} reads {start.direction.source} and writes {start.direction.target}. "
            "Swap data.source and data.target."
        )
    if ours != theirs:
        raise InputError(
            f"train.init_from: {data.folder} has another vocabulary than {path}. "
            f"Prepare its text with --vocab-from {path}, or name the files in the recipe's data.train."
        )
    load_weights(module, start.weights)
    logger.info(f"Starting from {folder}")
    return folder


def _freeze(module: Model, parts: Sequence[str]) -> None:
    weights = dict(module.named_parameters())

    def within(part: str) -> list[str]:
        prefixes = tuple(f"{name}." for name in module.parts.get(part, [part]))
        return [name for name in weights if f"{name}.".startswith(prefixes)]

    for part in parts:
        if not (names := within(part)):
            hint = suggest(part, filter(within, module.parts))
            raise InputError(f"train.freeze: this model has no part {part!r}. {hint}")
        for name in names:
            weights[name].requires_grad_(False)
    if not (free := sum(weight.numel() for weight in weights.values() if weight.requires_grad)):
        raise InputError("train.freeze leaves nothing to train.")
    logger.info(f"{module.size - free:,} parameters are frozen, and {free:,} are trained")


def _check_fit(model: LoadedModel, module: Model, settings: TrainSettings, longest: int) -> None:
    task = TASKS[model.task]
    limit = model.max_length
    if task.has_source and not module.reads_source:
        raise InputError(
            f"model.arch: {model.arch} reads no source, and the data is for the task {task.name}. "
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
