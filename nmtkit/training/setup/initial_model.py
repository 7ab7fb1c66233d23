"""The model that a run starts with: random, with word vectors, or another model's weights."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch

from nmtkit.convert.resolve import resolve_model
from nmtkit.errors import InputError, option, suggest
from nmtkit.models.base import Model
from nmtkit.models.weights import ModuleWeights, build_module, load_weights
from nmtkit.recipe.schema import Recipe, TrainSettings
from nmtkit.store import formats
from nmtkit.store.directions import Directions
from nmtkit.store.model import LoadedModel
from nmtkit.store.runs import REVERSE_RUN
from nmtkit.system.log import logger
from nmtkit.system.unicode import PLAIN_FORMS
from nmtkit.tasks import TASKS
from nmtkit.training.batches import TrainingBatches
from nmtkit.training.finetune.base_model import check_vocabulary, load_base, starting_weights
from nmtkit.training.finetune.lora import Adapters, MergedWeights
from nmtkit.training.objectives import Distillation, Objective
from nmtkit.training.run.checkpoints import checkpoint_folder
from nmtkit.training.setup.embeddings import initialize_embeddings
from nmtkit.training.state import State
from nmtkit.training.templates import inherited_directions, new_directions, new_vocabulary

_SAMPLED_SOURCES = 2000
_FEWEST_SOURCES = 10  # of those


class Start(NamedTuple):
    model: LoadedModel
    """The model as it is saved. Its weights are a live view of the module's."""
    module: Model
    adapters: Adapters | None


def initial_model(recipe: Recipe, batches: TrainingBatches, run: Path, state: State) -> Start:
    """The model before its first step. If the run resumes, its checkpoint is restored later."""
    checkpoint = checkpoint_folder(run, state.step) if state.step else None
    settings = recipe.train
    data = batches.data.first
    base = None
    if settings.init_from:
        base = formats.MODEL.read(checkpoint or resolve_model(settings.init_from))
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
        invisible_in_sources=_invisible_in_sources(batches),
    )
    if base:
        if not checkpoint or settings.lora_rank:  # a checkpoint has the adapters merged into its weights
            _load_base_weights(model, module, settings, state, data.folder)
        # Fine-tuning on short sentences does not lower the base model's length limits.
        model = dataclasses.replace(
            model,
            banned=tuple(base["banned"]),
            origin=base["origin"],
            max_length=max(model.max_length, module.limit(base["max_length"])),
            longest_source=max(model.longest_source, base["longest_source"]),
        )
    if settings.back_translate and vocabulary.is_joint and not checkpoint:
        # The reverse model knows both languages already.
        load_weights(module, LoadedModel.load(run / REVERSE_RUN / "model").weights)
    if settings.consistency and module.has_own_loss:
        raise InputError(f"train.consistency: {model.arch} has a loss of its own.")
    longest_source, longest_target = batches.longest
    tags = [len(direction.template.source_prefix) for direction in directions]
    prefix = max(*tags, int(bool(settings.back_translate)))
    _check_model_suits_data(model, module, settings, max(prefix + longest_source, longest_target))
    initialize_embeddings(model, module, settings, resuming=bool(checkpoint))
    if settings.freeze:
        _freeze(module, settings.freeze)
    adapters = None
    if settings.lora_rank:
        adapters = Adapters(module, settings.lora_rank)
        model = dataclasses.replace(model, weights=MergedWeights(module, adapters))
    if settings.freeze or adapters:
        _announce_trained(module, adapters)
    return Start(model, module, adapters)


def _invisible_in_sources(batches: TrainingBatches) -> str:
    """The invisible characters that the training sources have often enough for a model to learn them."""
    counts = Counter[str]()
    for number, part in enumerate(batches.data.parts):
        if part.source:
            sentences = map(
                part.vocabulary[part.source].decode, batches.sample_sources(number, _SAMPLED_SOURCES)
            )
            counts.update(
                character for sentence in sentences for character in PLAIN_FORMS.keys() & set(sentence)
            )
    return "".join(sorted(character for character, count in counts.items() if count >= _FEWEST_SOURCES))


def choose_objective(settings: TrainSettings, model: LoadedModel, device: torch.device) -> Objective | None:
    """None stands for the usual one."""
    if not settings.teacher:
        return None
    teachers = []
    for name in settings.teacher:
        teacher = LoadedModel.load(resolve_model(name))
        if difference := teacher.vocabulary_mismatch(model):
            raise InputError(
                f"train.teacher: {name} cannot teach this model, since their {difference} differ."
            )
        teachers.append(build_module(teacher).to(device))
    return Distillation(teachers, settings.teacher_weight, settings.label_smoothing)


def _load_base_weights(
    model: LoadedModel, module: Model, settings: TrainSettings, state: State, data: Path
) -> None:
    base = load_base(settings, state)
    check_vocabulary(base, model, str(settings.init_from), data)
    load_weights(module, starting_weights(base, model))
    state.base_checksum = base.weights_checksum
    logger.info(f"Starting from {base.folder}")


def _announce_trained(module: Model, adapters: Adapters | None) -> None:
    frozen = sum(weight.numel() for weight in module.parameters() if not weight.requires_grad)
    trained = sum(map(torch.numel, adapters.parameters())) if adapters else module.size - frozen
    logger.info(f"{frozen:,} parameters are frozen, and {trained:,} are trained")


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
    if not any(weight.requires_grad for weight in weights.values()):
        raise InputError("train.freeze leaves nothing to train.")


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
