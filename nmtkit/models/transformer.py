"""The Transformer of "Attention Is All You Need" (Vaswani et al., 2017)."""

from collections.abc import Callable
from typing import Any, Literal, Self

from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.nn import functional as F

from nmtkit.models.base import Model
from nmtkit.nn.attention import CrossAttention, Memory, SelfAttention
from nmtkit.nn.blocks import FeedForward, Residual
from nmtkit.nn.cache import Ancestry, KeyValueCache
from nmtkit.nn.dropout import dropout
from nmtkit.nn.packed import Grid, Layout, Packed
from nmtkit.nn.positions import Alibi, Relation, Rotary, Shaw, sinusoids
from nmtkit.settings import Settings
from nmtkit.text.subwords import Sizes


class TransformerConfig(Settings):
    encoder_layers: int = Field(6, gt=0, description="Layers in the encoder.")
    decoder_layers: int = Field(6, gt=0, description="Layers in the decoder.")
    d_model: int = Field(512, gt=0, description="The size of embeddings and of each layer's output.")
    d_ff: int = Field(2048, gt=0, description="The inner size of the feed-forward layers.")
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
        if self.d_model % self.heads and not (self.d_k and self.d_v):
            raise ValueError(
                f"d_model ({self.d_model}) does not divide by heads ({self.heads}). Set d_k and d_v."
            )
        if self.positions == "rotary" and (d_k := self.attention_sizes[2]) % 2:
            raise ValueError(f"rotary positions turn pairs of dimensions, so d_k ({d_k}) has to be even.")
        return self

    @property
    def attention_sizes(self) -> tuple[int, int, int, int]:
        even = self.d_model // self.heads
        return self.d_model, self.heads, self.d_k or even, self.d_v or even


PRESETS: dict[str, dict[str, Any]] = {
    "transformer-base": {},
    "transformer-big": {"d_model": 1024, "d_ff": 4096, "heads": 16, "dropout": 0.3},
    "transformer-small": {"encoder_layers": 3, "decoder_layers": 3, "d_model": 256, "d_ff": 1024, "heads": 4},
    "transformer-tiny": {"encoder_layers": 4, "decoder_layers": 4, "d_model": 128, "d_ff": 256, "heads": 4},
}


def _residual(config: TransformerConfig) -> Residual:
    return Residual(config.d_model, config.dropout, pre_norm=config.norm == "pre")


def _self_attention(config: TransformerConfig, *, causal: bool) -> SelfAttention:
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


class EncoderLayer(nn.Module):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.self_attention = _self_attention(config, causal=False)
        self.feed_forward = FeedForward(config.d_model, config.d_ff)
        self.around_self, self.around_feed = _residual(config), _residual(config)

    def forward(self, x: Tensor, layout: Layout) -> Tensor:
        x = self.around_self(x, self.self_attention(self.around_self.enter(x), layout))
        return self.around_feed(x, self.feed_forward(self.around_feed.enter(x)))


class DecoderLayer(nn.Module):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.self_attention = _self_attention(config, causal=True)
        self.cross_attention = CrossAttention(*config.attention_sizes)
        self.feed_forward = FeedForward(config.d_model, config.d_ff)
        self.around_self, self.around_cross, self.around_feed = (_residual(config) for _ in range(3))

    def forward(self, x: Tensor, layout: Grid, context: Layout | KeyValueCache, memory: Memory) -> Tensor:
        x = self.around_self(x, self.self_attention(self.around_self.enter(x), context))
        x = self.around_cross(x, self.cross_attention(self.around_cross.enter(x), layout, memory))
        return self.around_feed(x, self.feed_forward(self.around_feed.enter(x)))


class Transformer(Model):
    def __init__(self, config: TransformerConfig, sizes: Sizes) -> None:
        super().__init__()
        self.config = config
        self.embedding = nn.Embedding(sizes.target, config.d_model)  # for target, output and a joint source
        self.source_embedding = nn.Embedding(sizes.source, config.d_model) if sizes.source else None
        self.source_positions, self.target_positions = (
            nn.Embedding(config.max_positions, config.d_model) if config.positions == "learned" else None
            for _ in range(2)
        )
        self.encoder = nn.ModuleList(EncoderLayer(config) for _ in range(config.encoder_layers))
        self.decoder = nn.ModuleList(DecoderLayer(config) for _ in range(config.decoder_layers))
        self.encoder_norm, self.decoder_norm = (
            nn.LayerNorm(config.d_model) if config.norm == "pre" else nn.Identity() for _ in range(2)
        )
        for module in self.modules():
            if isinstance(module, nn.Embedding):
                nn.init.normal_(module.weight, std=module.embedding_dim**-0.5)
            elif isinstance(module, nn.Linear):
                nn.init.xavier_uniform_(module.weight)
                nn.init.zeros_(module.bias)

    @property
    def output_weight(self) -> Tensor:
        return self.embedding.weight

    def limit(self, length: int) -> int:
        return min(length, self.config.max_positions - 1) if self.config.positions == "learned" else length

    def embed_source(self, source: Packed) -> Tensor:
        vectors = (self.source_embedding or self.embedding)(source.tokens)
        return self._place(vectors, self.source_positions, source.layout.positions, source.layout.width)

    def embed_target(self, tokens: Tensor, positions: Tensor | int, length: int) -> Tensor:
        return self._place(self.embedding(tokens), self.target_positions, positions, length)

    def _place(self, x: Tensor, learned: nn.Embedding | None, positions: Tensor | int, length: int) -> Tensor:
        d_model = self.config.d_model
        if learned or self.config.positions == "sinusoidal":
            table = learned.weight if learned else sinusoids(length, d_model, x.device)
            encodings = table[positions] if isinstance(positions, int) else F.embedding(positions, table)
            x = encodings.to(x.dtype).add(x, alpha=d_model**0.5)
        else:  # self-attention sees to the order
            x = x * d_model**0.5
        return dropout(x, self.config.dropout if self.training else 0)

    def encode(self, source: Packed) -> list[Memory]:
        """What each decoder layer attends to."""
        x = self.embed_source(source)
        for layer in self.encoder:
            x = layer(x, source.layout)
        x = self.encoder_norm(x)
        attentions = (module for module in self.decoder.modules() if isinstance(module, CrossAttention))
        return [attention.remember(x, source.layout) for attention in attentions]

    def forward(self, source: Packed, target: Packed) -> Tensor:
        x = self.embed_target(target.tokens, target.layout.positions, target.layout.width)
        for layer, memory in zip(self.decoder, self.encode(source), strict=True):
            x = layer(x, target.layout, target.layout, memory)
        hidden: Tensor = self.decoder_norm(x)
        return hidden

    def start(self, source: Packed) -> "TransformerStepper":
        return TransformerStepper(self, self.encode(source))


class TransformerStepper:
    def __init__(self, model: Transformer, memories: list[Memory]) -> None:
        self._model, self._memories = model, memories
        self._ancestry = Ancestry(model.config.attention_window)
        self._caches = [KeyValueCache(self._ancestry) for _ in memories]

    def step(self, tokens: Tensor) -> Tensor:
        model, position = self._model, self._ancestry.steps
        self._ancestry.advance(tokens)
        x = model.embed_target(tokens.flatten(), position, position + 1)
        for layer, cache, memory in zip(model.decoder, self._caches, self._memories, strict=True):
            x = layer(x, self._ancestry.grid, cache, memory)
        return model.log_probs(model.decoder_norm(x)).view(*tokens.shape, -1)

    def reorder(self, parents: Tensor) -> None:
        self._ancestry.reorder(parents)

    def keep(self, sentences: Tensor) -> None:
        self._ancestry.keep(sentences)
        self._memories = [memory.select(sentences) for memory in self._memories]
        for cache in self._caches:
            cache.keep(sentences)
