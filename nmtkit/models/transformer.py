"""The Transformer of "Attention Is All You Need" (Vaswani et al., 2017)."""

import functools
from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn

from nmtkit.engine.build import load_library
from nmtkit.engine.engine import Engine
from nmtkit.models import layers
from nmtkit.models.base import Model
from nmtkit.models.search.stepper import Stepper
from nmtkit.models.steppers import ReplayingStepper, TransformerStepper
from nmtkit.nn.attention import CrossAttention, Memory, PackedMemory
from nmtkit.nn.blocks import FeedForward
from nmtkit.nn.cache import Ancestry, KeyValueCache
from nmtkit.nn.cuda_graphs import record_graph, wants_graphs
from nmtkit.nn.packed import Grid, Layout, Packed
from nmtkit.vocab import Sizes


class TransformerConfig(layers.LayerConfig):
    encoder_layers: int = Field(6, gt=0, description="Layers in the encoder.")
    scale_embeddings: bool = Field(True, description="Multiply embeddings by sqrt(d_model).")
    output_bias: bool = Field(False, description="Add a learned bias to the logits, as Marian does.")


PRESETS: dict[str, dict[str, Any]] = {
    "transformer-base": {},
    "transformer-big": {"d_model": 1024, "d_ff": 4096, "heads": 16, "dropout": 0.3},
    "transformer-small": {"encoder_layers": 3, "decoder_layers": 3, "d_model": 256, "d_ff": 1024, "heads": 4},
    "transformer-tiny": {"encoder_layers": 4, "decoder_layers": 4, "d_model": 128, "d_ff": 256, "heads": 4},
}


class DecoderLayer(nn.Module):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.self_attention = layers.self_attention(config, causal=True)
        self.cross_attention = CrossAttention(*config.attention_sizes)
        self.feed_forward = FeedForward(config.d_model, config.d_ff, config.activation)
        self.around_self, self.around_cross, self.around_feed = (layers.residual(config) for _ in range(3))

    def forward(
        self, x: Tensor, layout: Grid, context: Layout | KeyValueCache, memory: Memory | PackedMemory
    ) -> Tensor:
        x = self.around_self(x, self.self_attention(self.around_self.enter(x), context))
        x = self.around_cross(x, self.cross_attention(self.around_cross.enter(x), layout, memory))
        return self.around_feed(x, self.feed_forward(self.around_feed.enter(x)))


class Transformer(Model):
    def __init__(self, config: TransformerConfig, sizes: Sizes) -> None:
        super().__init__()
        self.config = config
        self.embedding = nn.Embedding(sizes.target, config.d_model)  # for target, output and a joint source
        self.source_embedding = nn.Embedding(sizes.source, config.d_model) if sizes.source else None
        self.source_positions, self.target_positions = (layers.learned_positions(config) for _ in range(2))
        self.place = layers.Placing(config, config.d_model**0.5 if config.scale_embeddings else 1)
        self.encoder = nn.ModuleList(
            layers.SelfAttentionLayer(config, causal=False) for _ in range(config.encoder_layers)
        )
        self.decoder = nn.ModuleList(DecoderLayer(config) for _ in range(config.decoder_layers))
        self.encoder_norm, self.decoder_norm = (layers.final_norm(config) for _ in range(2))
        self.bias = nn.Parameter(torch.zeros(sizes.target)) if config.output_bias else None
        layers.initialize(self)

    @property
    def output_weight(self) -> Tensor:
        return self.embedding.weight

    @property
    def output_bias(self) -> Tensor | None:
        return self.bias

    def embeddings(self) -> tuple[Tensor | None, Tensor]:
        return self.source_embedding.weight if self.source_embedding else None, self.embedding.weight

    def limit(self, length: int) -> int:
        return self.config.limit(length)

    def embed_source(self, source: Packed) -> Tensor:
        vectors = (self.source_embedding or self.embedding)(source.tokens)
        return self.place(vectors, self.source_positions, source.layout.positions, source.layout.width)

    def embed_target(self, tokens: Tensor, positions: Tensor | int, length: int) -> Tensor:
        return self.place(self.embedding(tokens), self.target_positions, positions, length)

    def encode(self, source: Packed) -> Tensor:
        x = self.embed_source(source)
        for layer in self.encoder:
            x = layer(x, source.layout)
        encoded: Tensor = self.encoder_norm(x)
        return encoded

    def _cross_attentions(self) -> list[CrossAttention]:
        return [module for module in self.decoder.modules() if isinstance(module, CrossAttention)]

    def forward(self, source: Packed, target: Packed) -> Tensor:
        x = self.embed_target(target.tokens, target.layout.positions, target.layout.width)
        encoded = self.encode(source)
        for layer, attention in zip(self.decoder, self._cross_attentions(), strict=True):
            memory = attention.remember_for(target.layout, encoded, source.layout)
            x = layer(x, target.layout, target.layout, memory)
        hidden: Tensor = self.decoder_norm(x)
        return hidden

    def remember(self, source: Packed) -> list[Memory]:
        """What each decoder layer attends to in a search."""
        encoded = self.encode(source)
        return [attention.remember(encoded, source.layout) for attention in self._cross_attentions()]

    def start(self, source: Packed) -> Stepper:
        if wants_graphs(device := source.tokens.device):
            return ReplayingStepper(self, self.remember(source), functools.partial(record_graph, device))
        return TransformerStepper(self, self.remember(source), Ancestry(self.config.attention_window))

    def engine(self, *, int8: bool) -> Engine | None:
        suits = self.output_weight.is_cpu and self.output_weight.dtype == torch.float32
        return Engine(library, self, int8=int8) if suits and (library := load_library("decoder")) else None
