"""Multi-head attention. It pads a packed batch for the kernel, and unpads the result."""

from typing import NamedTuple

from torch import Tensor, nn

from nmtkit.nn import recording
from nmtkit.nn.cache import KeyValueCache
from nmtkit.nn.dot_product import attend, attention_weights
from nmtkit.nn.ops.attention import FusedAttention, attention_kernels
from nmtkit.nn.ops.kernels import Kernels
from nmtkit.nn.ops.linear import Linear
from nmtkit.nn.packed import Grid, Layout
from nmtkit.nn.positions import Relation, Rotary
from nmtkit.nn.window import Neighbourhoods


class Projections(Linear):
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
    """With a `window`, a token sees only those that are at most so many places away."""

    def __init__(
        self,
        d_model: int,
        heads: int,
        d_k: int,
        d_v: int,
        *,
        causal: bool,
        relation: Relation | None = None,
        window: int | None = None,
    ) -> None:
        super().__init__()
        self.causal, self.window = causal, window
        self.qkv = Projections(d_model, heads, d_k, d_k, d_v)
        self.out = Linear(heads * d_v, d_model)
        self.relation = relation or Relation()

    def forward(self, x: Tensor, context: Layout | KeyValueCache) -> Tensor:
        """`x` is [tokens, d_model]: sentences with their layout, or a search's step with its cache."""
        if isinstance(context, KeyValueCache):
            ancestry, layout = context.ancestry, context.ancestry.grid
            q, k, v = self.qkv.padded(x, layout)
            q, k = self.relation.place(q, k, ancestry.position, ancestry.length)
            heads = self.relation.attend(q, *context.extend(k, v), ancestry.mask, ancestry.offsets)
        elif self._is_plain and (kernels := attention_kernels(x, context.width, self.qkv.head_sizes)):
            _, d_k, d_v = self.qkv.head_sizes
            rotary = isinstance(self.relation, Rotary)
            fused = FusedAttention(kernels, context, context, self.qkv.heads, d_k, d_v, self.causal, rotary)
            return self.out(fused(self.qkv(x)))
        else:
            layout = context
            q, k, v = self.qkv.padded(x, layout)
            heads = self._attend_within(*self.relation.place(q, k, None, layout.width), v, context)
        return self.out(layout.unpad(heads))

    @property
    def _is_plain(self) -> bool:
        return self.window is None and not self.relation.reads_offsets

    def _attend_within(self, q: Tensor, k: Tensor, v: Tensor, layout: Layout) -> Tensor:
        recording.offer("decoder" if self.causal else "encoder", lambda: self._weights(q, k, layout))
        if self._is_plain:
            return attend(q, k, v, None if self.causal else layout.mask, self.causal)
        near = Neighbourhoods(layout, self.window, causal=self.causal)
        heads = self.relation.attend(near.queries(q), near.keys(k), near.keys(v), near.mask, near.offsets)
        return near.join(heads)

    def _weights(self, q: Tensor, k: Tensor, layout: Layout) -> Tensor:
        near = Neighbourhoods(layout, self.window, causal=self.causal, in_blocks=False)
        return attention_weights(q, k, self.relation.add_bias(near.mask, q, near.offsets))


class Memory(NamedTuple):
    """The keys and values of the sources. All the beams of a sentence query its one copy."""

    keys: Tensor
    values: Tensor
    mask: Tensor | None

    def read(self, q: Tensor) -> Tensor:
        recording.offer("cross", lambda: attention_weights(q, self.keys, self.mask))
        return attend(q, *self)

    def select(self, sentences: Tensor) -> "Memory":
        mask = None if self.mask is None else self.mask.index_select(1, sentences)
        return Memory(self.keys.index_select(1, sentences), self.values.index_select(1, sentences), mask)


class PackedMemory(NamedTuple):
    """The same for the compiled attention, as [tokens, keys and values]. It serves no search."""

    keys_and_values: Tensor
    layout: Layout
    kernels: Kernels


class CrossAttention(nn.Module):
    def __init__(self, d_model: int, heads: int, d_k: int, d_v: int) -> None:
        super().__init__()
        self.sizes = heads, d_k, d_v
        self.q = Projections(d_model, heads, d_k)
        self.kv = Projections(d_model, heads, d_k, d_v)
        self.out = Linear(heads * d_v, d_model)

    def remember(self, encoded: Tensor, layout: Layout) -> Memory:
        keys, values = self.kv.padded(encoded, layout)
        return Memory(keys, values, layout.mask)

    def remember_for(self, targets: Layout, encoded: Tensor, layout: Layout) -> Memory | PackedMemory:
        """For one pass over whole target sentences."""
        kernels = attention_kernels(encoded, max(targets.width, layout.width), self.kv.head_sizes)
        return PackedMemory(self.kv(encoded), layout, kernels) if kernels else self.remember(encoded, layout)

    def forward(self, x: Tensor, layout: Grid, memory: Memory | PackedMemory) -> Tensor:
        if isinstance(memory, PackedMemory):
            assert isinstance(layout, Layout)
            attention = FusedAttention(memory.kernels, layout, memory.layout, *self.sizes)
            return self.out(attention(self.q(x), memory.keys_and_values))
        (q,) = self.q.padded(x, layout)
        return self.out(layout.unpad(memory.read(q)))
