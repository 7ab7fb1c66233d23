"""A whole `train` command: opening the run, any back-translation, and the training loop."""

import contextlib
import functools
from pathlib import Path

from nmtkit.data.dataset.mixture import Mixture
from nmtkit.recipe.schema import Recipe
from nmtkit.text.language_id import release_language_identifier
from nmtkit.training.back_translation import BackTranslation
from nmtkit.training.distributed.signals import StopRequest
from nmtkit.training.distributed.world import World
from nmtkit.training.run.opening import adopt_recipe, open_run
from nmtkit.training.state import State
from nmtkit.training.trainer import Trainer


def train(given: Recipe, run: Path, world: World, stop: StopRequest, started: float) -> None:
    """Start or resume a run, and train it to the end. `started` is when the command began."""
    with contextlib.ExitStack() as cleanup:

        def begin() -> tuple[Recipe, Path, State]:
            with stop.interruptible():
                return open_run(run, given, cleanup)

        recipe, folder, state = world.on_leader(begin)
        data = Mixture(folder, recipe.data.wanted_directions)
        if recipe.train.back_translate:
            stages = BackTranslation(recipe, data, run, world, stop)
            started = stages.add_pairs(state, started, functools.partial(train, world=world, stop=stop))
        release_language_identifier()  # preparing loaded it, and training has better uses for the memory
        trainer = Trainer(recipe, data, run, state, world, stop)
        world.on_leader(lambda: adopt_recipe(run, recipe, state, finished=trainer.finished))
        trainer.train(cleanup, started)
