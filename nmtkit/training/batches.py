"""A worker's micro-batches for each planned update, prefetched on a thread."""

import functools
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import torch
from torch import Tensor

from nmtkit.data.plan import BatchPlan, Position, Update, micro_batches
from nmtkit.data.prepared import PreparedData
from nmtkit.models.base import Batch
from nmtkit.recipe.schema import Recipe
from nmtkit.system.processes import map_ahead
from nmtkit.training.world import World
from nmtkit.vocab import Template

_UPDATES_AHEAD = 2


class WorkerUpdate(NamedTuple):
    batches: list[Batch]
    """Empty if the update has fewer pairs than there are workers, and none was left for this one."""
    tokens: int
    """The target tokens of the whole update, over all workers."""
    following: Position
    """The position of the next update in the plan."""


class TrainingBatches:
    def __init__(self, data: PreparedData, recipe: Recipe, world: World) -> None:
        self._shards = data.shards()
        self._world = world
        self._sides = data.source_side, 1 - data.source_side
        sources, targets = (self._shards.lengths[:, side] for side in self._sides)
        self.longest = int(sources.max()), int(targets.max())
        sizes = data.corpus_sizes()
        self.plan = BatchPlan(
            sources,
            targets,
            batch_tokens=recipe.train.batch_tokens,
            seed=recipe.train.seed,
            corpora=list(zip(sizes, recipe.data.weights or [1] * len(sizes), strict=True)),
        )

    def updates(
        self, start: Position, micro_tokens: int, template: Template
    ) -> Generator[WorkerUpdate, None, None]:
        with ThreadPoolExecutor(1) as thread:
            build = functools.partial(self._build_update, micro_tokens, template)
            yield from map_ahead(thread, build, self.plan.updates(start), _UPDATES_AHEAD)

    def _build_update(self, micro_tokens: int, template: Template, update: Update) -> WorkerUpdate:
        lengths = self._shards.lengths
        pairs = update.pairs[self._world.rank :: self._world.size]
        batches = []
        for part in micro_batches((lengths[pairs].max(axis=1) + 1).tolist(), micro_tokens):
            sources, targets = (self._shards.sentences(pairs[part], side) for side in self._sides)
            batch = Batch.of(sources, targets, template)
            if self._world.device.type == "cuda":
                with torch.cuda.device(self._world.device):  # the current GPU is a setting of each thread
                    batch = batch.apply(Tensor.pin_memory)
            batches.append(batch)
        tokens = int(lengths[update.pairs, self._sides[1]].sum()) + len(update.pairs)
        return WorkerUpdate(batches, tokens, update.following)
