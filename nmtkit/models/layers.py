"""What the Transformer and the decoder-only model are both built from."""

from collections.abc import Callable
from typing import Literal, Self

from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.nn import functional as F

from nmtkit.nn.attention import SelfAttention
from nmtkit.nn.blocks import FeedForward, Residual
from nmtkit.nn.cache import KeyValueCache
from nmtkit.nn.ops.dropout import dropout
from nmtkit.nn.packed import Layout
from nmtkit.nn.positions import Alibi, Relation, Rotary, Shaw, sinusoids
from nmtkit.settings import Settings


class LayerConfig(Settings):
    decoder_layers: int = Field(6, gt=0, description="Layers in the decoder.")
    d_model: int = Field(512, gt=0, description="The size of embeddings and of each layer's output.")
    d_ff: int = Field(2048, gt=0, description="The inner size of the feed-forward layers.")
    activation: Literal["relu", "swish", "gelu"] = Field(
        "relu", description="That of the feed-forward layers."
    )
    heads: int = Field(8, gt=0, description="Attention heads.")
    d_k: int | None = Field(
        None, gt=0, description="The size of a head's queries and keys, if not d_model / heads."
    )
    d_v: int | None = Field(None, gt=0, description="The size of a head's values, if not d_model / heads.")
    dropout: float = Field(0.1, ge=0, lt=1, description="On embeddings, and on the output of each sub-layer.")
    norm: Literal["post", "pre"] = Field(
        "post", description="LayerNorm after each residual sum, as in the paper, or before each sub-layer."
    )
    positions: Literal["sinusoidal", "learned", "relative", "rotary", "alibi"] = Field(
        "sinusoidal", description="How the order of tokens is encoded."
    )
    max_positions: int = Field(256, gt=1, description="For `learned` positions: the length of the tables.")
    max_distance: int = Field(
        16, gt=0, description="For `relative` positions: longer distances count as this."
    )
    attention_window: int | None = Field(
        None, gt=0, description="Let self-attention see only tokens that are at most this many places away."
    )

    @model_validator(mode="after")
    def _heads_have_a_size(self) -> Self:
        _, _, d_k, _ = self.attention_sizes
        if self.positions == "rotary" and d_k % 2:
            raise ValueError(f"rotary positions turn pairs of dimensions, so d_k ({d_k}) has to be even.")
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
        return self.d_model, self.heads, self.d_k or self.head_size, self.d_v or self.head_size

    def limit(self, length: int) -> int:
        return min(length, self.max_positions - 1) if self.positions == "learned" else length


def residual(config: LayerConfig) -> Residual:
    return Residual(config.d_model, config.dropout, pre_norm=config.norm == "pre")


def final_norm(config: LayerConfig) -> nn.Module:
    return nn.LayerNorm(config.d_model) if config.norm == "pre" else nn.Identity()


def learned_positions(config: LayerConfig) -> nn.Embedding | None:
    return nn.Embedding(config.max_positions, config.d_model) if config.positions == "learned" else None


def self_attention(config: LayerConfig, *, causal: bool) -> SelfAttention:
    _, _, d_k, d_v = config.attention_sizes
    relations: dict[str, Callable[[], Relation]] = {
        "relative": lambda: Shaw(config.max_distance, d_k, d_v),
        "rotary": Rotary,
        "alibi": Alibi,
    }
    relation = relations.get(config.positions, Relation)()
    return SelfAttention(
        *config.attention_sizes, causal=causal, relation=relation, window=config.attention_window
    )


class SelfAttentionLayer(nn.Module):
    """A layer of the encoder or, if causal, of a decoder-only model."""

    def __init__(self, config: LayerConfig, *, causal: bool) -> None:
        super().__init__()
        self.self_attention = self_attention(config, causal=causal)
        self.feed_forward = (
            FeedForward(config.d_model, config.d_ff, config.activation) if config.d_ff else None
        )
        self.around_self = residual(config)
        self.around_feed = residual(config) if config.d_ff else None

    def forward(self, x: Tensor, context: Layout | KeyValueCache) -> Tensor:
        x = self.around_self(x, self.self_attention(self.around_self.enter(x), context))
        if self.feed_forward and self.around_feed:
            x = self.around_feed(x, self.feed_forward(self.around_feed.enter(x)))
        return x


class Placing(nn.Module):
    """Scales embeddings, adds their positions' encodings, and applies dropout."""

    def __init__(self, config: LayerConfig, scale: float) -> None:
        super().__init__()
        self.config, self.scale = config, scale

    __call__: Callable[..., Tensor]

    def forward(
        self, x: Tensor, learned: nn.Embedding | None, positions: Tensor | int, length: int
    ) -> Tensor:
        if learned or self.config.positions == "sinusoidal":
            table = learned.weight if learned else sinusoids(length, self.config.d_model, x.device)
            encodings = table[positions] if isinstance(positions, int) else F.embedding(positions, table)
            x = encodings.to(x.dtype).add(x, alpha=self.scale)
        else:  # self-attention sees to the order
            x = x * self.scale
        return dropout(x, self.config.dropout if self.training else 0)


def initialize(model: nn.Module) -> None:
    for module in model.modules():
        if isinstance(module, nn.Embedding):
            nn.init.normal_(module.weight, std=module.embedding_dim**-0.5)
        elif isinstance(module, nn.Linear):
            nn.init.xavier_uniform_(module.weight)
            nn.init.zeros_(module.bias)
