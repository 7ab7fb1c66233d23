"""The metrics that match each token with the most similar one of another text: BERTScore and `similarity`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from nmtkit.metrics.encoder import Encoder, Settings, read_config
from nmtkit.metrics.neural import Case, NeuralMetric
from nmtkit.metrics.sources import ModelSource
from nmtkit.text.checks import check_copy, own_share

_BERTSCORE_LAYERS = {
    "roberta-base": 10,
    "roberta-large": 17,
    "xlm-roberta-large": 17,
    "bert-base-chinese": 8,
    "distilbert-base-uncased": 5,
    "distilbert-base-multilingual-cased": 5,
    "deberta-xlarge-mnli": 40,
}
"""Those that Zhang et al. (2020) chose, where that is not the layer at three quarters of the depth."""
_RIVAL_WEIGHT = 0.5
_LONGEST_NAME = 3  # words
_LEAST_OWN_SHARE = 0.3  # of a translation's letters. With less, it is partly a copy
_COPY_FACTOR = 0.4


def _cosines(hypothesis: Tensor, other: Tensor) -> Tensor:
    return torch.nn.functional.normalize(hypothesis) @ torch.nn.functional.normalize(other).T


def _f1(cosines: Tensor, coverage: Callable[[Tensor], float]) -> float:
    """`coverage` says how well the rows are matched. The special tokens at the ends can only be matches."""
    if min(cosines.shape) <= 2:
        return 0.0
    precision, recall = coverage(cosines), coverage(cosines.T)
    return 2 * precision * recall / (precision + recall) if precision + recall else 0.0


def _mean_match(cosines: Tensor) -> float:
    return float(cosines.amax(1)[1:-1].mean())


def _strict_match(cosines: Tensor) -> float:
    """One bad word spoils a translation, so this is by the root mean square of the distances.

    A token's match counts for less if another token suits that one better.
    """
    best, partners = cosines.max(1)
    matches = best - _RIVAL_WEIGHT * (cosines.amax(0)[partners] - best)
    return 1 - float((1 - matches[1:-1].clamp(0, 1)).square().mean().sqrt())


def _copy_factor(source: str, hypothesis: str) -> float:
    """To an encoder, nothing is more like a source than its copy."""
    if len(source.split()) <= _LONGEST_NAME and not check_copy(source, hypothesis):
        return 1.0
    return _COPY_FACTOR + (1 - _COPY_FACTOR) * min(1, own_share(source, hypothesis) / _LEAST_OWN_SHARE)


class _Loaded(NamedTuple):
    encoder: Encoder
    description: str


class _MatchingMetric(NeuralMetric):
    default_model: ClassVar[str]
    fastest_precision: ClassVar[str]

    def __init__(self, model: str | None, settings: Settings) -> None:
        super().__init__(settings)
        self._model = model or self.default_model

    def _layer(self, name: str, config: Any) -> int:
        return int(config.num_hidden_layers)

    @functools.cached_property
    def _loaded(self) -> _Loaded:
        source = ModelSource(self._model, "config.json")
        config = read_config(source.folder)
        source.fetch_tokenizer()
        identity = source.identity(source.fetch_weights())
        config.num_hidden_layers = self._layer(source.name, config)  # the layers above it are never run
        encoder = Encoder(source.folder, config, self._settings, fastest=self.fastest_precision)
        return _Loaded(
            encoder, f"model:{identity}|layer:{config.num_hidden_layers}|precision:{encoder.precision}"
        )

    def _describe(self) -> str:
        return self._loaded.description

    def _states(self, texts: Sequence[str]) -> dict[str, Tensor]:
        encoder = self._loaded.encoder
        ids = encoder.tokenized(texts)
        states = encoder.encode(ids.values(), lambda layers: layers[-1].to("cpu", torch.float32, copy=True))
        return {text: states[own] for text, own in ids.items()}


class BertScore(_MatchingMetric):
    """The F1 of Zhang et al. (2020), without weights or rescaling. The best reference counts."""

    name = "bertscore"
    default_model = "google-bert/bert-base-multilingual-cased"
    fastest_precision = "int8"

    def _layer(self, name: str, config: Any) -> int:
        usual = round(0.75 * config.num_hidden_layers)
        return min(_BERTSCORE_LAYERS.get(name.rpartition("/")[2], usual), int(config.num_hidden_layers))

    def _scores(self, cases: Sequence[Case]) -> list[float]:
        states = self._states([text for case in cases for text in (case.hypothesis, *case.references)])
        return [
            max(
                _f1(_cosines(states[case.hypothesis], states[reference]), _mean_match)
                for reference in case.references
            )
            for case in cases
        ]


class Similarity(_MatchingMetric):
    """How much of a source's meaning its translation has, by a multilingual encoder."""

    name = "similarity"
    default_model = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    fastest_precision = "int8"

    @property
    def reads_sources(self) -> bool:
        return True

    @property
    def reads_references(self) -> bool:
        return False

    def _scores(self, cases: Sequence[Case]) -> list[float]:
        states = self._states([text for case in cases for text in (case.hypothesis, case.source)])
        return [
            _f1(_cosines(states[case.hypothesis], states[case.source]), _strict_match)
            * _copy_factor(case.source, case.hypothesis)
            for case in cases
        ]
