"""The layers that the Transformer and the decoder-only model share."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nmtkit.nn.attention import SelfAttention
from nmtkit.nn.blocks import FeedForward, Residual
from nmtkit.nn.cache import KeyValueCache
from nmtkit.nn.ops.dropout import dropout
from nmtkit.nn.packed import Layout
from nmtkit.nn.positions import Alibi, BucketedBias, RelativePositions, Rotary, Shaw, sinusoids
from nmtkit.store.specs import LayerSpec


def norm(spec: LayerSpec) -> nn.Module:
    if spec.norm_kind == "rms":
        return nn.RMSNorm(spec.d_model, spec.norm_epsilon)
    return nn.LayerNorm(spec.d_model, spec.norm_epsilon, bias=spec.biases)


def residual(spec: LayerSpec) -> Residual:
    return Residual(norm(spec), spec.dropout, pre_norm=spec.norm == "pre")


def final_norm(spec: LayerSpec) -> nn.Module:
    return norm(spec) if spec.norm == "pre" else nn.Identity()


def feed_forward(spec: LayerSpec) -> FeedForward:
    return FeedForward(spec.d_model, spec.d_ff, spec.activation, gated=spec.gated, bias=spec.biases)


def position_bias(spec: LayerSpec) -> nn.Embedding | None:
    return nn.Embedding(spec.position_buckets, spec.heads) if spec.positions == "bucketed" else None


def learned_positions(spec: LayerSpec) -> nn.Embedding | None:
    return nn.Embedding(spec.max_positions, spec.d_model) if spec.positions == "learned" else None


def self_attention(spec: LayerSpec, bias_table: nn.Embedding | None, *, causal: bool) -> SelfAttention:
    _, _, d_k, d_v = spec.attention_sizes
    kinds: dict[str, Callable[[], RelativePositions]] = {
        "relative": lambda: Shaw(spec.max_distance, d_k, d_v),
        "rotary": Rotary,
        "alibi": Alibi,
    }
    if bias_table:
        kinds["bucketed"] = lambda: BucketedBias(bias_table, spec.buckets(causal=causal))
    relation = kinds.get(spec.positions, RelativePositions)()
    return SelfAttention(
        *spec.attention_sizes,
        causal=causal,
        relation=relation,
        window=spec.attention_window,
        bias=spec.biases,
    )


class SelfAttentionLayer(nn.Module):
    """A layer of the encoder or, if causal, of a decoder-only model."""

    def __init__(self, spec: LayerSpec, bias_table: nn.Embedding | None, *, causal: bool) -> None:
        super().__init__()
        self.self_attention = self_attention(spec, bias_table, causal=causal)
        self.feed_forward = feed_forward(spec) if spec.d_ff else None
        self.around_self = residual(spec)
        self.around_feed = residual(spec) if spec.d_ff else None

    def forward(self, x: Tensor, context: Layout | KeyValueCache) -> Tensor:
        x = self.around_self(x, self.self_attention(self.around_self.sublayer_input(x), context))
        if self.feed_forward and self.around_feed:
            x = self.around_feed(x, self.feed_forward(self.around_feed.sublayer_input(x)))
        return x


class PositionalEmbedding(nn.Module):
    """It follows the token embedding: it scales, adds positions, and applies any norm and dropout."""

    def __init__(self, spec: LayerSpec, scale: float) -> None:
        super().__init__()
        self.spec = spec
        self.scale = scale
        self.dropout = spec.dropout

    __call__: Callable[..., Tensor]

    def forward(
        self,
        x: Tensor,
        learned: nn.Embedding | None,
        positions: Tensor | int,
        length: int,
        norm: nn.Module | None = None,
    ) -> Tensor:
        if learned or self.spec.positions == "sinusoidal":
            table = learned.weight if learned else sinusoids(length, self.spec.d_model, x.device)
            encodings = table[positions] if isinstance(positions, int) else F.embedding(positions, table)
            x = encodings.to(x.dtype).add(x, alpha=self.scale)
        else:  # self-attention applies relative positions
            x = x * self.scale
        if norm:
            x = norm(x)
        if self.spec.norm == "post" and x.is_cuda and torch.is_autocast_enabled("cuda"):
            x = x.to(torch.get_autocast_dtype("cuda"))  # as each layer gives it to the next
        return dropout(x, self.dropout if self.training else 0)


def initialize(model: nn.Module) -> None:
    for module in model.modules():
        if isinstance(module, nn.Embedding):
            nn.init.normal_(module.weight, std=module.embedding_dim**-0.5)
        elif isinstance(module, nn.Linear):
            nn.init.xavier_uniform_(module.weight)
            if module.bias is not None:
                nn.init.zeros_(module.bias)
