"""Dropout. On a CPU, a compiled kernel regenerates the mask from a seed instead of storing it."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from nmtkit.nn.ops.kernels import Kernels, kernels_for


class _AddDropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, kernels: Kernels, x: Tensor | None, y: Tensor, rate: float) -> Tensor:
        ctx.kernels = kernels
        ctx.rate = rate
        ctx.seed = int(torch.randint(2**62, ()))
        return kernels.add_dropout(x, y, rate, ctx.seed)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor | None, Tensor, None]:
        grad_y = ctx.kernels.add_dropout(None, grad, ctx.rate, ctx.seed)
        return None, grad if ctx.needs_input_grad[1] else None, grad_y, None


_add_dropout: Callable[[Kernels, Tensor | None, Tensor, float], Tensor] = _AddDropout.apply


def dropout(x: Tensor, rate: float) -> Tensor:
    if rate and (kernels := kernels_for(x)):
        return _add_dropout(kernels, None, x, rate)
    return F.dropout(x, rate) if rate else x


def add_dropout(x: Tensor, y: Tensor, rate: float) -> Tensor:
    """x + dropout(y)"""
    if rate and x.dtype == y.dtype and (kernels := kernels_for(y)):
        return _add_dropout(kernels, x, y, rate)
    return x + dropout(y, rate)
