"""`nmtkit train`: load a recipe, start the workers, and train."""

import os
import sys
import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Exit, Option

from nmtkit.cli.common import Device, Threads, as_flag
from nmtkit.cli.completion import recipe_names
from nmtkit.errors import InputError, naming_options
from nmtkit.system.stdout import print_lines


def _print_keys(context: Context, wanted: bool) -> None:
    if wanted and not context.resilient_parsing:  # shell completion parses the flags too
        from nmtkit.recipe.reference import reference

        print_lines(reference())
        raise Exit


def _as_key_or_flag(keyword: str) -> str:
    """An option's name in a message from `train`, where `prepare`'s flags are keys of the `data` section."""
    from nmtkit.data.options import PrepareOptions

    if keyword == "langs":
        return "data.source and data.target"
    if keyword == "tokenize":
        return "train.bleu_tokenize"
    if keyword == "mirror":
        return "NMTKIT_MIRROR"
    return f"data.{keyword}" if keyword in PrepareOptions.model_fields else as_flag(keyword)


def train(
    recipe: Annotated[
        str,
        Argument(
            metavar="RECIPE",
            help="A YAML file, or the name of a shipped recipe.",
            autocompletion=recipe_names,
        ),
    ],
    overrides: Annotated[
        list[str] | None,
        Argument(metavar="[KEY=VALUE]...", help="Overrides of the recipe, such as train.seed=2."),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="RUN", help="The run folder to write. Default: runs/RECIPE.")
    ] = None,
    workers: Annotated[
        int | None,
        Option(
            min=1, metavar="N", help="Training processes. Default: one for each visible GPU, or one on a CPU."
        ),
    ] = None,
    device: Device = None,
    threads: Threads = None,
    keys: Annotated[
        bool, Option("--keys", callback=_print_keys, is_eager=True, help="List every recipe key and exit.")
    ] = False,
) -> None:
    """Train a model from a recipe. Run the same command again to resume."""
    from nmtkit.training.distributed.launch import follow_launcher, launch, limit_spinning
    from nmtkit.training.distributed.placement import Placement, find_placement
    from nmtkit.training.distributed.signals import StopRequest

    stop = StopRequest()  # before the slow imports, so that an early signal is not fatal
    started = time.monotonic()
    follow_launcher()
    limit_spinning()

    from nmtkit.nn.device import choose_device, count_workers, tune_process
    from nmtkit.recipe.loading import WrittenRecipe, find_recipe
    from nmtkit.store.locate import RUNS
    from nmtkit.training import job
    from nmtkit.training.distributed.world import World
    from nmtkit.training.run import resolution

    path = find_recipe(recipe)
    written = WrittenRecipe(path, overrides or [])
    settings = resolution.first_recipe(written)
    placement = find_placement(os.environ)
    if placement is None:
        count = count_workers(workers, device)
        if count > 1:
            if not path.is_file():
                raise InputError(
                    f"{path} can be read only once, and each worker needs it. Save it as a file."
                )
            raise Exit(launch(sys.argv[1:], count, stop))
        placement = Placement()
    elif workers not in (None, placement.size):
        raise InputError(
            f"--workers {workers}: torchrun or srun has started {placement.size}. Leave the option out."
        )

    tune_process(threads)
    world = World(placement, choose_device(device, placement.local_rank))
    run = out or RUNS / path.stem
    with naming_options(_as_key_or_flag), world.session():
        settings = resolution.chosen_recipe(written, settings, run, world, stop)
        job.train(settings, run, world, stop, started)
