"""Writing a Transformer in CTranslate2's format, and checking that it computes the same."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from nmtkit.errors import InputError, NmtkitError
from nmtkit.inference.likelihood import token_nlls
from nmtkit.models.base import pack_sources
from nmtkit.models.folder import Bundle
from nmtkit.models.search.beam import beam_search
from nmtkit.models.transformer import Transformer
from nmtkit.nn.positions import sinusoids
from nmtkit.store import formats
from nmtkit.store.documents import ExportDocument
from nmtkit.system.files import checksums, staged_folder
from nmtkit.system.log import logger
from nmtkit.vocab import BOS, EOS, UNK

_CHECKED_LENGTHS = (1, 4, 11, 24, 40)
_TOLERANCES = {"fp32": 1e-3, "int8": 2.0}  # a wrong layout is off by far more, and rounding by far less
_FEWEST_POSITIONS = 1024


def _library() -> Any:
    try:
        import ctranslate2
        import ctranslate2.specs
    except ImportError:
        raise InputError("Exporting needs CTranslate2. Install it with: pip install ctranslate2") from None
    return ctranslate2


def _exportable(bundle: Bundle) -> Transformer:
    model = bundle.model
    if not isinstance(model, Transformer):
        raise InputError(
            f"Only an encoder-decoder Transformer can be exported, and this is {bundle.spec.arch}."
        )
    config = model.config
    d_model, heads, d_k, d_v = config.attention_sizes
    obstacles = {
        "the constraint that makes a parser's output a tree": bundle.task.constrains,
        f"model.attention_window={config.attention_window}": config.attention_window,
        "model.positions=alibi, in an encoder": config.positions == "alibi",
        "model.d_k and model.d_v other than d_model / heads": not heads * d_k == heads * d_v == d_model,
    }
    if found := [name for name, present in obstacles.items() if present]:
        raise InputError(f"CTranslate2 cannot express {', or '.join(found)}.")
    return model


def _array(tensor: torch.Tensor) -> Any:
    return tensor.detach().numpy().copy()  # it quantizes in place


def _set_norm(spec: Any, norm: Any) -> None:
    spec.gamma, spec.beta = _array(norm.weight), _array(norm.bias)


def _set_sub_layer(spec: Any, residual: Any, *pairs: tuple[Any, nn.Linear]) -> None:
    _set_norm(spec.layer_norm, residual.norm)
    for linear, ours in pairs:
        linear.weight, linear.bias = _array(ours.weight), _array(ours.bias)


def _set_layer(spec: Any, layer: Any) -> None:
    own, feed = layer.self_attention, layer.feed_forward
    linears = zip(spec.self_attention.linear, (own.qkv, own.out), strict=True)
    _set_sub_layer(spec.self_attention, layer.around_self, *linears)
    _set_sub_layer(
        spec.ffn, layer.around_feed, (spec.ffn.linear_0, feed.inner), (spec.ffn.linear_1, feed.outer)
    )
    if hasattr(own.relation, "to_keys"):
        spec.self_attention.relative_position_keys = _array(own.relation.to_keys.weight)
        spec.self_attention.relative_position_values = _array(own.relation.to_values.weight)
    if cross := getattr(layer, "cross_attention", None):
        linears = zip(spec.attention.linear, (cross.q, cross.kv, cross.out), strict=True)
        _set_sub_layer(spec.attention, layer.around_cross, *linears)


def _specification(bundle: Bundle, model: Transformer) -> Any:
    specs, config = _library().specs, model.config
    options = {
        "num_heads": config.heads,
        "pre_norm": config.norm == "pre",
        "activation": specs.Activation[config.activation.upper()],
        "relative_position": config.positions == "relative",
        "rotary_dim": 0 if config.positions == "rotary" else None,  # 0 is the whole head
    }
    encoder = specs.TransformerEncoderSpec(config.encoder_layers, **options)
    decoder = specs.TransformerDecoderSpec(config.decoder_layers, **options)
    encoder.embeddings[0].weight = _array((model.source_embedding or model.embedding).weight)
    decoder.embeddings.weight, decoder.projection.weight = (_array(model.embedding.weight) for _ in range(2))
    if model.output_bias is not None:
        decoder.projection.bias = _array(model.output_bias)
    length = max(_FEWEST_POSITIONS, bundle.max_length + bundle.search.max_extra_tokens + 1)
    for stack, layers, learned, norm in (
        (encoder, model.encoder, model.source_positions, model.encoder_norm),
        (decoder, model.decoder, model.target_positions, model.decoder_norm),
    ):
        stack.scale_embeddings = config.scale_embeddings
        if learned or config.positions == "sinusoidal":  # its own sinusoids are not the paper's
            table = learned.weight if learned else sinusoids(length, config.d_model, bundle.device)[:length]
            stack.position_encodings.encodings = _array(table)
        elif hasattr(stack, "position_encodings"):
            del stack.position_encodings
        if config.norm == "pre":
            _set_norm(stack.layer_norm, norm)
        for spec, layer in zip(stack.layer, layers, strict=True):
            _set_layer(spec, layer)

    whole, pieces = specs.TransformerSpec(encoder, decoder), bundle.target_subwords.pieces
    whole.register_source_vocabulary(bundle.source_subwords.pieces)
    whole.register_target_vocabulary(pieces)
    whole.config.add_source_eos, whole.config.layer_norm_epsilon = True, 1e-5
    whole.config.unk_token, whole.config.eos_token = pieces[UNK], pieces[EOS]
    whole.config.bos_token = whole.config.decoder_start_token = pieces[BOS]
    return whole


def _write(bundle: Bundle, model: Transformer, folder: Path, quantize: str | None) -> None:
    whole = _specification(bundle, model)
    whole.validate()
    whole.optimize(quantization=quantize)
    whole.save(str(folder))


@torch.inference_mode()
def _differences(bundle: Bundle, folder: Path) -> Any:
    """Those of the log-probabilities of each token of our translations, for sentences of random pieces."""
    source, target, rng = bundle.source_subwords, bundle.target_subwords, np.random.default_rng(0)
    lengths = [min(length, bundle.max_length) for length in _CHECKED_LENGTHS]
    sources = [rng.integers(EOS + 1, len(source), length).tolist() for length in lengths]
    stepper = bundle.model.start(pack_sources(sources))
    greedy = bundle.search.override(str, beam=1)
    outputs = [best.tokens for (best,) in beam_search(stepper, lengths, greedy, bundle.device, target.bans)]
    ours = -torch.cat(token_nlls([bundle], list(zip(sources, outputs, strict=True)))).numpy()
    scored = (
        _library()
        .Translator(str(folder))
        .score_batch(
            [[source.pieces[index] for index in ids] for ids in sources],
            [[target.pieces[index] for index in ids] for ids in outputs],
        )
    )
    return abs(np.concatenate([result.log_probs for result in scored]) - ours)


def export_ctranslate2(bundle: Bundle, out: Path, quantize: str | None) -> None:
    model = _exportable(bundle)
    _library()
    formats.EXPORT.check_replaceable(out)
    with staged_folder(out) as folder:
        # fp32 is always checked, because rounding to int8 could hide a mistake.
        for precision in dict.fromkeys((None, quantize)):
            _write(bundle, model, folder, precision)
            differences = _differences(bundle, folder)
            name, difference = (precision, differences.mean()) if precision else ("fp32", differences.max())
            measure = "on average" if precision else "at most"
            finding = f"log-probabilities differ from ours by {difference:.2g} {measure}"
            if not difference <= _TOLERANCES[name]:
                raise NmtkitError(
                    f"In CTranslate2 {_library().__version__}, in {name}, {finding}. Nothing was written."
                )
            logger.info(f"On {len(_CHECKED_LENGTHS)} sentences in {name}, {finding}")
        bundle.vocabulary.save(folder)
        described: ExportDocument = {
            "source": bundle.source,
            "target": bundle.target,
            "subwords": bundle.vocabulary.describe(),
            "checksums": checksums(folder),
        }
        formats.EXPORT.write(folder, described)
