"""Scaled dot-product attention. Tensors are [heads, sentences, length, d]."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

# On a CPU, two matmuls beat the fused kernel until the scores of a head outgrow the cache.
_MAX_UNFUSED_SCORES = 128 * 128


def attention_weights(q: Tensor, k: Tensor, mask: Tensor | None) -> Tensor:
    """softmax(QK^T / sqrt(d_k) + mask)"""
    scores, scale = q @ k.mT, q.shape[-1] ** -0.5
    scores = scores * scale if mask is None else torch.add(mask.to(scores.dtype), scores, alpha=scale)
    return scores.softmax(-1)


def attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: bool = False) -> Tensor:
    """Attention weights times V. Causal attention needs no padding mask, because padding comes last."""
    queries, keys = q.shape[2], k.shape[2]
    if q.device.type != "cpu" or queries * keys > _MAX_UNFUSED_SCORES:
        mask = None if mask is None else mask.to(q.dtype).transpose(0, 1)
        q, k, v = (x.transpose(0, 1) for x in (q, k, v))
        return F.scaled_dot_product_attention(q, k, v, mask, is_causal=causal).transpose(0, 1)
    if causal:
        mask = q.new_full((queries, keys), -math.inf).triu_(1)
    return attention_weights(q, k, mask) @ v
