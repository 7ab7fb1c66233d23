"""A Hugging Face Marian checkpoint as one of our Transformers.

Two renumberings make it one, and change no result. The special pieces move to the front of the vocabulary.
And Marian's sinusoids have all sines before all cosines, so the model's dimensions are put in the order that
makes them the paper's.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import ConfigDict, Field

from nmtkit.convert.marian_files import Checkpoint
from nmtkit.convert.sinusoids import sinusoids
from nmtkit.errors import InputError
from nmtkit.settings import Settings
from nmtkit.store.directions import Direction
from nmtkit.store.model import LoadedModel
from nmtkit.store.search_settings import USUAL_LENGTH_RATIO, SearchSettings
from nmtkit.store.specs import DEFAULT_ARCHITECTURE, TransformerSpec
from nmtkit.store.weights import Array
from nmtkit.vocab import Vocabulary
from nmtkit.vocab.base import BOS
from nmtkit.vocab.marian import MODEL_FILE, UNUSED, Marian
from nmtkit.vocab.pretokenized import VOCABULARY_FILE

_NEVER = -10_000.0  # a logit that adds nothing to a softmax, and fits fp16


class _Config(Settings):
    """The keys that matter, with the defaults of transformers' MarianConfig."""

    model_config = ConfigDict(extra="ignore", protected_namespaces=())

    model_type: Literal["marian"]
    d_model: int = Field(1024, gt=0)
    encoder_layers: int = 12
    decoder_layers: int = 12
    encoder_attention_heads: int = 16
    decoder_attention_heads: int = 16
    encoder_ffn_dim: int = 4096
    decoder_ffn_dim: int = 4096
    activation_function: Literal["relu", "swish", "silu", "gelu"] = "gelu"
    dropout: float = 0.1
    scale_embedding: bool = False
    share_encoder_decoder_embeddings: bool = True
    max_position_embeddings: int = Field(1024, gt=1)
    decoder_start_token_id: int = 58100
    eos_token_id: int = 0
    num_beams: int | None = Field(None, gt=0, le=10_000)


class _Side(NamedTuple):
    subwords: Marian
    rows: list[int]
    """For each of our ids, the checkpoint's."""


def _side(checkpoint: Checkpoint, name: str, vocabulary: str, size: int, start: int | None) -> _Side:
    """`start` is the id that the decoder begins with. Without one, the padding takes its place."""
    ids = checkpoint.document(vocabulary)
    if not all(isinstance(index, int) and 0 <= index < size for index in ids.values()):
        raise InputError(f"{checkpoint.name}: {vocabulary} has ids beyond the model's {size:,} embeddings.")
    if missing := [piece for piece in ("<unk>", "</s>") if piece not in ids]:
        raise InputError(f"{checkpoint.name}: {vocabulary} lacks {missing[0]}.")
    names = {index: piece for piece, index in ids.items()}
    start = ids.get("<pad>", ids["</s>"]) if start is None else start
    if not 0 <= start < size:
        raise InputError(f"{checkpoint.name}: decoder_start_token_id {start} is not in the vocabulary.")
    # A start that is also a piece of text, or the end, gets a row of its own.
    padding = names.get(start) == "<pad>"
    rows = [ids["<unk>"], start, ids["</s>"]]
    rows += sorted(set(range(size)) - {ids["<unk>"], ids["</s>"], start if padding else -1})
    pieces = [names.get(row, f"{UNUSED}{row}>") for row in rows]
    pieces[BOS] = "<pad>" if padding else f"{UNUSED}start>"
    path = checkpoint.path(f"{name}.spm")
    try:
        files = {VOCABULARY_FILE: json.dumps(pieces, indent=0).encode(), MODEL_FILE: path.read_bytes()}
        subwords = Marian(files)
        subwords.encode(["."])
    except (RuntimeError, ValueError, OSError):
        raise InputError(f"{path} is not a SentencePiece model.") from None
    return _Side(subwords, rows)


def _layer(weights: dict[str, Array], stack: str, number: int, order: Array) -> Iterator[tuple[str, Array]]:
    def both(name: str) -> tuple[Array, Array]:
        return weights[f"{stack}.layers.{number}.{name}.weight"], weights[
            f"{stack}.layers.{number}.{name}.bias"
        ]

    reading = {
        "self_attention.qkv": [f"self_attn.{part}_proj" for part in "qkv"],
        "feed_forward.inner": ["fc1"],
    }
    writing = {
        "self_attention.out": "self_attn.out_proj",
        "around_self.norm": "self_attn_layer_norm",
        "feed_forward.outer": "fc2",
        "around_feed.norm": "final_layer_norm",
    }
    if stack == "decoder":
        reading["cross_attention.q"] = ["encoder_attn.q_proj"]
        reading["cross_attention.kv"] = ["encoder_attn.k_proj", "encoder_attn.v_proj"]
        writing["cross_attention.out"] = "encoder_attn.out_proj"
        writing["around_cross.norm"] = "encoder_attn_layer_norm"
    for ours, theirs in reading.items():
        weight, bias = map(np.concatenate, zip(*map(both, theirs), strict=True))
        yield from ((f"{ours}.weight", weight[:, order]), (f"{ours}.bias", bias))
    for ours, name in writing.items():
        weight, bias = both(name)
        yield from ((f"{ours}.weight", weight[order]), (f"{ours}.bias", bias[order]))


def _embeddings(weights: dict[str, Array], config: _Config) -> tuple[Array, Array]:
    """The source's and the target's. A file may keep a tied matrix under any of its names."""
    names = ["decoder.embed_tokens.weight", "lm_head.weight"]
    shared = config.share_encoder_decoder_embeddings
    names += ["shared.weight", "encoder.embed_tokens.weight"] * shared
    target, *copies = [weights[name] for name in names if name in weights] or [weights[names[0]]]
    if not all(np.array_equal(target, copy) for copy in copies):
        raise InputError("This model's output matrix is not tied to its embeddings, as our Transformer's is.")
    return target if shared else weights["encoder.embed_tokens.weight"], target


def _positions(weights: dict[str, Array], order: Array) -> dict[str, Array]:
    """Old files store the tables. They are kept if they are not the sinusoids, as after rounding to fp16."""
    names = {"source": "encoder.embed_positions.weight", "target": "decoder.embed_positions.weight"}
    tables = {
        f"{side}_positions.weight": weights[name][:, order] for side, name in names.items() if name in weights
    }
    for table in tables.values():
        if not np.allclose(table, sinusoids(len(table), len(order)), rtol=0, atol=1e-6):
            return tables
    return {}


def _spec(config: _Config, *, learned: bool) -> TransformerSpec:
    for size in ("attention_heads", "ffn_dim"):
        if getattr(config, f"encoder_{size}") != getattr(config, f"decoder_{size}"):
            raise InputError(f"This model's encoder_{size} and decoder_{size} differ. Ours share one.")
    settings = {
        **config.model_dump(include={"d_model", "encoder_layers", "decoder_layers", "dropout"}),
        "heads": config.encoder_attention_heads,
        "d_ff": config.encoder_ffn_dim,
        "activation": config.activation_function.replace("silu", "swish"),
        "scale_embeddings": config.scale_embedding,
        "output_bias": True,
    }
    tables = {"positions": "learned", "max_positions": config.max_position_embeddings}
    return TransformerSpec.parse(settings | (tables if learned else {}), str)


def _languages(name: str, tokenizer: dict[str, Any]) -> tuple[str, str]:
    """A model for many languages lists them all, so there the name's code for the group is taken."""
    named = re.search(r"opus-mt-(?:tc-\w+-)?(\w+)-(\w+)/*$", name)
    for pair in (
        f"{tokenizer.get('source_lang') or ''}-{tokenizer.get('target_lang') or ''}",
        named and "-".join(named.groups()),
    ):
        if (found := re.fullmatch(r"([A-Za-z]\w*)-([A-Za-z]\w*)", pair or "", re.ASCII)) and found[
            1
        ] != found[2]:
            return found[1], found[2]
    return "src", "tgt"


def import_marian(name: str, languages: tuple[str, str] | None) -> LoadedModel:
    checkpoint = Checkpoint(name)
    config = _Config.parse(checkpoint.document("config.json"), lambda key: f"{name}: config.json: {key}")
    try:
        return _convert(checkpoint, config, languages)
    except KeyError as error:
        raise InputError(f"{name} lacks the weights {error}, which its config.json calls for.") from None
    except (RuntimeError, IndexError, ValueError) as error:
        raise InputError(f"{name}: the weights do not fit config.json: {error!s:.300}") from None


def _convert(checkpoint: Checkpoint, config: _Config, languages: tuple[str, str] | None) -> LoadedModel:
    tokenizer = checkpoint.document("tokenizer_config.json", optional=True)
    generation = checkpoint.document("generation_config.json", optional=True)
    weights, shared = checkpoint.weights(), config.share_encoder_decoder_embeddings
    source_matrix, target_matrix = _embeddings(weights, config)
    start, separate = config.decoder_start_token_id, tokenizer.get("separate_vocabs")
    source = _side(checkpoint, "source", "vocab.json", len(source_matrix), start if shared else None)
    target = _side(
        checkpoint, "target", "target_vocab.json" if separate else "vocab.json", len(target_matrix), start
    )
    if target.rows[2] != config.eos_token_id:
        raise InputError(f"{checkpoint.name}: eos_token_id {config.eos_token_id} is not the id of </s>.")
    shared = shared and source.rows == target.rows

    places = np.arange(target_matrix.shape[1])
    order = places // 2 + places % 2 * ((len(places) + 1) // 2)
    state = _positions(weights, order)
    spec = _spec(config, learned=bool(state))
    state["embedding.weight"] = target_matrix[target.rows][:, order]
    if not shared:
        state["source_embedding.weight"] = source_matrix[source.rows][:, order]
    state["bias"] = weights.get("final_logits_bias", np.zeros(len(target_matrix), np.float32)).flatten()[
        target.rows
    ]
    if len(target.rows) > len(target_matrix):
        state["bias"][BOS] = _NEVER
    for stack, depth in (("encoder", config.encoder_layers), ("decoder", config.decoder_layers)):
        if any(name.startswith(f"{stack}.layers.{depth}.") for name in weights):
            raise RuntimeError(f"they have more than {depth} {stack} layers")
        for number in range(depth):
            state |= {
                f"{stack}.{number}.{key}": value for key, value in _layer(weights, stack, number, order)
            }

    languages = languages or _languages(checkpoint.name, tokenizer)
    vocabulary = Vocabulary(dict(zip(languages, (source.subwords, target.subwords), strict=True)), shared)
    # Marian divides by the length, to which an alpha of 1 comes nearest.
    beam = generation.get("num_beams") or config.num_beams
    search = SearchSettings.parse(
        {"beam": beam or 4, "length_penalty": 1, "max_length_ratio": USUAL_LENGTH_RATIO},
        lambda key: "num_beams",
    )
    longest = config.max_position_embeddings - 1
    directions = (Direction(*languages, target.subwords.template),)
    model = LoadedModel(
        {"arch": DEFAULT_ARCHITECTURE, **spec.model_dump()},
        state,
        vocabulary,
        directions,
        longest,
        longest,
        search,
    )
    if not model.fits_its_spec():
        raise RuntimeError("their shapes differ")
    return model
