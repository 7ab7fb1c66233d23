"""Setting a model up to train fast: half-precision weights, FlashAttention and torch.compile."""

import importlib.util
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from nmtkit.models.base import Model
from nmtkit.models.layers import SelfAttentionLayer
from nmtkit.models.transformer import DecoderLayer
from nmtkit.nn.attention import CrossAttention, SelfAttention
from nmtkit.nn.blocks import PositionWise
from nmtkit.nn.ops.compiling import compile_for_any_size
from nmtkit.nn.ops.flash import has_flash_attention
from nmtkit.nn.ops.linear import HalfWeights
from nmtkit.recipe.schema import TrainSettings


def wants_compiling(settings: TrainSettings, device: torch.device) -> bool:
    if settings.compile != "auto":
        return settings.compile
    return has_flash_attention(device) and importlib.util.find_spec("triton") is not None


def trains_in_half(device: torch.device, dtype: torch.dtype) -> bool:
    """Whether layers pass half precision to each other. A CPU has a path of its own, in nn/ops/bf16.py."""
    return device.type == "cuda" and dtype != torch.float32


def accelerate(
    model: Model, device: torch.device, dtype: torch.dtype, *, compiled: bool
) -> HalfWeights | None:
    """Change how the model runs in training mode. Returns the copies to refresh before each update."""
    in_half = trains_in_half(device, dtype)
    attentions = [module for module in model.modules() if isinstance(module, SelfAttention | CrossAttention)]
    if in_half and has_flash_attention(device):
        for attention in attentions:
            attention.trains_with_flash = attention.suits_flash
    if compiled:
        # Padded attention has a shape for every batch, so then only what lies around it is compiled.
        is_packed = attentions and all(attention.trains_with_flash for attention in attentions)
        kinds = (SelfAttentionLayer, DecoderLayer) if is_packed else (PositionWise,)
        for module in model.modules():
            if isinstance(module, kinds):
                _compile_for_training(module)
    return HalfWeights(model, dtype) if in_half else None


def _compile_for_training(module: nn.Module) -> None:
    """Modules of one class and size share their compiled code."""
    eager: Callable[..., Tensor] = module.forward
    compiled = compile_for_any_size(eager)

    def forward(x: Tensor, *arguments: Any) -> Tensor:
        use_compiled = module.training and len(x) > 1  # a size of 1 would be compiled separately
        return compiled(x, *arguments) if use_compiled else eager(x, *arguments)

    module.forward = forward
