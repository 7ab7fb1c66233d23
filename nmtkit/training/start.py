"""The model that a run starts with: random, with word vectors, or another model's weights."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import torch

from nmtkit.convert.resolve import resolve_model
from nmtkit.data.prepared import PreparedData
from nmtkit.errors import InputError, option, suggest
from nmtkit.models.base import Model
from nmtkit.models.weights import ModuleWeights, load_weights
from nmtkit.recipe.schema import Recipe, TrainSettings
from nmtkit.store import formats
from nmtkit.store.directions import Directions
from nmtkit.store.model import LoadedModel
from nmtkit.system.log import logger
from nmtkit.tasks import TASKS
from nmtkit.training.batches import TrainingBatches
from nmtkit.training.embeddings import initialize_embeddings
from nmtkit.training.templates import inherited_directions, new_directions, new_vocabulary


def initial_model(
    recipe: Recipe, batches: TrainingBatches, checkpoint: Path | None
) -> tuple[LoadedModel, Model]:
    """The model as it is saved, and the module that is trained. They share their weights.

    A `checkpoint` is restored later.
    """
    settings = recipe.train
    data = batches.data.first
    base = None
    if settings.init_from:
        base = formats.MODEL.read(checkpoint or resolve_model(Path(settings.init_from)))
        vocabulary = batches.data.vocabulary
        directions = inherited_directions(Directions.parse(base), batches.data.directions)
    else:
        vocabulary = new_vocabulary(batches.data)
        directions = new_directions(batches.data, vocabulary)
    torch.manual_seed(settings.seed)
    module = recipe.model.build(vocabulary.sizes(data.source, data.target))
    model = LoadedModel(
        architecture=recipe.model.dump(),
        weights=ModuleWeights(module),
        vocabulary=vocabulary,
        directions=Directions(tuple(directions), {}),
        max_length=module.limit(data.max_length),
        longest_source=batches.longest[0],
        search=recipe.search,
        task=data.options.task,
    )
    if base:
        if not checkpoint:
            _load_base_weights(model, module, Path(str(settings.init_from)), data)
        # Fine-tuning on short sentences does not lower the base model's length limits.
        model = dataclasses.replace(
            model,
            banned=tuple(base["banned"]),
            origin=base["origin"],
            max_length=max(model.max_length, module.limit(base["max_length"])),
            longest_source=max(model.longest_source, base["longest_source"]),
        )
    longest_source, longest_target = batches.longest
    prefix = max(len(direction.template.source_prefix) for direction in directions)
    _check_model_suits_data(model, module, settings, max(prefix + longest_source, longest_target))
    initialize_embeddings(model, module, settings, resuming=bool(checkpoint))
    if settings.freeze:
        _freeze(module, settings.freeze)
    return model, module


def _load_base_weights(model: LoadedModel, module: Model, path: Path, data: PreparedData) -> None:
    folder = resolve_model(path)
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
            f"Prepare its text again with the vocabulary of {path}, or name the files in data.train."
        )
    load_weights(module, start.weights)
    logger.info(f"Starting from {folder}")


def _freeze(module: Model, parts: Sequence[str]) -> None:
    weights = dict(module.named_parameters())

    def weights_of(part: str) -> list[str]:
        prefixes = tuple(f"{name}." for name in module.parts.get(part, [part]))
        return [name for name in weights if f"{name}.".startswith(prefixes)]

    for part in parts:
        if not (names := weights_of(part)):
            hint = suggest(part, filter(weights_of, module.parts))
            raise InputError(f"train.freeze: this model has no part {part!r}. {hint}")
        for name in names:
            weights[name].requires_grad_(False)
    trainable = sum(weight.numel() for weight in weights.values() if weight.requires_grad)
    if not trainable:
        raise InputError("train.freeze leaves nothing to train.")
    logger.info(f"{module.size - trainable:,} parameters are frozen, and {trainable:,} are trained")


def _check_model_suits_data(model: LoadedModel, module: Model, settings: TrainSettings, longest: int) -> None:
    task = TASKS[model.task]
    limit = model.max_length
    if task.has_source and not module.reads_source:
        raise InputError(
            f"model.arch: {model.arch} reads no source, and the data is for the task {task.name}. "
            "Prepare its text for the task lm."
        )
    if settings.extra_metrics and task.metric != "bleu":
        raise InputError(
            f"The task {task.name} is not scored by {settings.extra_metrics[0]}. "
            "Check train.metrics and train.select_by."
        )
    if settings.select_by not in ("perplexity", task.metric, *settings.extra_metrics):
        raise InputError(
            f"train.select_by: the task {task.name} is not scored by {settings.select_by}. Unset it."
        )
    if longest > limit:
        raise InputError(
            f"A training sentence has {longest} tokens, and the model's positions allow {limit}. Set "
            f"model.max_positions to at least {longest + 1}, "
            f"or prepare the data with {option('max_length')} at most {limit}."
        )
