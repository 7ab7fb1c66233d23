"""Writing a Transformer in CTranslate2's format, and checking that it computes the same."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nmtkit.convert.sinusoids import sinusoids
from nmtkit.errors import InputError, NmtkitError
from nmtkit.search.options import DecodeOptions
from nmtkit.search.request import Hypothesis, Request
from nmtkit.search.rules import Rules
from nmtkit.store import formats
from nmtkit.store.model import LoadedModel
from nmtkit.store.specs import TransformerSpec
from nmtkit.store.weights import Array
from nmtkit.system.files import checksums, staged_folder
from nmtkit.system.log import logger
from nmtkit.tasks import TASKS

_CHECKED_LENGTHS = (1, 4, 11, 24, 40)
_TOLERANCES = {"fp32": 1e-3, "int8": 2.0}  # a wrong layout is off by far more, and rounding by far less
_FEWEST_POSITIONS = 1024

Decode = Callable[[Sequence[Request]], list[list[Hypothesis]]]
"""Runs requests on our own copy of the model."""


def _library() -> Any:
    try:
        import ctranslate2
        import ctranslate2.specs
    except ImportError:
        raise InputError("Exporting needs CTranslate2. Install it with: pip install ctranslate2") from None
    return ctranslate2


def _exportable_spec(model: LoadedModel) -> TransformerSpec:
    spec = model.spec
    if not isinstance(spec, TransformerSpec):
        raise InputError(f"Only an encoder-decoder Transformer can be exported, and this is {model.arch}.")
    d_model, heads, d_k, d_v = spec.attention_sizes
    obstacles = {
        "the rule that makes a parser's output a tree": TASKS[model.task].writes_trees,
        f"model.attention_window={spec.attention_window}": spec.attention_window,
        "model.positions=alibi, in an encoder": spec.positions == "alibi",
        "model.d_k other than model.d_v": d_k != d_v,
        "rotary or relative positions with heads of a size other than d_model / heads": (
            spec.positions in ("rotary", "relative") and heads * d_k != d_model
        ),
        "a language token after the source": any(
            len(entry.template.source_suffix) > 1 for entry in model.directions.entries
        ),
    }
    if found := [name for name, present in obstacles.items() if present]:
        raise InputError(f"CTranslate2 cannot express {', or '.join(found)}.")
    return spec


class _Filler:
    """Copies our named weights into CTranslate2's description of a model."""

    def __init__(self, model: LoadedModel, spec: TransformerSpec) -> None:
        self._model = model
        self._spec = spec

    def array(self, name: str) -> Array:
        return np.array(self._model.weights[name])  # a copy, because CTranslate2 quantizes in place

    def norm(self, theirs: Any, name: str) -> None:
        theirs.gamma = self.array(f"{name}.weight")
        if self._spec.norm_kind == "layer":
            theirs.beta = self.array(f"{name}.bias") if self._spec.biases else np.zeros_like(theirs.gamma)

    def linears(self, theirs: Sequence[Any], module: str, *names: str) -> None:
        for linear, name in zip(theirs, names, strict=True):
            linear.weight = self.array(f"{module}.{name}.weight")
            if self._spec.biases:
                linear.bias = self.array(f"{module}.{name}.bias")

    def layer(self, theirs: Any, name: str) -> None:
        attention, ffn = theirs.self_attention, theirs.ffn
        self.norm(attention.layer_norm, f"{name}.around_self.norm")
        self.linears(attention.linear, f"{name}.self_attention", "qkv", "out")
        self.norm(ffn.layer_norm, f"{name}.around_feed.norm")
        self.linears((ffn.linear_0, ffn.linear_1), f"{name}.feed_forward", "inner", "outer")
        if self._spec.gated:
            ffn.linear_0.weight, ffn.linear_0_noact.weight = np.split(ffn.linear_0.weight, 2)
            if self._spec.biases:
                ffn.linear_0.bias, ffn.linear_0_noact.bias = np.split(ffn.linear_0.bias, 2)
        if self._spec.positions == "bucketed":
            attention.relative_attention_bias = self.array(f"{name.partition('.')[0]}_position_bias.weight")
            attention.relative_attention_max_distance = np.int32(self._spec.max_bucket_distance)
        if self._spec.positions == "relative":
            attention.relative_position_keys = self.array(f"{name}.self_attention.relation.to_keys.weight")
            attention.relative_position_values = self.array(
                f"{name}.self_attention.relation.to_values.weight"
            )
        if name.startswith("decoder"):
            self.norm(theirs.attention.layer_norm, f"{name}.around_cross.norm")
            self.linears(theirs.attention.linear, f"{name}.cross_attention", "q", "kv", "out")

    def stack(self, theirs: Any, name: str, side: str) -> None:
        model, spec = self._model, self._spec
        theirs.scale_embeddings = spec.scale_embeddings
        if spec.positions == "learned":
            theirs.position_encodings.encodings = self.array(f"{side}_positions.weight")
        elif spec.positions == "sinusoidal":  # its own sinusoids are not the paper's
            length = max(_FEWEST_POSITIONS, model.search.max_output_length(model.max_length) + 1)
            theirs.position_encodings.encodings = sinusoids(length, spec.d_model)
        elif hasattr(theirs, "position_encodings"):
            del theirs.position_encodings
        if spec.embedding_norm:
            self.norm(theirs.layernorm_embedding, f"{name}_embedding_norm")
        if spec.norm == "pre":
            self.norm(theirs.layer_norm, f"{name}_norm")
        for number, layer in enumerate(theirs.layer):
            self.layer(layer, f"{name}.{number}")


def _their_model(model: LoadedModel, spec: TransformerSpec) -> Any:
    specs = _library().specs
    options = {
        "num_heads": spec.heads,
        "pre_norm": spec.norm == "pre",
        "activation": specs.Activation[
            "GELUTanh" if spec.activation == "gelu-tanh" else spec.activation.upper()
        ],
        "ffn_glu": spec.gated,
        "rms_norm": spec.norm_kind == "rms",
        "layernorm_embedding": spec.embedding_norm,
        "head_dim": spec.attention_sizes[2],
        "relative_position": spec.positions == "relative",
        "relative_attention_bias": spec.positions == "bucketed",
        "rotary_dim": 0 if spec.positions == "rotary" else None,  # 0 is the whole head
    }
    encoder = specs.TransformerEncoderSpec(spec.encoder_layers, **options)
    decoder = specs.TransformerDecoderSpec(spec.decoder_layers, **options)
    fill = _Filler(model, spec)
    fill.stack(encoder, "encoder", "source")
    fill.stack(decoder, "decoder", "target")
    encoder.embeddings[0].weight = fill.array(
        "source_embedding.weight" if model.sizes.source else "embedding.weight"
    )
    decoder.embeddings.weight = fill.array("embedding.weight")
    decoder.projection.weight = fill.array("embedding.weight" if spec.tie_embeddings else "output.weight")
    decoder.projection.weight *= spec.output_scale
    if spec.output_bias:
        decoder.projection.bias = fill.array("bias")

    whole = specs.TransformerSpec(encoder, decoder)
    target, template = model.target_subwords, model.direction.template
    whole.register_source_vocabulary(model.source_subwords.pieces)
    whole.register_target_vocabulary(target.pieces)
    whole.config.add_source_eos = True
    whole.config.layer_norm_epsilon = spec.norm_epsilon
    whole.config.unk_token = target.pieces[target.unknown]
    whole.config.eos_token = target.pieces[template.end]
    whole.config.bos_token = whole.config.decoder_start_token = target.pieces[template.target_prefix[0]]
    return whole


def _write(model: LoadedModel, spec: TransformerSpec, folder: Path, quantize: str | None) -> None:
    whole = _their_model(model, spec)
    whole.validate()
    whole.optimize(quantization=quantize)
    whole.save(str(folder))


def _our_results(model: LoadedModel, decode: Decode) -> list[tuple[list[int], Hypothesis]]:
    """Sentences of random pieces, each with our greedy translation and its tokens' log-probabilities."""
    source, target = model.source_subwords, model.target_subwords
    template = model.directions.example.template
    ordinary = np.setdiff1d(
        np.arange(len(source)), [*source.banned, *model.banned, *template.encoder_input([])]
    )
    rng = np.random.default_rng(0)
    sources = [rng.choice(ordinary, min(length, model.max_length)).tolist() for length in _CHECKED_LENGTHS]
    greedy = DecodeOptions(beam=1)
    requests = [
        Request(ids, template, Rules(len(ids), target.banned, target.blank), greedy) for ids in sources
    ]
    forced = [
        request._replace(rules=Rules(len(best.tokens), forced=best.tokens))
        for request, (best,) in zip(requests, decode(requests), strict=True)
    ]
    return [(ids, scored) for ids, (scored,) in zip(sources, decode(forced), strict=True)]


def _differences(model: LoadedModel, ours: list[tuple[list[int], Hypothesis]], folder: Path) -> Array:
    """For each token of our translations, how far CTranslate2's log-probability is from ours."""
    template = model.directions.example.template
    forced = template.target_prefix[1:]
    sources = [
        [model.source_subwords.pieces[index] for index in (*template.source_prefix, *ids)] for ids, _ in ours
    ]
    targets = [
        [model.target_subwords.pieces[index] for index in (*forced, *output.tokens)] for _, output in ours
    ]
    theirs = _library().Translator(str(folder)).score_batch(sources, targets)
    our_log_probs = np.concatenate([output.token_log_probs or [] for _, output in ours])
    differences: Array = abs(
        np.concatenate([result.log_probs[len(forced) :] for result in theirs]) - our_log_probs
    )
    return differences


def export_ctranslate2(model: LoadedModel, decode: Decode, out: Path, quantize: str | None) -> None:
    spec = _exportable_spec(model)
    version = _library().__version__
    formats.EXPORT.check_replaceable(out)
    ours = _our_results(model, decode)
    with staged_folder(out) as folder:
        # fp32 is always checked, because rounding to int8 could hide a mistake.
        for precision in dict.fromkeys(("fp32", quantize or "fp32")):
            exact = precision == "fp32"
            _write(model, spec, folder, None if exact else precision)
            differences = _differences(model, ours, folder)
            difference = differences.max() if exact else differences.mean()
            measure = "at most" if exact else "on average"
            finding = f"log-probabilities differ from ours by {difference:.2g} {measure}"
            if not difference <= _TOLERANCES[precision]:
                raise NmtkitError(
                    f"In CTranslate2 {version}, in {precision}, {finding}. Nothing was written."
                )
            logger.info(f"On {len(_CHECKED_LENGTHS)} sentences in {precision}, {finding}")
        model.vocabulary.save(folder)
        formats.EXPORT.write(
            folder,
            {
                **model.directions.dump(),
                "subwords": model.vocabulary.describe(),
                "checksums": checksums(folder),
            },
        )
