"""Multi-head attention. This is the only place that pads a batch, and it picks the kernel."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nmtkit.nn.cache import KeyValueCache
from nmtkit.nn.packed import Grid, Layout

# On a CPU, two plain products beat the fused kernel until the scores of a head outgrow the cache.
_LARGEST_PLAIN_SCORES = 128 * 128


def attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: bool = False) -> Tensor:
    """softmax(QK^T / sqrt(d_k) + mask) V, over [heads, sentences, length, d].

    Causal attention needs no mask: padding comes last, so no real token sees it.
    """
    queries, keys = q.shape[2], k.shape[2]
    if q.device.type != "cpu" or queries * keys > _LARGEST_PLAIN_SCORES:
        mask = None if mask is None else mask.to(q.dtype).transpose(0, 1)
        q, k, v = (x.transpose(0, 1) for x in (q, k, v))
        return F.scaled_dot_product_attention(q, k, v, mask, is_causal=causal).transpose(0, 1)
    if causal:
        mask = q.new_full((queries, keys), -math.inf).triu_(1)
    scores, scale = q @ k.mT, q.shape[-1] ** -0.5
    scores = scores * scale if mask is None else torch.add(mask.to(scores.dtype), scores, alpha=scale)
    return scores.softmax(-1) @ v


class Projections(nn.Linear):
    """Several projections of one input into heads, fused into one matrix product."""

    def __init__(self, d_model: int, heads: int, *head_sizes: int) -> None:
        self.heads, self.head_sizes = heads, head_sizes
        self.parts = [heads * size for size in head_sizes]
        super().__init__(d_model, sum(self.parts))

    def padded(self, x: Tensor, layout: Grid) -> tuple[Tensor, ...]:
        fused = self(x)
        if len(set(self.head_sizes)) > 1:
            return tuple(
                layout.pad(part.unflatten(1, (self.heads, -1))) for part in fused.split(self.parts, 1)
            )
        grid = layout.pad(fused.unflatten(1, (-1, self.head_sizes[0])))
        return grid.chunk(len(self.parts)) if len(self.parts) > 1 else (grid,)


class SelfAttention(nn.Module):
    def __init__(self, d_model: int, heads: int, d_k: int, d_v: int, *, causal: bool) -> None:
        super().__init__()
        self.causal = causal
        self.qkv = Projections(d_model, heads, d_k, d_k, d_v)
        self.out = nn.Linear(heads * d_v, d_model)

    def forward(self, x: Tensor, context: Layout | KeyValueCache) -> Tensor:
        """`x` is [tokens, d_model]: sentences with their layout, or a search's step with its cache."""
        if isinstance(context, KeyValueCache):
            layout = context.ancestry.grid
            q, k, v = self.qkv.padded(x, layout)
            heads = attend(q, *context.extend(k, v), context.ancestry.mask)
        else:
            layout = context
            q, k, v = self.qkv.padded(x, layout)
            heads = attend(q, k, v, None if self.causal else context.mask, self.causal)
        output: Tensor = self.out(layout.unpad(heads))
        return output


class Memory(NamedTuple):
    """The keys and values of the sources. All the beams of a sentence query its one copy."""

    keys: Tensor
    values: Tensor
    mask: Tensor | None

    def select(self, sentences: Tensor) -> "Memory":
        mask = None if self.mask is None else self.mask.index_select(1, sentences)
        return Memory(self.keys.index_select(1, sentences), self.values.index_select(1, sentences), mask)


class CrossAttention(nn.Module):
    def __init__(self, d_model: int, heads: int, d_k: int, d_v: int) -> None:
        super().__init__()
        self.q = Projections(d_model, heads, d_k)
        self.kv = Projections(d_model, heads, d_k, d_v)
        self.out = nn.Linear(heads * d_v, d_model)

    def remember(self, encoded: Tensor, layout: Layout) -> Memory:
        keys, values = self.kv.padded(encoded, layout)
        return Memory(keys, values, layout.mask)

    def forward(self, x: Tensor, layout: Grid, memory: Memory) -> Tensor:
        (q,) = self.q.padded(x, layout)
        output: Tensor = self.out(layout.unpad(attend(q, *memory)))
        return output
