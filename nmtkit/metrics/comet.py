"""COMET (Rei et al., 2020), from its own checkpoints: an encoder, a mix of its layers, and a regressor."""

import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import torch
from pydantic import BaseModel, ValidationError
from torch import Tensor

from nmtkit.errors import InputError
from nmtkit.formats.syntax.yaml import read_yaml
from nmtkit.metrics.encoder import Encoder, Ids, Settings, read_config
from nmtkit.metrics.neural import Case, NeuralMetric
from nmtkit.metrics.sources import ModelSource
from nmtkit.models.pickled import read_checkpoint

WITH_REFERENCES = "Unbabel/wmt22-comet-da"
WITHOUT_REFERENCES = "Unbabel/wmt22-cometkiwi-da"
_ACTIVATIONS = {"tanh": torch.tanh, "sigmoid": torch.sigmoid, "relu": torch.relu}
_SENTENCE_TOKENS = 510


class _Hyperparameters(BaseModel):
    """Those of hparams.yaml that a score depends on, with COMET's defaults."""

    class_identifier: Literal["regression_metric", "referenceless_regression_metric", "unified_metric"]
    encoder_model: Literal["XLM-RoBERTa", "MiniLM"] = "XLM-RoBERTa"
    pretrained_model: str = "xlm-roberta-large"
    layer: int | Literal["mix"] = "mix"
    sent_layer: int | Literal["mix"] = "mix"
    pool: Literal["avg", "cls", "max"] = "avg"
    layer_transformation: Literal["softmax", "sparsemax", "sparsemax_patch"] = "softmax"
    layer_norm: bool = True
    activations: Literal["Tanh", "Sigmoid"] = "Tanh"
    final_activation: Literal["Tanh", "Sigmoid"] | None = None
    input_segments: list[Literal["mt", "src", "ref"]] = ["mt", "src", "ref"]
    word_level_training: bool = False

    @property
    def is_unified(self) -> bool:
        """Whether the encoder reads the texts joined, and not one by one."""
        return self.class_identifier == "unified_metric"


def sparsemax(scores: Tensor) -> Tensor:
    """The nearest probability distribution (Martins and Astudillo, 2016)."""
    thresholds = (scores.sort(descending=True).values.cumsum(0) - 1) / torch.arange(1, len(scores) + 1)
    return (scores - thresholds.max()).clamp(min=0)


def _under(weights: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): weight for name, weight in weights.items() if name.startswith(prefix)}


class _Model:
    def __init__(self, source: ModelSource, settings: _Hyperparameters, running: Settings) -> None:
        self._settings = settings
        path = source.require("checkpoints/model.ckpt")
        self.identity = source.identity(path)
        checkpoint = read_checkpoint(path)
        saved = checkpoint.get("state_dict")
        weights = (
            {name: value for name, value in saved.items() if isinstance(value, Tensor)}
            if isinstance(saved, dict)
            else {}
        )
        head = _under(weights, "estimator.ff.")
        if not (head and _under(weights, "encoder.model.")):
            raise InputError(f"{path} does not have the weights of a COMET model.")
        base = ModelSource(settings.pretrained_model, "config.json")
        base.fetch_tokenizer()
        # No published checkpoint has been compared in int8, so that is left for the user to choose.
        self.encoder = Encoder(
            base.folder,
            read_config(base.folder),
            running,
            fastest="fp32",
            weights=_under(weights, "encoder.model."),
        )
        numbers = sorted({int(name.partition(".")[0]) for name in head})
        self._head = [
            (head[f"{number}.weight"].float(), head[f"{number}.bias"].float()) for number in numbers
        ]
        layer = settings.sent_layer if settings.is_unified else settings.layer
        self._mix = (
            {layer: 1.0}
            if isinstance(layer, int)
            else self._read_mix(_under(weights, "layerwise_attention."), checkpoint)
        )
        self._normalizes = settings.layer_norm and layer == "mix"

    def _read_mix(self, weights: Mapping[str, Tensor], checkpoint: Mapping[str, Any]) -> dict[int, float]:
        """The factor of each layer that counts."""
        parameters = _under(weights, "scalar_parameters.")
        scores = torch.cat([parameters[str(layer)] for layer in range(len(parameters))]).float()
        # Unified models from the time of Lightning 1 were trained with softmax, whatever their settings say.
        is_old = re.match(r"[01]\.", str(checkpoint.get("pytorch-lightning_version")))
        is_sparse = self._settings.layer_transformation == "sparsemax" and not (
            self._settings.is_unified and is_old
        )
        factors = float(weights["gamma"]) * (sparsemax(scores) if is_sparse else scores.softmax(0))
        return {layer: factor for layer, factor in enumerate(factors.tolist()) if factor}

    def _pool(self, layers: Sequence[Tensor]) -> Tensor:
        mixed = torch.zeros(())
        for layer, factor in self._mix.items():
            states = layers[layer].float()
            if self._normalizes:  # over the whole sentence, and not for each token
                states = torch.nn.functional.layer_norm(states, states.shape, eps=1e-12)
            mixed = mixed + factor * states
        if self._settings.is_unified or self._settings.pool == "cls":
            return mixed[0].to("cpu", copy=True)
        return (mixed.mean(0) if self._settings.pool == "avg" else mixed.amax(0)).cpu()

    def _vectors(self, sentences: Sequence[Ids]) -> Tensor:
        vectors = self.encoder.encode(sentences, self._pool)
        return torch.stack([vectors[ids] for ids in sentences])

    def _estimate(self, features: Tensor) -> Tensor:
        last = self._settings.final_activation
        for number, (weight, bias) in enumerate(self._head, 1):
            features = torch.nn.functional.linear(features, weight, bias)
            if activation := last if number == len(self._head) else self._settings.activations:
                features = _ACTIVATIONS[activation.lower()](features)
        return features[:, 0]

    def scores(self, rows: Sequence[Sequence[str]]) -> Tensor:
        """Each row has a translation, and then its source, its reference or both, in that order."""
        ids = self.encoder.tokenized((text for row in rows for text in row), _SENTENCE_TOKENS)
        if self._settings.is_unified:
            choices = [(0, 1), (0, 2), (0, 1, 2)] if len(rows[0]) == 3 else [(0, 1)]
            joined = [self._joined([ids[row[part]] for part in choice]) for row in rows for choice in choices]
            return self._estimate(self._vectors(joined)).view(len(rows), -1).mean(1)
        vectors = self._vectors([ids[text] for row in rows for text in row])
        translation, *others = vectors.view(len(rows), len(rows[0]), -1).unbind(1)
        comparisons = [
            part for other in others[::-1] for part in (translation * other, (translation - other).abs())
        ]
        return self._estimate(torch.cat([translation, others[-1], *comparisons], 1))

    def _joined(self, sentences: Sequence[Ids]) -> Ids:
        """XLM-R has two end tokens between sentences."""
        first, *others = sentences
        ids = [*first, *(token for other in others for token in (other[-1], *other[1:]))]
        return self.encoder.shortened(ids, keeps_end=False)


class Comet(NeuralMetric):
    """With several references, it scores the mean."""

    name = "comet"

    def __init__(self, model: str | None, settings: Settings, *, has_references: bool) -> None:
        super().__init__(settings)
        self._name = model or (WITH_REFERENCES if has_references else WITHOUT_REFERENCES)
        self._has_references = has_references

    @functools.cached_property
    def _source(self) -> ModelSource:
        return ModelSource(self._name, "hparams.yaml")

    @functools.cached_property
    def _hyperparameters(self) -> _Hyperparameters:
        path = self._source.require("hparams.yaml")
        try:
            settings = _Hyperparameters.model_validate(read_yaml(path).value)
        except ValidationError as error:
            fault = error.errors()[0]
            name = ".".join(map(str, fault["loc"][:1]))
            raise InputError(
                f"{path} is not of a COMET model that nmtkit runs. {name}: {fault['msg']}."
            ) from None
        if settings.word_level_training:
            raise InputError(f"{self._name} also scores error spans, as XCOMET does, which nmtkit cannot.")
        return settings

    @property
    def reads_sources(self) -> bool:
        return not self._hyperparameters.is_unified or "src" in self._hyperparameters.input_segments

    @property
    def reads_references(self) -> bool:
        settings = self._hyperparameters
        if not settings.is_unified:
            return settings.class_identifier == "regression_metric"
        return "ref" in settings.input_segments and (self._has_references or not self.reads_sources)

    @functools.cached_property
    def _model(self) -> _Model:
        return _Model(self._source, self._hyperparameters, self._settings)

    def _describe(self) -> str:
        return f"model:{self._model.identity}|precision:{self._model.encoder.precision}"

    def _scores(self, cases: Sequence[Case]) -> list[float]:
        rows = [
            [case.hypothesis, *[case.source][: self.reads_sources], *reference]
            for case in cases
            for reference in [[text] for text in case.references] or [[]]
        ]
        scores: list[float] = self._model.scores(rows).view(len(cases), -1).mean(1).tolist()
        return scores
