"""Dropout. On a CPU, torch draws a mask one number at a time; cutting it from bulk bits is far faster."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

_LEVELS = 2**16


def _wants_bulk_mask(x: Tensor) -> bool:
    return x.device.type == "cpu" and not torch.compiler.is_compiling()


def _mask(x: Tensor, rate: float) -> Tensor:
    """0 with probability `rate`, else 1 / (1 - rate). Seeded by torch's generator, like any dropout."""
    generator = np.random.SFC64(int(torch.randint(2**62, ())))
    draws = generator.random_raw((x.numel() + 3) // 4).view(np.int16)[: x.numel()]
    kept = torch.from_numpy(draws).view(x.shape).float().ge_(round(rate * _LEVELS) - _LEVELS // 2)
    return kept.mul_(1 / (1 - rate))


def dropout(x: Tensor, rate: float) -> Tensor:
    if not rate:
        return x
    return x * _mask(x, rate) if _wants_bulk_mask(x) else F.dropout(x, rate)


def add_dropout(x: Tensor, y: Tensor, rate: float) -> Tensor:
    """x + dropout(y)"""
    return torch.addcmul(x, y, _mask(y, rate)) if rate and _wants_bulk_mask(y) else x + dropout(y, rate)
