"""Multi-head attention. It pads a packed batch for the kernel, and unpads the result."""

from typing import NamedTuple

from torch import Tensor, nn

from nmtkit.nn import recording
from nmtkit.nn.cache import KeyValueCache
from nmtkit.nn.kernels import attend, attention_weights
from nmtkit.nn.packed import Grid, Layout
from nmtkit.nn.positions import Relation
from nmtkit.nn.window import Neighbourhoods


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
        self.out = nn.Linear(heads * d_v, d_model)
        self.relation = relation or Relation()

    def forward(self, x: Tensor, context: Layout | KeyValueCache) -> Tensor:
        """`x` is [tokens, d_model]: sentences with their layout, or a search's step with its cache."""
        if isinstance(context, KeyValueCache):
            ancestry, layout = context.ancestry, context.ancestry.grid
            q, k, v = self.qkv.padded(x, layout)
            q, k = self.relation.place(q, k, ancestry.steps - 1)
            heads = self.relation.attend(q, *context.extend(k, v), ancestry.mask, ancestry.offsets)
        else:
            layout = context
            q, k, v = self.qkv.padded(x, layout)
            heads = self._attend_within(*self.relation.place(q, k, None), v, context)
        output: Tensor = self.out(layout.unpad(heads))
        return output

    def _attend_within(self, q: Tensor, k: Tensor, v: Tensor, layout: Layout) -> Tensor:
        recording.offer("decoder" if self.causal else "encoder", lambda: self._weights(q, k, layout))
        if self.window is None and not self.relation.reads_offsets:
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
        output: Tensor = self.out(layout.unpad(memory.read(q)))
        return output
