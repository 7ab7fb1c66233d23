"""Specs: what each built-in architecture computes, described without torch.

A spec's fields are the keys of a recipe's `model` section. A spec and its named weights are a whole model:
the torch modules, the C engine and the converters all start from them.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from nmtkit.settings import Settings
from nmtkit.vocab import Sizes

DEFAULT_ARCHITECTURE = "transformer-base"


class LayerSpec(Settings):
    """What the encoder-decoder Transformer and the decoder-only one have in common."""

    decoder_layers: int = Field(6, gt=0, description="Layers in the decoder.")
    d_model: int = Field(512, gt=0, description="The size of embeddings and of each layer's output.")
    d_ff: int = Field(2048, gt=0, description="The inner size of the feed-forward layers.")
    activation: Literal["relu", "swish", "gelu", "gelu-tanh"] = Field(
        "relu", description="The activation function of the feed-forward layers."
    )
    gated: bool = Field(
        False, description="Multiply the activations by a second projection, as GEGLU and SwiGLU do."
    )
    biases: bool = Field(True, description="Give the layers' projections and norms a bias.")
    heads: int = Field(8, gt=0, description="Attention heads.")
    d_k: int | None = Field(
        None, gt=0, description="The size of a head's queries and keys, if not d_model / heads."
    )
    d_v: int | None = Field(None, gt=0, description="The size of a head's values, if not d_model / heads.")
    dropout: float = Field(
        0.1, ge=0, lt=1, description="The dropout rate on embeddings and on the output of each sub-layer."
    )
    norm: Literal["post", "pre"] = Field(
        "post", description="Normalize after each residual sum, as in the paper, or before each sub-layer."
    )
    norm_kind: Literal["layer", "rms"] = Field(
        "layer", description="LayerNorm, or RMSNorm, which subtracts no mean and adds no bias."
    )
    norm_epsilon: float = Field(1e-5, gt=0, lt=1, description="What a norm adds to the variance.")
    positions: Literal["sinusoidal", "learned", "relative", "rotary", "alibi", "bucketed"] = Field(
        "sinusoidal", description="How the order of tokens is encoded. `bucketed` is T5's relative bias."
    )
    max_positions: int = Field(256, gt=1, description="For `learned` positions: the length of the tables.")
    max_distance: int = Field(
        16, gt=0, description="For `relative` positions: longer distances are clipped to this."
    )
    position_buckets: int = Field(
        32, ge=4, le=2**10, description="For `bucketed` positions: how many biases each head learns."
    )
    max_bucket_distance: int = Field(
        128, le=2**15, description="For `bucketed` positions: longer distances share the last bucket."
    )
    attention_window: int | None = Field(
        None, gt=0, description="Limit self-attention to tokens that are at most this far away."
    )

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        _, _, d_k, _ = self.attention_sizes
        if self.positions == "rotary" and d_k % 2:
            raise ValueError(f"rotary positions turn pairs of dimensions, so d_k ({d_k}) has to be even.")
        if self.max_bucket_distance <= self.position_buckets // 2:
            raise ValueError("max_bucket_distance has to be more than half of position_buckets.")
        return self

    @property
    def head_size(self) -> int:
        if self.d_model % self.heads:
            raise ValueError(
                f"d_model ({self.d_model}) does not divide by heads ({self.heads}). Set d_k and d_v."
            )
        return self.d_model // self.heads

    @property
    def attention_sizes(self) -> tuple[int, int, int, int]:
        """d_model, heads, d_k and d_v."""
        return self.d_model, self.heads, self.d_k or self.head_size, self.d_v or self.head_size

    def buckets(self, *, causal: bool) -> list[int]:
        """For `bucketed` positions: the bucket of each offset, in order, up to max_bucket_distance each way.

        An offset is the key's position minus the query's. Each short distance has a bucket of its own, and
        longer ones share buckets that grow logarithmically. Unless attention is causal, each side has half.
        """
        count = self.position_buckets if causal else self.position_buckets // 2
        exact = count // 2

        def bucket(distance: int) -> int:
            if distance < exact:
                return distance
            share = math.log(distance / exact) / math.log(self.max_bucket_distance / exact)
            return min(count - 1, exact + math.floor(share * (count - exact) + 1e-9))

        distances = range(self.max_bucket_distance + 1)
        ahead = [0 if causal else count + bucket(distance) for distance in distances[1:]]
        return [*map(bucket, reversed(distances)), *ahead]

    def limit(self, length: int) -> int:
        """`length`, capped at what the position table allows, leaving one position for BOS or EOS."""
        return min(length, self.max_positions - 1) if self.positions == "learned" else length


class Weight(NamedTuple):
    name: str
    shape: tuple[int, ...]
    is_matrix: bool = False
    """Whether it is a linear layer's [outputs, inputs], and not a vector or a table to look rows up in."""


class TransformerSpec(LayerSpec):
    encoder_layers: int = Field(6, gt=0, description="Layers in the encoder.")
    scale_embeddings: bool = Field(True, description="Multiply embeddings by sqrt(d_model).")
    output_bias: bool = Field(False, description="Add a learned bias to the logits, as Marian does.")
    tie_embeddings: bool = Field(True, description="Use the target's embeddings as the output matrix.")
    scale_outputs: bool = Field(
        False, description="Divide the decoder's output by sqrt(d_model), as T5 does."
    )
    embedding_norm: bool = Field(
        False, description="Normalize the embeddings with their positions, as BART does."
    )

    @property
    def embedding_scale(self) -> float:
        return math.sqrt(self.d_model) if self.scale_embeddings else 1

    @property
    def output_scale(self) -> float:
        return 1 / math.sqrt(self.d_model) if self.scale_outputs else 1

    def weights(self, sizes: Sizes) -> Iterator[Weight]:
        """Every weight of the model, under the name that it is stored by."""
        yield Weight("embedding.weight", (sizes.target, self.d_model))
        if sizes.source:
            yield Weight("source_embedding.weight", (sizes.source, self.d_model))
        if not self.tie_embeddings:
            yield Weight("output.weight", (sizes.target, self.d_model), is_matrix=True)
        if self.output_bias:
            yield Weight("bias", (sizes.target,))
        stacks = ("encoder", "source", self.encoder_layers), ("decoder", "target", self.decoder_layers)
        for stack, side, layer_count in stacks:
            if self.positions == "learned":
                yield Weight(f"{side}_positions.weight", (self.max_positions, self.d_model))
            if self.positions == "bucketed":
                yield Weight(f"{stack}_position_bias.weight", (self.position_buckets, self.heads))
            if self.embedding_norm:
                yield from self._norm(f"{stack}_embedding_norm")
            for number in range(layer_count):
                yield from self._layer(f"{stack}.{number}", reads_source=stack == "decoder")
            if self.norm == "pre":
                yield from self._norm(f"{stack}_norm")

    def _layer(self, layer: str, *, reads_source: bool) -> Iterator[Weight]:
        d_model, heads, d_k, d_v = self.attention_sizes
        yield from self._linear(f"{layer}.self_attention.qkv", d_model, heads * (2 * d_k + d_v))
        yield from self._linear(f"{layer}.self_attention.out", heads * d_v, d_model)
        yield from self._norm(f"{layer}.around_self.norm")
        if self.positions == "relative":
            distances = 2 * self.max_distance + 1
            yield Weight(f"{layer}.self_attention.relation.to_keys.weight", (distances, d_k))
            yield Weight(f"{layer}.self_attention.relation.to_values.weight", (distances, d_v))
        if reads_source:
            yield from self._linear(f"{layer}.cross_attention.q", d_model, heads * d_k)
            yield from self._linear(f"{layer}.cross_attention.kv", d_model, heads * (d_k + d_v))
            yield from self._linear(f"{layer}.cross_attention.out", heads * d_v, d_model)
            yield from self._norm(f"{layer}.around_cross.norm")
        yield from self._linear(
            f"{layer}.feed_forward.inner", d_model, 2 * self.d_ff if self.gated else self.d_ff
        )
        yield from self._linear(f"{layer}.feed_forward.outer", self.d_ff, d_model)
        yield from self._norm(f"{layer}.around_feed.norm")

    def _linear(self, name: str, inputs: int, outputs: int) -> Iterator[Weight]:
        yield Weight(f"{name}.weight", (outputs, inputs), is_matrix=True)
        if self.biases:
            yield Weight(f"{name}.bias", (outputs,))

    def _norm(self, name: str) -> Iterator[Weight]:
        yield Weight(f"{name}.weight", (self.d_model,))
        if self.biases and self.norm_kind == "layer":
            yield Weight(f"{name}.bias", (self.d_model,))


class LanguageModelSpec(LayerSpec):
    d_ff: int = Field(2048, ge=0, description="The inner size of the feed-forward layers. 0 leaves them out.")
    max_positions: int = Field(1024, gt=1, description="For `learned` positions: the length of the table.")
    tie_embeddings: bool = Field(
        True, description="Use one matrix for input and output. Only then is it scaled by sqrt(d_model)."
    )

    @property
    def head_size(self) -> int:
        """Word vectors set d_model, so heads need not divide it. The size is then the next even number."""
        size, rest = divmod(self.d_model, self.heads)
        return 2 * math.ceil((size + 1) / 2) if rest else size


class GruSpec(Settings):
    d_model: int = Field(256, gt=0, description="The size of embeddings, and of queries and keys.")
    d_hidden: int = Field(
        512, gt=0, multiple_of=2, description="The decoder's units. Each direction of the encoder has half."
    )
    attention: Literal["none", "mean", "dot"] = Field(
        "dot",
        description="The context: none, the mean of the encoder's states, or scaled dot-product attention.",
    )
    dropout: float = Field(
        0.5, ge=0, lt=1, description="The dropout rate on embeddings, and on the state and its context."
    )


class Preset(NamedTuple):
    spec: type[Settings]
    values: Mapping[str, Any]
    """Those that differ from the spec's defaults."""


PRESETS = {
    "transformer-base": Preset(TransformerSpec, {}),
    "transformer-big": Preset(TransformerSpec, {"d_model": 1024, "d_ff": 4096, "heads": 16, "dropout": 0.3}),
    "transformer-small": Preset(
        TransformerSpec, {"encoder_layers": 3, "decoder_layers": 3, "d_model": 256, "d_ff": 1024, "heads": 4}
    ),
    "transformer-tiny": Preset(
        TransformerSpec, {"encoder_layers": 4, "decoder_layers": 4, "d_model": 128, "d_ff": 256, "heads": 4}
    ),
    "transformer-lm": Preset(LanguageModelSpec, {}),
    "gru": Preset(GruSpec, {}),
}
"""The built-in architectures, by the name that a recipe gives as `model.arch`."""

ENTRY_POINT_GROUP = "nmtkit.architectures"
"""Where other packages add theirs."""
