"""A worker's micro-batches for each planned update, prefetched on a thread."""

import functools
import itertools
import random
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from nmtkit.data.dataset.mixture import (
    Example,
    Mixture,
    TrainingPairs,
    real_pairs_weight,
    temperature_weights,
)
from nmtkit.data.dataset.plan import BatchPlan, Position, Update, micro_batches
from nmtkit.data.dataset.shards import Ids
from nmtkit.data.dataset.subword_dropout import SubwordDropout
from nmtkit.errors import InputError
from nmtkit.models.base import Batch
from nmtkit.recipe.schema import DataSettings, Recipe
from nmtkit.system.processes import map_ahead
from nmtkit.training.distributed.world import World
from nmtkit.training.objectives import RehearsedBatch
from nmtkit.vocab import Template
from nmtkit.vocab.base import BOS

_UPDATES_AHEAD = 2
_TRIAL_PAIRS = 8
_TRIAL_TOKENS = 40
_REHEARSED_PER_TOKEN = 1 / 3  # so a quarter of an update is rehearsal


class WorkerUpdate(NamedTuple):
    batches: list[Batch]
    """Empty if the update has fewer pairs than there are workers, and none was left for this one."""
    tokens: int
    """The target tokens of the whole update, over all workers, and before subword dropout."""
    following: Position
    """The position of the next update in the plan."""


def _corpora(data: Mixture, settings: DataSettings) -> list[list[tuple[int, float]]]:
    """For each direction, the size of each corpus, and how many times an epoch uses it.

    Any back-translated pairs come last.
    """
    by_part = []
    for part in data.parts:
        sizes = part.corpus_sizes()
        by_part.append(list(zip(sizes, settings.weights or [1] * len(sizes), strict=True)))
    totals = [sum(size * weight for size, weight in corpora) for corpora in by_part]
    factors = temperature_weights(totals, settings.temperature)
    if data.synthetic:
        (size,) = data.synthetic.corpus_sizes()
        by_part.append([(size, 1)])
        factors = [real_pairs_weight(totals[0], size), 1]
    return [
        [(size, weight * factor) for size, weight in corpora]
        for corpora, factor in zip(by_part, factors, strict=True)
    ]


class TrainingBatches:
    def __init__(self, data: Mixture, recipe: Recipe, world: World) -> None:
        first = data.first
        self.data = data
        self._pairs = TrainingPairs([*data.parts, data.synthetic] if data.synthetic else data.parts)
        self._world = world
        self._seed = recipe.train.seed
        self._both_directions = recipe.train.both_directions
        sources, targets = self._pairs.lengths.T
        self.longest = int(sources.max()), int(targets.max())
        if self._both_directions and not first.vocabulary.is_joint:
            raise InputError("train.both_directions needs one vocabulary for both languages.")
        self.target_tokens = int(targets.sum(dtype=int))
        self.plan = BatchPlan(
            sources,
            targets,
            batch_tokens=recipe.train.batch_tokens,
            seed=recipe.train.seed,
            mix_lengths=recipe.train.mix_lengths,
            corpora=list(itertools.chain.from_iterable(_corpora(data, recipe.data))),
        )
        self._batch_tokens = recipe.train.batch_tokens
        self._rehearsal: Sequence[Example] = ()
        self._rehearsed_per_update = 0
        self._dropouts = []
        if rate := recipe.train.subword_dropout:
            self._dropouts = [
                SubwordDropout(first.vocabulary[code], rate) for code in (first.source, first.target)
            ]

    def sample_sources(self, part: int, count: int) -> list[list[int]]:
        """The sources of one direction, drawn at random with replacement."""
        numbers = self._pairs.numbers_of(part)
        drawn = np.random.default_rng(self._seed).integers(numbers.start, numbers.stop, count)
        return [example.source for example in self._pairs.read(drawn)]

    def trial_batch(self) -> Batch:
        """A few short pairs from all over the data."""
        numbers = np.linspace(0, len(self._pairs.lengths) - 1, _TRIAL_PAIRS).astype(int)
        _, sources, targets = zip(*self._pairs.read(numbers), strict=True)
        return Batch.of([ids[:_TRIAL_TOKENS] for ids in sources], [ids[:_TRIAL_TOKENS] for ids in targets])

    def rehearsed_lines(self, steps: int) -> int:
        """About how many lines so many updates rehearse."""
        mean_tokens = self.target_tokens / len(self._pairs.lengths) + 1
        return round(steps * _REHEARSED_PER_TOKEN * self._batch_tokens / mean_tokens)

    def rehearse(self, examples: Sequence[Example]) -> None:
        """Add some of these examples to every update, in turn."""
        mean_tokens = _target_tokens(examples) / len(examples)
        self._rehearsal = examples
        if len(self.data.parts) > 1:  # so that every update has some of each direction
            self._rehearsal = random.Random(self._seed).sample(examples, len(examples))
        self._rehearsed_per_update = max(1, round(_REHEARSED_PER_TOKEN * self._batch_tokens / mean_tokens))

    def _rehearsed(self, position: Position) -> list[Example]:
        count = self._rehearsed_per_update
        epoch_start = random.Random(f"{self._seed} {position.epoch}").randrange(len(self._rehearsal))
        start = epoch_start + position.update * count
        return [self._rehearsal[index % len(self._rehearsal)] for index in range(start, start + count)]

    def updates(
        self, start: Position, micro_tokens: int, templates: Sequence[Template]
    ) -> Generator[WorkerUpdate, None, None]:
        """`templates` has one for each direction."""
        if self.data.synthetic:  # their tag is the start token, which no real source has
            templates = [templates[0], templates[0]._replace(source_prefix=(BOS,))]
        with ThreadPoolExecutor(1) as thread:
            build = functools.partial(self._build_update, micro_tokens, templates)
            yield from map_ahead(thread, build, self.plan.updates(start), _UPDATES_AHEAD)

    def _is_reversed(self, update: Update) -> Ids:
        """For `train.both_directions`: 1 for each pair that swaps sides, as it does every other epoch."""
        is_real = update.pairs < self._pairs.numbers_of(0).stop
        return (update.pairs + update.epoch) % 2 * (is_real & (update.epoch < self._both_directions))

    def _build_update(self, micro_tokens: int, templates: Sequence[Template], update: Update) -> WorkerUpdate:
        share = slice(self._world.rank, None, self._world.size)
        is_reversed = self._is_reversed(update)
        examples = [
            Example(part, target, source) if reverse else Example(part, source, target)
            for (part, source, target), reverse in zip(
                self._pairs.read(update.pairs[share]), is_reversed[share], strict=True
            )
        ]
        tokens = int(self._pairs.lengths[update.pairs, 1 - is_reversed].sum()) + len(update.pairs)
        if self._dropouts:
            rng = random.Random(f"{self._seed} {tuple(update.following)} {self._world.rank}")
            examples = sorted((self._drop_subwords(example, rng) for example in examples), key=_width)
        batches = self._micro_batches(Batch, examples, micro_tokens, templates)
        if self._rehearsal:
            rehearsed = self._rehearsed(update.following)
            tokens += _target_tokens(rehearsed)
            own = sorted(rehearsed[self._world.rank :: self._world.size], key=_width)
            batches += self._micro_batches(RehearsedBatch, own, micro_tokens, templates)
        return WorkerUpdate(batches, tokens, update.following)

    def _micro_batches(
        self, kind: type[Batch], examples: list[Example], micro_tokens: int, templates: Sequence[Template]
    ) -> list[Batch]:
        batches = []
        for rows in micro_batches(list(map(_width, examples)), micro_tokens):
            parts, sources, targets = zip(*examples[rows], strict=True)
            batch = kind.of_templates(sources, targets, [templates[part] for part in parts])
            if self._world.device.type == "cuda":
                with torch.cuda.device(self._world.device):  # the current GPU is a setting of each thread
                    batch = batch.apply(Tensor.pin_memory)
            batches.append(batch)
        return batches

    def _drop_subwords(self, example: Example, rng: random.Random) -> Example:
        """A pair stays as it is if it would outgrow the longest one, which memory and positions allow."""
        split_source, split_target = self._dropouts
        changed = Example(example.part, split_source(example.source, rng), split_target(example.target, rng))
        return changed if _width(changed) <= max(self.longest) + 1 else example


def _target_tokens(examples: Sequence[Example]) -> int:
    return sum(len(example.target) + 1 for example in examples)


def _width(example: Example) -> int:
    return max(len(example.source), len(example.target)) + 1
