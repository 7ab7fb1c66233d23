"""Attention on packed tokens with FlashAttention, for training on a GPU. It pads nothing."""

import torch
from torch import Tensor

from nmtkit.nn.packed import Layout

_LARGEST_HEAD = 128


def has_flash_attention(device: torch.device) -> bool:
    if device.type != "cuda" or not torch.backends.cuda.is_flash_attention_available():
        return False
    return torch.cuda.get_device_capability(device) >= (8, 0)


def suits_flash_attention(d_k: int, d_v: int) -> bool:
    return d_k == d_v and d_k % 8 == 0 and d_k <= _LARGEST_HEAD


def flash_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    queries: Layout,
    keys: Layout,
    window: int | None = None,
    causal: bool = False,
) -> Tensor:
    """From [tokens, heads, d] in half precision, to [tokens, heads * d]."""
    from torch.nn.attention.varlen import varlen_attn  # it is slow to import

    behind = -1 if window is None else window  # -1 is no limit
    ahead = 0 if causal else behind
    heads = varlen_attn(
        q, k, v, queries.starts, keys.starts, queries.width, keys.width, window_size=(behind, ahead)
    )
    assert isinstance(heads, Tensor)
    return heads.flatten(1)
