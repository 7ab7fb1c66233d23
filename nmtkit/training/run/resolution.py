"""From the recipe that a user wrote to the one that a run follows.

`first_recipe` loads it, `chosen_recipe` adds what `train.auto` chooses, and `resumed_recipe` adds what a run
settled when it began.
"""

import dataclasses
import itertools
from collections.abc import Sequence
from pathlib import Path

import torch

from nmtkit.convert.resolve import resolve_model
from nmtkit.errors import InputError
from nmtkit.recipe import auto
from nmtkit.recipe.loading import WrittenRecipe, load_recipe
from nmtkit.recipe.schema import Recipe
from nmtkit.recipe.text_size import measure_text, with_monolingual
from nmtkit.store.locate import checkpoints
from nmtkit.store.model import LoadedModel
from nmtkit.store.runs import BACK_TRANSLATION_FOLDER, RECIPE_FILE
from nmtkit.system.log import logger
from nmtkit.training.distributed.signals import StopRequest
from nmtkit.training.distributed.world import World
from nmtkit.training.precision import Precision, choose_precision, matmul_flops
from nmtkit.training.run.progress import PROGRESS_FILE

# Training reaches about this share of the speed of one large matrix product.
_EFFICIENCY = {"cpu": 0.6, "cuda": 0.3}
_EFFICIENCY_IN_TORCHS_BF16 = 0.4  # on a CPU, where only the products are faster


def first_recipe(written: WrittenRecipe) -> Recipe:
    """The recipe before anything is measured. Loading it finds the user's mistakes early."""
    return written.load(auto.choose_before_measuring(written.flat()) if written.is_auto else {})


def chosen_recipe(
    written: WrittenRecipe, first: Recipe, run: Path, world: World, stop: StopRequest
) -> Recipe:
    """The leader chooses, so that all workers have the same recipe."""

    def choose() -> auto.Choices:
        with stop.interruptible():
            return _choose(written, first, run, world)

    return written.load(world.on_leader(choose)) if written.is_auto else first


def resumed_recipe(recipe: Recipe, run: Path) -> Recipe:
    """A default that has changed since the run began does not change the run."""
    saved = load_recipe(run / RECIPE_FILE, resolved=True)
    search = recipe.search
    if recipe.has_default_length_ratio and saved.search.max_length_ratio is None:
        search = search.model_copy(update={"max_length_ratio": None})
    train = recipe.train
    if train.minutes:
        train = train.model_copy(update={"minutes": None, "epochs": None, "max_steps": saved.train.max_steps})
    data = recipe.data
    if data.train and "keep_held_out" not in data.model_fields_set:  # the text has been prepared already
        data = data.model_copy(update={"keep_held_out": saved.data.keep_held_out})
    return dataclasses.replace(recipe, data=data, train=train, search=search)


def _choose(written: WrittenRecipe, recipe: Recipe, run: Path, world: World) -> auto.Choices:
    """Values for the keys that are not written. A run that resumes keeps those that it began with."""
    if checkpoints(run) or (
        recipe.train.back_translate and (run / BACK_TRANSLATION_FOLDER / PROGRESS_FILE).exists()
    ):
        return load_recipe(run / RECIPE_FILE, resolved=True).flat()
    if recipe.data.task != "translate":
        raise InputError(f"train.auto is for the task translate, not {recipe.data.task}.")
    given = written.flat()
    text = measure_text(recipe.data)
    if path := recipe.train.back_translate:
        text = with_monolingual(text, Path(path), recipe.data)
    speed = world.size * _training_flops(world.device, choose_precision(recipe.train.precision, world.device))
    choices = auto.choose_before_measuring(given)
    if recipe.train.init_from:
        base = LoadedModel.load(resolve_model(recipe.train.init_from))
        choices |= auto.choose_for_adapting(recipe, given, text, speed, base)
    else:
        choices |= auto.choose_for_new_model(recipe, given, text, speed)
    logger.info(f"For {text.pairs:,} distinct pairs, at about {speed / 1e9:,.0f} GFLOP/s, auto chooses:")
    _show([(key, value) for key, value in choices.items() if key not in given])
    return choices


def _show(choices: Sequence[tuple[str, object]]) -> None:
    """A line for each section, written as overrides."""

    def section(choice: tuple[str, object]) -> str:
        return choice[0].partition(".")[0]

    for _, group in itertools.groupby(sorted(choices, key=section), section):
        logger.info("  " + " ".join(f"{key}={value}" for key, value in group))


def _training_flops(device: torch.device, precision: Precision) -> float:
    """About how many floating-point operations a second one worker reaches in training."""
    efficiency = _EFFICIENCY[device.type]
    if device.type == "cpu" and precision.dtype == torch.bfloat16:
        efficiency = _EFFICIENCY_IN_TORCHS_BF16
    return efficiency * matmul_flops(device, precision, 512 if device.type == "cpu" else 4096)
