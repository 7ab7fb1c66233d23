"""Dropout. On a CPU, torch draws a mask one number at a time; cutting it from bulk bits is far faster."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

_LEVELS = 2**16


def _wants_bulk_mask(x: Tensor, rate: float) -> bool:
    return rate > 0 and x.device.type == "cpu" and not torch.compiler.is_compiling()


class _AddDropout(torch.autograd.Function):
    """Masks, scales and adds in one pass each way."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, y: Tensor, rate: float) -> Tensor:
        generator = np.random.SFC64(int(torch.randint(2**62, ())))  # so that torch's seed decides the mask
        draws = generator.random_raw((y.numel() + 3) // 4).view(np.int16)[: y.numel()]
        kept = torch.from_numpy(draws).view(y.shape).float().ge_(round(rate * _LEVELS) - _LEVELS // 2)
        ctx.save_for_backward(kept)
        ctx.scale = 1 / (1 - rate)
        return torch.addcmul(x, y, kept, value=ctx.scale)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor, None]:
        (kept,) = ctx.saved_tensors
        grad_y = torch.addcmul(grad.new_zeros(()), grad, kept, value=ctx.scale)
        return grad if ctx.needs_input_grad[0] else None, grad_y, None


_add_dropout: Callable[[Tensor, Tensor, float], Tensor] = _AddDropout.apply


def dropout(x: Tensor, rate: float) -> Tensor:
    if _wants_bulk_mask(x, rate):
        return _add_dropout(x.new_zeros(()), x, rate)
    return F.dropout(x, rate) if rate else x


def add_dropout(x: Tensor, y: Tensor, rate: float) -> Tensor:
    """x + dropout(y)"""
    return _add_dropout(x, y, rate) if _wants_bulk_mask(y, rate) else x + dropout(y, rate)
