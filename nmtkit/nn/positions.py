"""Positional encodings."""

import functools

import torch
from torch import Tensor


def sinusoids(length: int, d_model: int, device: torch.device) -> Tensor:
    """[at least `length`, d_model], in fp32: half precision cannot tell position 256 from 257."""
    return _table(max(256, 1 << length.bit_length()), d_model, device)


@functools.lru_cache(maxsize=8)
def _table(length: int, d_model: int, device: torch.device) -> Tensor:
    rates = 10_000 ** (-torch.arange(0, d_model, 2, dtype=torch.float64) / d_model)
    angles = torch.arange(length)[:, None] * rates
    interleaved = torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)
    return interleaved[:, :d_model].to(device, torch.float32)
