"""The families of published models, each as a table from its config and weight names to our spec."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from pydantic import ConfigDict, Field

from nmtkit.errors import InputError
from nmtkit.settings import Settings

_ACTIVATIONS = {"relu": "relu", "swish": "swish", "silu": "swish", "gelu": "gelu", "gelu_new": "gelu-tanh"}

Names = Mapping[str, str]
"""From our name for a module to theirs.

`{stack}` is `encoder` or `decoder`, and `{n}` is a layer's number. `[q|k|v]` stacks three of their matrices.
"""


class Family(Settings):
    """The keys of a config.json that matter. Their defaults are those of transformers."""

    model_config = ConfigDict(extra="ignore", protected_namespaces=())

    names: ClassVar[Names]
    sentencepiece_files: ClassVar[tuple[str, ...]] = ()

    model_type: str
    vocab_size: int = Field(gt=3, le=2**24)
    tie_word_embeddings: bool = True

    def settings(self) -> dict[str, Any]:
        """The fields of our spec that follow from the config."""
        raise NotImplementedError

    @property
    def max_tokens(self) -> int:
        """The longest sentence that the model was made for, with its special tokens."""
        raise NotImplementedError


class T5(Family):
    """Also Flan-T5 and MADLAD-400."""

    names: ClassVar[Names] = {
        "{stack}.{n}.self_attention.qkv": "{stack}.block.{n}.layer.0.SelfAttention.[q|k|v]",
        "{stack}.{n}.self_attention.out": "{stack}.block.{n}.layer.0.SelfAttention.o",
        "{stack}.{n}.around_self.norm": "{stack}.block.{n}.layer.0.layer_norm",
        "decoder.{n}.cross_attention.q": "decoder.block.{n}.layer.1.EncDecAttention.q",
        "decoder.{n}.cross_attention.kv": "decoder.block.{n}.layer.1.EncDecAttention.[k|v]",
        "decoder.{n}.cross_attention.out": "decoder.block.{n}.layer.1.EncDecAttention.o",
        "decoder.{n}.around_cross.norm": "decoder.block.{n}.layer.1.layer_norm",
        "encoder.{n}.feed_forward.inner": "encoder.block.{n}.layer.1.DenseReluDense.wi",
        "encoder.{n}.feed_forward.outer": "encoder.block.{n}.layer.1.DenseReluDense.wo",
        "encoder.{n}.around_feed.norm": "encoder.block.{n}.layer.1.layer_norm",
        "decoder.{n}.feed_forward.inner": "decoder.block.{n}.layer.2.DenseReluDense.wi",
        "decoder.{n}.feed_forward.outer": "decoder.block.{n}.layer.2.DenseReluDense.wo",
        "decoder.{n}.around_feed.norm": "decoder.block.{n}.layer.2.layer_norm",
        "{stack}_norm": "{stack}.final_layer_norm",
        "{stack}_position_bias": "{stack}.block.0.layer.0.SelfAttention.relative_attention_bias",
    }
    sentencepiece_files = ("spiece.model",)

    d_model: int = Field(512, gt=0)
    d_kv: int = 64
    d_ff: int = 2048
    num_layers: int = 6
    num_decoder_layers: int | None = None
    num_heads: int = 8
    relative_attention_num_buckets: int = 32
    relative_attention_max_distance: int = 128
    dropout_rate: float = 0.1
    layer_norm_epsilon: float = 1e-6
    feed_forward_proj: Literal["relu", "gelu", "gated-gelu", "gated-relu", "gated-silu"] = "relu"
    scale_decoder_outputs: bool | None = None
    n_positions: int = Field(512, gt=32)
    task_specific_params: dict[str, dict[str, Any]] | None = None

    @property
    def scales_outputs(self) -> bool:
        return self.tie_word_embeddings if self.scale_decoder_outputs is None else self.scale_decoder_outputs

    def settings(self) -> dict[str, Any]:
        activation = "gelu_new" if self.feed_forward_proj == "gated-gelu" else self.feed_forward_proj
        return {
            "encoder_layers": self.num_layers,
            "decoder_layers": self.num_decoder_layers or self.num_layers,
            "d_model": self.d_model,
            "d_ff": self.d_ff,
            "heads": self.num_heads,
            "d_k": self.d_kv,
            "d_v": self.d_kv,
            "dropout": self.dropout_rate,
            "activation": _ACTIVATIONS[activation.removeprefix("gated-")],
            "gated": self.feed_forward_proj.startswith("gated-"),
            "biases": False,
            "norm": "pre",
            "norm_kind": "rms",
            "norm_epsilon": self.layer_norm_epsilon,
            "positions": "bucketed",
            "position_buckets": self.relative_attention_num_buckets,
            "max_bucket_distance": self.relative_attention_max_distance,
            "scale_embeddings": False,
            "scale_outputs": self.scales_outputs,
        }

    @property
    def max_tokens(self) -> int:
        return self.n_positions


class MT5(T5):
    d_ff: int = 1024
    num_layers: int = 8
    num_heads: int = 6
    feed_forward_proj: Literal["relu", "gelu", "gated-gelu", "gated-relu", "gated-silu"] = "gated-gelu"

    @property
    def scales_outputs(self) -> bool:
        return False


class Bart(Family):
    """Marian, M2M100 and mBART name their keys and weights as BART does."""

    names: ClassVar[Names] = {
        "{stack}.{n}.self_attention.qkv": "{stack}.layers.{n}.self_attn.[q|k|v]_proj",
        "{stack}.{n}.self_attention.out": "{stack}.layers.{n}.self_attn.out_proj",
        "{stack}.{n}.around_self.norm": "{stack}.layers.{n}.self_attn_layer_norm",
        "decoder.{n}.cross_attention.q": "decoder.layers.{n}.encoder_attn.q_proj",
        "decoder.{n}.cross_attention.kv": "decoder.layers.{n}.encoder_attn.[k|v]_proj",
        "decoder.{n}.cross_attention.out": "decoder.layers.{n}.encoder_attn.out_proj",
        "decoder.{n}.around_cross.norm": "decoder.layers.{n}.encoder_attn_layer_norm",
        "{stack}.{n}.feed_forward.inner": "{stack}.layers.{n}.fc1",
        "{stack}.{n}.feed_forward.outer": "{stack}.layers.{n}.fc2",
        "{stack}.{n}.around_feed.norm": "{stack}.layers.{n}.final_layer_norm",
        "{stack}_norm": "{stack}.layer_norm",
        "{stack}_embedding_norm": "{stack}.layernorm_embedding",
    }
    structure: ClassVar[Mapping[str, Any]] = {"norm": "post", "embedding_norm": True, "output_bias": True}
    first_position: ClassVar[int] = 2
    """The row of the position table that a sentence's first token uses."""
    sinusoid_shift: ClassVar[int | None] = None
    """For a family with sinusoids: frequency i is 10000 ^ (-i / (d_model / 2 - this))."""

    d_model: int = Field(1024, gt=2)
    encoder_layers: int = 12
    decoder_layers: int = 12
    encoder_attention_heads: int = 16
    decoder_attention_heads: int = 16
    encoder_ffn_dim: int = 4096
    decoder_ffn_dim: int = 4096
    activation_function: Literal["relu", "swish", "silu", "gelu", "gelu_new"] = "gelu"
    dropout: float = 0.1
    scale_embedding: bool = False
    max_position_embeddings: int = Field(1024, gt=3, le=2**15)

    def settings(self) -> dict[str, Any]:
        for size in ("attention_heads", "ffn_dim"):
            if getattr(self, f"encoder_{size}") != getattr(self, f"decoder_{size}"):
                raise InputError(f"This model's encoder_{size} and decoder_{size} differ. Ours share one.")
        return {
            "encoder_layers": self.encoder_layers,
            "decoder_layers": self.decoder_layers,
            "d_model": self.d_model,
            "d_ff": self.encoder_ffn_dim,
            "heads": self.encoder_attention_heads,
            "dropout": self.dropout,
            "activation": _ACTIVATIONS[self.activation_function],
            "scale_embeddings": self.scale_embedding,
            "positions": "learned",  # sinusoids too are stored as a table, because theirs are not the paper's
            "max_positions": self.max_position_embeddings,
            **self.structure,
        }

    @property
    def max_tokens(self) -> int:
        return self.max_position_embeddings


class MBart(Bart):
    structure: ClassVar[Mapping[str, Any]] = {"norm": "pre", "embedding_norm": True, "output_bias": True}
    sentencepiece_files = ("sentencepiece.bpe.model",)


class M2M100(Bart):
    """Also NLLB-200."""

    structure: ClassVar[Mapping[str, Any]] = {"norm": "pre"}
    sinusoid_shift = 1
    sentencepiece_files = ("sentencepiece.bpe.model",)

    activation_function: Literal["relu", "swish", "silu", "gelu", "gelu_new"] = "relu"
    scale_embedding: bool = True


class Marian(Bart):
    """OPUS-MT."""

    structure: ClassVar[Mapping[str, Any]] = {"norm": "post", "output_bias": True}
    first_position = 0
    sinusoid_shift = 0

    share_encoder_decoder_embeddings: bool = True
    decoder_vocab_size: int | None = Field(None, gt=3, le=2**24)


FAMILIES: dict[str, type[Family]] = {
    "t5": T5,
    "mt5": MT5,
    "marian": Marian,
    "m2m_100": M2M100,
    "bart": Bart,
    "mbart": MBart,
}
"""By the `model_type` of config.json."""
