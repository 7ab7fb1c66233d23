"""Measuring a model's quality, speed and size, to set the student beside its teacher."""

import functools
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from nmtkit.data.pairs import Pair
from nmtkit.decoding.decoder import Decoder
from nmtkit.decoding.runtime import Runtime
from nmtkit.metrics.registry import MetricOptions, find_metric
from nmtkit.scoring.base import Batch
from nmtkit.store.model import LoadedModel
from nmtkit.store.weights import Array, Weights, count_parameters
from nmtkit.training.teacher import TranslateLines
from nmtkit.translation.seq2seq.translator import translate_texts


class Figures(NamedTuple):
    bleu: float
    words_per_second: float
    """Source words, with the model's own search settings."""
    parameters: int | None = None
    int8_megabytes: float | None = None
    """These two are unknown for a language model."""


def _int8_bytes(weight: Array) -> int:
    """A matrix takes a byte for each weight, and a scale for each row. A vector stays in fp32."""
    return weight.size + 4 * len(weight) if weight.ndim == 2 else 4 * weight.size


def int8_megabytes(weights: Weights) -> float:
    return sum(map(_int8_bytes, weights.values())) / 1e6


def measure_lines(
    translate: TranslateLines, pairs: Sequence[Pair], language: str, *, lowercase: bool = False
) -> Figures:
    sources, references = zip(*pairs, strict=True)
    lines = list(enumerate(sources, 1))
    translate(lines[:1])  # one-off work is not timed
    started = time.perf_counter()
    found = translate(lines)
    seconds = time.perf_counter() - started
    bleu = find_metric("bleu", MetricOptions(language, lowercase), references)
    return Figures(
        bleu.corpus_score(Batch(found, [references])).score,
        sum(len(source.split()) for source in sources) / seconds,
    )


def measure(folders: Sequence[Path], runtime: Runtime, langs: str, pairs: Sequence[Pair]) -> Figures:
    decoder = Decoder.load_to_translate(folders, runtime, langs)
    translate = functools.partial(translate_texts, decoder, options=decoder.options())
    members = [LoadedModel.load(folder).weights for folder in folders]
    return measure_lines(
        translate, pairs, decoder.direction.target, lowercase=decoder.target_subwords.lowercase
    )._replace(
        parameters=sum(map(count_parameters, members)),
        int8_megabytes=sum(map(int8_megabytes, members)),
    )
