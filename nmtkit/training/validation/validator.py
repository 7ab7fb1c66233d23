"""Perplexity and the task's metric on held-out text, split across the workers."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from nmtkit.data.pairs import Pair
from nmtkit.decoding.decoder import Decoder
from nmtkit.decoding.runtime import engine_backend
from nmtkit.errors import InputError
from nmtkit.metrics.registry import MetricOptions, find_metric
from nmtkit.models.backend import TorchBackend
from nmtkit.models.base import Model
from nmtkit.models.forced import token_log_probs
from nmtkit.recipe.schema import TrainSettings
from nmtkit.scoring.base import Batch, Metric
from nmtkit.search.options import DecodeOptions
from nmtkit.store.directions import Direction, Directions
from nmtkit.store.model import LoadedModel
from nmtkit.store.search_settings import SearchSettings
from nmtkit.system.hardware import release_freed_memory
from nmtkit.system.log import logger
from nmtkit.tasks import TASKS
from nmtkit.training.distributed.world import World
from nmtkit.translation.seq2seq.likelihood import perplexity
from nmtkit.translation.seq2seq.translator import translate_texts

_SAMPLES = 5
_LORA_BATCH_TOKENS = 512  # on a CPU. LoRA is chosen to save memory
_LINES_BETWEEN_CHECKS = 256  # for a signal


class Validation(NamedTuple):
    scores: dict[str, float]
    """Perplexity, the task's metric if it has one, and then those of `train.metrics`."""
    samples: list[tuple[str, str, str]]
    """Source, reference and output."""
    outputs: Mapping[str, list[str]] = {}
    """All the outputs, by the label of their set."""


def _blocks(indices: list[int], interrupted: Callable[[], bool]) -> Iterator[list[int]]:
    for start in range(0, len(indices), _LINES_BETWEEN_CHECKS):
        if not interrupted():
            yield indices[start : start + _LINES_BETWEEN_CHECKS]


class Validator:
    """Scores one set in one direction."""

    def __init__(
        self,
        pairs: list[Pair],
        model: LoadedModel,
        direction: Direction,
        search: SearchSettings,
        settings: TrainSettings,
    ) -> None:
        """Prepare to score any model with the vocabulary of `model`. If that lowercases, case is ignored."""
        if settings.valid_lines and len(pairs) > settings.valid_lines:
            count = settings.valid_lines
            pairs = [pairs[index * len(pairs) // count] for index in range(count)]
        self._sources, self._references = zip(*pairs, strict=True)
        self._metric_options = MetricOptions(
            direction.target, model.target_subwords.lowercase, settings.bleu_tokenize
        )
        self._direction = direction
        self._search = search
        self._has_lora = bool(settings.lora_rank)
        self._task = TASKS[model.task]
        self._scoring = self._task.scoring(
            self._references, direction.target, model.target_subwords, settings.bleu_tokenize
        )
        self._metrics = {name: self._find_metric(name, settings) for name in settings.extra_metrics}
        limit = model.max_length
        self._ids = []
        encoded = model.source_subwords.encode(self._sources), model.target_subwords.encode(self._references)
        for number, (source, target) in enumerate(zip(*encoded, strict=True), 1):
            if max(len(source), len(target)) > limit:
                logger.warning(
                    f"Validation line {number} has over {limit} tokens. It is truncated for perplexity."
                )
            self._ids.append((source[:limit], target[:limit]))
        self.tokens = sum(len(target) + 1 for _, target in self._ids)
        self._order = sorted(range(len(self._ids)), key=lambda index: list(map(len, self._ids[index])))

    def _find_metric(self, name: str, settings: TrainSettings) -> Metric:
        try:
            metric = find_metric(
                name, self._metric_options._replace(model=settings.metric_model), self._references
            )
            metric.load()
            return metric
        except InputError as error:
            key = "select_by" if name == settings.select_by else "metrics"
            raise InputError(f"train.{key}: {error}") from None

    def __call__(
        self, model: LoadedModel, module: Model, world: World, interrupted: Callable[[], bool]
    ) -> Validation | None:
        """Validate. Every worker gets the same result, or None if any of them was interrupted."""
        module.eval()
        assigned = self._order[world.rank :: world.size]
        nll = 0.0
        for indices in _blocks(assigned, interrupted):
            pairs = [self._ids[index] for index in indices]
            log_probs = token_log_probs([module], pairs, self._direction.template, self._batch_tokens(module))
            nll -= sum(float(scores.sum()) for scores in log_probs)
        outputs = self._translate(model, module, _blocks(assigned, interrupted)) if self._scoring else {}

        nlls, interruptions, worker_outputs = zip(*world.gather((nll, interrupted(), outputs)), strict=True)
        if any(interruptions):
            return None
        for others in worker_outputs:
            outputs |= others
        hypotheses = [outputs[index] for index in sorted(outputs)]
        scores = {"perplexity": perplexity(sum(nlls), self.tokens)}
        if self._scoring and self._task.metric:
            scores[self._task.metric] = self._scoring(hypotheses)
        batch = Batch(hypotheses, [self._references], self._sources)
        scores |= {name: metric.corpus_score(batch).score for name, metric in self._metrics.items()}
        samples = list(zip(self._sources, self._references, hypotheses[:_SAMPLES], strict=False))
        return Validation(scores, samples, {"": hypotheses})

    def _batch_tokens(self, module: Model) -> int | None:
        """None stands for the usual size."""
        return _LORA_BATCH_TOKENS if self._has_lora and module.output_weight.is_cpu else None

    def _translate(self, model: LoadedModel, module: Model, blocks: Iterable[list[int]]) -> dict[int, str]:
        """The output for each index in the blocks."""
        model = dataclasses.replace(model, directions=Directions.only(*self._direction))
        release_freed_memory()
        engine = engine_backend([model]) if module.output_weight.is_cpu else None
        options = DecodeOptions.of(self._search, batch_tokens=self._batch_tokens(module))
        decoder = Decoder([model], engine or TorchBackend([module]))
        outputs: dict[int, str] = {}
        for indices in blocks:
            lines = [(index + 1, self._sources[index]) for index in indices]
            outputs.update(zip(indices, translate_texts(decoder, lines, options), strict=True))
        return outputs

    def p_value(self, before: Sequence[str], after: Sequence[str]) -> float | None:
        """How often chance would give such a difference in BLEU, by paired bootstrap resampling."""
        if self._task.metric != "bleu" or not len(before) == len(after) == len(self._references):
            return None
        if before == after:
            return 1.0
        bleu = find_metric("bleu", self._metric_options, self._references)
        _, score = bleu.bootstrap([Batch(outputs, [self._references]) for outputs in (before, after)])
        return float(score.details["p_value"])
