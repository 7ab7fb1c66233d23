"""Attention on packed tokens in compiled code, for training on a CPU. It pads nothing."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from nmtkit.nn import recording
from nmtkit.nn.ops.kernels import Kernels, training_kernels
from nmtkit.nn.packed import Layout
from nmtkit.nn.positions import sinusoids

_MAX_LENGTH = 512  # beyond this a head's weights outgrow the cache, and torch's blocked kernel is faster


def attention_kernels(x: Tensor, longest: int, head_sizes: Sequence[int]) -> Kernels | None:
    """The compiled kernels, if their attention supports these sizes and no weights are being recorded."""
    if longest > _MAX_LENGTH or recording.is_on():
        return None
    kernels = training_kernels(x)
    if kernels and all(size % kernels.panel == 0 for size in head_sizes):
        return kernels
    return None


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
        """Attend, given one fused QKV tensor, or Q and a fused KV tensor. Returns [tokens, heads * d_v]."""
        apply: Callable[..., Tensor] = _Attend.apply
        return apply(self, *(x.contiguous() for x in projections))

    def split(self, projections: tuple[Tensor, ...]) -> tuple[Tensor, Tensor, Tensor]:
        """Views of Q, K and V within the fused projections."""
        first, last = projections[0], projections[-1]
        width = self.heads * self.d_k
        values_start = last.shape[1] - self.heads * self.d_v
        return first[:, :width], last[:, values_start - width : values_start], last[:, values_start:]

    def run(self, qkv: Sequence[Tensor], out: Tensor, grads: Sequence[Tensor] = ()) -> None:
        longest = max(self.queries.width, self.keys.width)
        self.kernels.attention(
            qkv,
            out,
            grads,
            queries=self.queries,
            keys=self.keys,
            heads=self.heads,
            causal=self.causal,
            rotations=sinusoids(longest, self.d_k, out.device) if self.rotary else None,
        )


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, attention: FusedAttention, *projections: Tensor) -> Tensor:
        q, k, v = attention.split(projections)
        out = q.new_empty(len(q), v.shape[1])
        attention.run((q, k, v), out)
        ctx.attention = attention
        ctx.save_for_backward(*projections)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        attention = ctx.attention
        projections = ctx.saved_tensors
        grad = grad.contiguous()
        grads = tuple(map(torch.empty_like, projections))
        attention.run(attention.split(projections), grad, attention.split(grads))
        return None, *grads
