"""The Transformer of "Attention Is All You Need" (Vaswani et al., 2017)."""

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
from nmtkit.nn.positions import sinusoids
from nmtkit.settings import Settings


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
    positions: Literal["sinusoidal"] = Field("sinusoidal", description="How the order of tokens is encoded.")

    @model_validator(mode="after")
    def _heads_have_a_size(self) -> Self:
        if self.d_model % self.heads and not (self.d_k and self.d_v):
            raise ValueError(
                f"d_model ({self.d_model}) does not divide by heads ({self.heads}). Set d_k and d_v."
            )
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


class EncoderLayer(nn.Module):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.self_attention = SelfAttention(*config.attention_sizes, causal=False)
        self.feed_forward = FeedForward(config.d_model, config.d_ff)
        self.around_self, self.around_feed = _residual(config), _residual(config)

    def forward(self, x: Tensor, layout: Layout) -> Tensor:
        x = self.around_self(x, self.self_attention(self.around_self.enter(x), layout))
        return self.around_feed(x, self.feed_forward(self.around_feed.enter(x)))


class DecoderLayer(nn.Module):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.self_attention = SelfAttention(*config.attention_sizes, causal=True)
        self.cross_attention = CrossAttention(*config.attention_sizes)
        self.feed_forward = FeedForward(config.d_model, config.d_ff)
        self.around_self, self.around_cross, self.around_feed = (_residual(config) for _ in range(3))

    def forward(self, x: Tensor, layout: Grid, context: Layout | KeyValueCache, memory: Memory) -> Tensor:
        x = self.around_self(x, self.self_attention(self.around_self.enter(x), context))
        x = self.around_cross(x, self.cross_attention(self.around_cross.enter(x), layout, memory))
        return self.around_feed(x, self.feed_forward(self.around_feed.enter(x)))


class Transformer(Model):
    def __init__(self, config: TransformerConfig, vocabulary: int) -> None:
        super().__init__()
        self.config = config
        self.embedding = nn.Embedding(vocabulary, config.d_model)  # for source, target and output
        self.encoder = nn.ModuleList(EncoderLayer(config) for _ in range(config.encoder_layers))
        self.decoder = nn.ModuleList(DecoderLayer(config) for _ in range(config.decoder_layers))
        self.encoder_norm, self.decoder_norm = (
            nn.LayerNorm(config.d_model) if config.norm == "pre" else nn.Identity() for _ in range(2)
        )
        nn.init.normal_(self.embedding.weight, std=config.d_model**-0.5)
        for module in self.modules():
            if isinstance(module, nn.Linear):
                nn.init.xavier_uniform_(module.weight)
                nn.init.zeros_(module.bias)

    @property
    def output_weight(self) -> Tensor:
        return self.embedding.weight

    def embed(self, tokens: Tensor, positions: Tensor | int, length: int) -> Tensor:
        d_model = self.config.d_model
        encodings = sinusoids(length, d_model, tokens.device)[positions].to(self.output_weight.dtype)
        x = encodings.add(self.embedding(tokens), alpha=d_model**0.5)
        return dropout(x, self.config.dropout if self.training else 0)

    def encode(self, source: Packed) -> list[Memory]:
        """What each decoder layer attends to."""
        x = self.embed(source.tokens, source.layout.positions, source.layout.width)
        for layer in self.encoder:
            x = layer(x, source.layout)
        x = self.encoder_norm(x)
        attentions = (module for module in self.decoder.modules() if isinstance(module, CrossAttention))
        return [attention.remember(x, source.layout) for attention in attentions]

    def forward(self, source: Packed, target: Packed) -> Tensor:
        x = self.embed(target.tokens, target.layout.positions, target.layout.width)
        for layer, memory in zip(self.decoder, self.encode(source), strict=True):
            x = layer(x, target.layout, target.layout, memory)
        hidden: Tensor = self.decoder_norm(x)
        return hidden

    def start(self, source: Packed) -> "TransformerStepper":
        return TransformerStepper(self, self.encode(source))


class TransformerStepper:
    def __init__(self, model: Transformer, memories: list[Memory]) -> None:
        self._model, self._memories = model, memories
        self._ancestry = Ancestry()
        self._caches = [KeyValueCache(self._ancestry) for _ in memories]

    def step(self, tokens: Tensor) -> Tensor:
        model, position = self._model, self._ancestry.steps
        self._ancestry.advance(tokens)
        x = model.embed(tokens.flatten(), position, position + 1)
        for layer, cache, memory in zip(model.decoder, self._caches, self._memories, strict=True):
            x = layer(x, self._ancestry.grid, cache, memory)
        logits = F.linear(model.decoder_norm(x), model.output_weight)
        return logits.float().log_softmax(1).view(*tokens.shape, -1)

    def reorder(self, parents: Tensor) -> None:
        self._ancestry.reorder(parents)

    def keep(self, sentences: Tensor) -> None:
        self._ancestry.keep(sentences)
        self._memories = [memory.select(sentences) for memory in self._memories]
        for cache in self._caches:
            cache.keep(sentences)
