"""Attention on packed tokens in compiled code, for training on a CPU. It pads nothing."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from nmtkit.nn import recording
from nmtkit.nn.ops import structures
from nmtkit.nn.ops.kernels import Kernels, training_kernels
from nmtkit.nn.packed import Layout
from nmtkit.nn.positions import sinusoids

_LONGEST = 512  # beyond this a head's weights outgrow the cache, and torch's blocked kernel is the better


def attention_kernels(x: Tensor, longest: int, head_sizes: Sequence[int]) -> Kernels | None:
    kernels = training_kernels(x) if longest <= _LONGEST and not recording.is_on() else None
    return kernels if kernels and not any(size % kernels.panel for size in head_sizes) else None


class FusedAttention(NamedTuple):
    kernels: Kernels
    queries: Layout
    keys: Layout
    heads: int
    d_k: int
    d_v: int
    causal: bool = False
    rotary: bool = False

    def __call__(self, *projections: Tensor) -> Tensor:
        """From Q, K and V side by side, or from Q and then K and V side by side, to [tokens, heads * d_v]."""
        apply: Callable[..., Tensor] = _Attend.apply
        return apply(self, *(x.contiguous() for x in projections))

    def split(self, projections: tuple[Tensor, ...]) -> tuple[Tensor, Tensor, Tensor]:
        first, last, width = projections[0], projections[-1], self.heads * self.d_k
        values = last.shape[1] - self.heads * self.d_v
        return first[:, :width], last[:, values - width : values], last[:, values:]

    def run(self, heads: tuple[Tensor, ...], grads: tuple[Tensor, ...] = ()) -> None:
        longest = max(self.queries.width, self.keys.width)
        turns = sinusoids(longest, self.d_k, heads[0].device) if self.rotary else None
        attention = structures.Attention(
            *(self.queries.sentences, self.heads, self.d_k, self.d_v, longest, self.causal),
            *(x if x is None else x.data_ptr() for x in (self.queries.starts, self.keys.starts, turns)),
        )
        self.kernels.attention(attention, heads, grads)


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, attention: FusedAttention, *projections: Tensor) -> Tensor:
        q, k, v = attention.split(projections)
        out = q.new_empty(len(q), v.shape[1])
        attention.run((q, k, v, out))
        ctx.attention = attention
        ctx.save_for_backward(*projections)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        attention, projections, grad = ctx.attention, ctx.saved_tensors, grad.contiguous()
        grads = tuple(map(torch.empty_like, projections))
        attention.run((*attention.split(projections), grad), (*attention.split(grads), grad))
        return None, *grads
