"""The Transformer of "Attention Is All You Need" (Vaswani et al., 2017)."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nmtkit.models import layers
from nmtkit.models.base import Model
from nmtkit.models.search.stepper import Stepper
from nmtkit.models.steppers import StaticTransformerStepper, TransformerStepper
from nmtkit.nn.attention import AnyMemory, CrossAttention, Memory
from nmtkit.nn.cache import BeamHistory, KeyValueCache
from nmtkit.nn.packed import Grid, Layout, Packed
from nmtkit.store.specs import TransformerSpec
from nmtkit.vocab import Sizes


class DecoderLayer(nn.Module):
    def __init__(self, spec: TransformerSpec, bias_table: nn.Embedding | None) -> None:
        super().__init__()
        self.self_attention = layers.self_attention(spec, bias_table, causal=True)
        self.cross_attention = CrossAttention(*spec.attention_sizes, bias=spec.biases)
        self.feed_forward = layers.feed_forward(spec)
        self.around_self = layers.residual(spec)
        self.around_cross = layers.residual(spec)
        self.around_feed = layers.residual(spec)

    def forward(self, x: Tensor, layout: Grid, context: Layout | KeyValueCache, memory: AnyMemory) -> Tensor:
        x = self.around_self(x, self.self_attention(self.around_self.sublayer_input(x), context))
        x = self.around_cross(x, self.cross_attention(self.around_cross.sublayer_input(x), layout, memory))
        return self.around_feed(x, self.feed_forward(self.around_feed.sublayer_input(x)))


class Transformer(Model):
    def __init__(self, spec: TransformerSpec, sizes: Sizes) -> None:
        super().__init__()
        self.spec = spec
        self.embedding = nn.Embedding(sizes.target, spec.d_model)  # also for a joint source
        self.source_embedding = nn.Embedding(sizes.source, spec.d_model) if sizes.source else None
        self.source_positions = layers.learned_positions(spec)
        self.target_positions = layers.learned_positions(spec)
        self.encoder_position_bias = layers.position_bias(spec)
        self.decoder_position_bias = layers.position_bias(spec)
        self.encoder_embedding_norm = layers.norm(spec) if spec.embedding_norm else None
        self.decoder_embedding_norm = layers.norm(spec) if spec.embedding_norm else None
        self.add_positions = layers.PositionalEmbedding(spec, spec.embedding_scale)
        self.encoder = nn.ModuleList(
            layers.SelfAttentionLayer(spec, self.encoder_position_bias, causal=False)
            for _ in range(spec.encoder_layers)
        )
        self.decoder = nn.ModuleList(
            DecoderLayer(spec, self.decoder_position_bias) for _ in range(spec.decoder_layers)
        )
        self.encoder_norm = layers.final_norm(spec)
        self.decoder_norm = layers.final_norm(spec)
        self.output = None if spec.tie_embeddings else nn.Embedding(sizes.target, spec.d_model)
        self.bias = nn.Parameter(torch.zeros(sizes.target)) if spec.output_bias else None
        layers.initialize(self)

    @property
    def output_weight(self) -> Tensor:
        return (self.output or self.embedding).weight

    @property
    def output_bias(self) -> Tensor | None:
        return self.bias

    def embeddings(self) -> tuple[Tensor | None, Tensor]:
        return self.source_embedding.weight if self.source_embedding else None, self.embedding.weight

    def limit(self, length: int) -> int:
        return self.spec.limit(length)

    def embed_source(self, source: Packed) -> Tensor:
        vectors = (self.source_embedding or self.embedding)(source.tokens)
        return self.add_positions(
            vectors,
            self.source_positions,
            source.layout.positions,
            source.layout.width,
            self.encoder_embedding_norm,
        )

    def embed_target(self, tokens: Tensor, positions: Tensor | int, length: int) -> Tensor:
        return self.add_positions(
            self.embedding(tokens), self.target_positions, positions, length, self.decoder_embedding_norm
        )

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
            memory = attention.memory_for_targets(target.layout, encoded, source.layout)
            x = layer(x, target.layout, target.layout, memory)
        return self._hidden(x)

    def _hidden(self, x: Tensor) -> Tensor:
        hidden: Tensor = self.decoder_norm(x)
        return hidden * self.spec.output_scale if self.spec.scale_outputs else hidden

    def memories(self, source: Packed) -> list[Memory]:
        """Encode the sources, and return the cross-attention keys and values of each decoder layer."""
        encoded = self.encode(source)
        return [attention.memory(encoded, source.layout) for attention in self._cross_attentions()]

    def start(self, source: Packed) -> Stepper:
        return TransformerStepper(
            self.decode_step, self.memories(source), BeamHistory(self.spec.attention_window)
        )

    def start_with_logits(self, source: Packed) -> Stepper:
        """As `start`, but each step gives logits, which are not normalized."""
        step = functools.partial(self.decode_step, normalize=False)
        return TransformerStepper(step, self.memories(source), BeamHistory(self.spec.attention_window))

    def start_static(self, source: Packed) -> StaticTransformerStepper:
        """As `start`, for a search whose steps are replayed."""
        return StaticTransformerStepper(self.decode_step, self.memories(source), self.spec.attention_window)

    def decode_step(
        self,
        tokens: Tensor,
        history: BeamHistory,
        caches: Sequence[KeyValueCache],
        memories: Sequence[Memory],
        *,
        normalize: bool = True,
    ) -> Tensor:
        """The log-probabilities of each beam's next token, given its last one, [sentences, beams]."""
        x = self.embed_target(tokens.flatten(), history.position, history.length)
        for layer, cache, memory in zip(self.decoder, caches, memories, strict=True):
            x = layer(x, history.grid, cache, memory)
        hidden = self._hidden(x)
        if normalize:
            return self.log_probs(hidden).view(*tokens.shape, -1)
        return F.linear(hidden, self.output_weight, self.output_bias).float().view(*tokens.shape, -1)
