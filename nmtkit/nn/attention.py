"""Multi-head attention on packed batches, which are padded only if no kernel takes them as they are."""

from typing import NamedTuple

from torch import Tensor, nn

from nmtkit.nn import recording
from nmtkit.nn.cache import KeyValueCache
from nmtkit.nn.dot_product import attend, attention_weights
from nmtkit.nn.ops.attention import FusedAttention, attention_kernels
from nmtkit.nn.ops.flash import flash_attention, suits_flash_attention
from nmtkit.nn.ops.kernels import Kernels
from nmtkit.nn.ops.linear import Linear
from nmtkit.nn.packed import Grid, Layout
from nmtkit.nn.positions import RelativePositions, Rotary
from nmtkit.nn.window import SlidingWindow


class Projections(Linear):
    """Several projections of one input into heads, fused into one matmul."""

    def __init__(self, d_model: int, heads: int, *head_sizes: int, bias: bool) -> None:
        self.heads = heads
        self.head_sizes = head_sizes
        self.parts = [heads * size for size in head_sizes]
        super().__init__(d_model, sum(self.parts), bias)

    def padded(self, x: Tensor, layout: Grid) -> tuple[Tensor, ...]:
        """Project [tokens, d_model], and return each projection as [heads, sentences, width, d]."""
        fused = self(x)
        if len(set(self.head_sizes)) > 1:
            return tuple(
                layout.pad(part.unflatten(1, (self.heads, -1))) for part in fused.split(self.parts, 1)
            )
        grid = layout.pad(fused.unflatten(1, (-1, self.head_sizes[0])))
        return grid.chunk(len(self.parts)) if len(self.parts) > 1 else (grid,)

    def packed(self, x: Tensor) -> tuple[Tensor, ...]:
        """Project [tokens, d_model], and return each projection as [tokens, heads, d]."""
        return tuple(part.unflatten(1, (self.heads, -1)) for part in self(x).split(self.parts, 1))


class SelfAttention(nn.Module):
    """Self-attention. With a `window`, a token attends only to tokens at most that many positions away."""

    def __init__(
        self,
        d_model: int,
        heads: int,
        d_k: int,
        d_v: int,
        *,
        causal: bool,
        relation: RelativePositions | None = None,
        window: int | None = None,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.causal = causal
        self.window = window
        self.qkv = Projections(d_model, heads, d_k, d_k, d_v, bias=bias)
        self.out = Linear(heads * d_v, d_model, bias)
        self.relation = relation or RelativePositions()
        self.suits_flash = suits_flash_attention(d_k, d_v) and not self.relation.uses_offsets
        self.trains_with_flash = False

    def forward(self, x: Tensor, context: Layout | KeyValueCache) -> Tensor:
        """Attend over `x`, [tokens, d_model]: whole sentences with a layout, or one step with a cache."""
        if isinstance(context, KeyValueCache):
            history = context.history
            layout = history.grid
            q, k, v = self.qkv.padded(x, layout)
            q, k = self.relation.rotate(q, k, history.position, history.length)
            heads = self.relation.attend(q, *context.extend(k, v), history.mask, history.offsets)
        elif self.trains_with_flash and self.training:
            q, k, v = self.qkv.packed(x)
            if isinstance(self.relation, Rotary):
                q = self.relation.rotate_packed(q, context.positions)
                k = self.relation.rotate_packed(k, context.positions)
            return self.out(flash_attention(q, k, v, context, context, self.window, self.causal))
        elif self._is_standard and (kernels := attention_kernels(x, context.width, self.qkv.head_sizes)):
            _, d_k, d_v = self.qkv.head_sizes
            rotary = isinstance(self.relation, Rotary)
            fused = FusedAttention(kernels, context, context, self.qkv.heads, d_k, d_v, self.causal, rotary)
            return self.out(fused(self.qkv(x)))
        else:
            layout = context
            q, k, v = self.qkv.padded(x, layout)
            q, k = self.relation.rotate(q, k, None, layout.width)
            heads = self._attend_padded(q, k, v, context)
        return self.out(layout.unpad(heads))

    @property
    def _is_standard(self) -> bool:
        """Whether the scores need no mask or bias beyond padding and causality."""
        return self.window is None and not self.relation.uses_offsets

    def _attend_padded(self, q: Tensor, k: Tensor, v: Tensor, layout: Layout) -> Tensor:
        recording.add("decoder" if self.causal else "encoder", lambda: self._weights(q, k, layout))
        if self._is_standard:
            return attend(q, k, v, None if self.causal else layout.mask, self.causal)
        window = SlidingWindow(layout, self.window, causal=self.causal)
        q, k, v = window.queries(q), window.keys(k), window.keys(v)
        return window.join(self.relation.attend(q, k, v, window.mask, window.offsets))

    def _weights(self, q: Tensor, k: Tensor, layout: Layout) -> Tensor:
        window = SlidingWindow(layout, self.window, causal=self.causal, in_blocks=False)
        return attention_weights(q, k, self.relation.add_bias(window.mask, q, window.offsets))


class Memory(NamedTuple):
    """The encoder's keys and values for cross-attention. All the beams of a sentence share one copy."""

    keys: Tensor
    values: Tensor
    mask: Tensor | None

    def read(self, q: Tensor) -> Tensor:
        recording.add("cross", lambda: attention_weights(q, self.keys, self.mask))
        return attend(q, *self)

    def select(self, sentences: Tensor) -> "Memory":
        mask = None if self.mask is None else self.mask.index_select(1, sentences)
        return Memory(self.keys.index_select(1, sentences), self.values.index_select(1, sentences), mask)


class PackedMemory(NamedTuple):
    """The encoder's keys and values, side by side and unpadded, for the compiled attention of training."""

    keys_and_values: Tensor
    layout: Layout
    kernels: Kernels


class FlashMemory(NamedTuple):
    """The encoder's output. The layer itself projects it, so that this is compiled with the layer."""

    encoded: Tensor
    layout: Layout


AnyMemory = Memory | PackedMemory | FlashMemory


class CrossAttention(nn.Module):
    """Attention from the decoder to the encoder's output."""

    def __init__(self, d_model: int, heads: int, d_k: int, d_v: int, *, bias: bool) -> None:
        super().__init__()
        self.sizes = heads, d_k, d_v
        self.q = Projections(d_model, heads, d_k, bias=bias)
        self.kv = Projections(d_model, heads, d_k, d_v, bias=bias)
        self.out = Linear(heads * d_v, d_model, bias)
        self.suits_flash = suits_flash_attention(d_k, d_v)
        self.trains_with_flash = False

    def memory(self, encoded: Tensor, layout: Layout) -> Memory:
        """Project the encoder's output into padded keys and values."""
        keys, values = self.kv.padded(encoded, layout)
        return Memory(keys, values, layout.mask)

    def memory_for_targets(self, targets: Layout, encoded: Tensor, layout: Layout) -> AnyMemory:
        """The memory for one pass over whole targets. It stays packed if there is a kernel for that."""
        if self.trains_with_flash and self.training:
            return FlashMemory(encoded, layout)
        kernels = attention_kernels(encoded, max(targets.width, layout.width), self.kv.head_sizes)
        return PackedMemory(self.kv(encoded), layout, kernels) if kernels else self.memory(encoded, layout)

    def forward(self, x: Tensor, layout: Grid, memory: AnyMemory) -> Tensor:
        if isinstance(memory, FlashMemory):
            assert isinstance(layout, Layout)
            (q,) = self.q.packed(x)
            k, v = self.kv.packed(memory.encoded)
            return self.out(flash_attention(q, k, v, layout, memory.layout))
        if isinstance(memory, PackedMemory):
            assert isinstance(layout, Layout)
            attention = FusedAttention(memory.kernels, layout, memory.layout, *self.sizes)
            return self.out(attention(self.q(x), memory.keys_and_values))
        (q,) = self.q.padded(x, layout)
        return self.out(layout.unpad(memory.read(q)))
