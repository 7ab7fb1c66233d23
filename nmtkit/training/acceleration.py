"""Setting a model up to train fast: half-precision weights, FlashAttention and torch.compile.

Each of these depends on the GPU, its driver and the compilers at hand, so a run tries it out first.
"""

import contextlib
import importlib.util
from collections.abc import Callable, Iterator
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
from nmtkit.system.log import logger

_HALF_WEIGHTS = "half-precision weights"
_FLASH = "FlashAttention"
_COMPILING = "torch.compile"
_TOLERANCE = 0.1  # of the gradient's norm. Rounding in half precision turns some ReLUs on or off


def _wants_compiling(settings: TrainSettings, device: torch.device) -> bool:
    if settings.compile != "auto":
        return settings.compile
    return has_flash_attention(device) and importlib.util.find_spec("triton") is not None


def trains_in_half(device: torch.device, dtype: torch.dtype) -> bool:
    """Whether layers pass half precision to each other. A CPU has a path of its own, in nn/ops/bf16.py."""
    return device.type == "cuda" and dtype != torch.float32


class Acceleration:
    """The speed-ups that suit a model and its device. They change only how it runs in training mode."""

    def __init__(
        self, model: Model, settings: TrainSettings, device: torch.device, dtype: torch.dtype
    ) -> None:
        self.model = model
        self._dtype = dtype
        self._half_weights: HalfWeights | None = None
        self._compiled: list[nn.Module] = []
        in_half = trains_in_half(device, dtype)
        suitable = {
            _HALF_WEIGHTS: in_half,
            _FLASH: in_half and has_flash_attention(device),
            _COMPILING: _wants_compiling(settings, device),
        }
        self.use([name for name, suits in suitable.items() if suits])

    @property
    def compiles(self) -> bool:
        return _COMPILING in self.in_use

    def use(self, names: list[str]) -> None:
        """Turn these on, and the others off."""
        self.in_use = names
        modules = list(self.model.modules())
        if self._half_weights:
            self._half_weights.remove()
        self._half_weights = HalfWeights(self.model, self._dtype) if _HALF_WEIGHTS in names else None
        attentions = [module for module in modules if isinstance(module, SelfAttention | CrossAttention)]
        for attention in attentions:
            attention.trains_with_flash = attention.suits_flash and _FLASH in names
        for module in self._compiled:
            del module.forward
        # Padded attention has a shape for every batch, so then only what lies around it is compiled.
        is_packed = attentions and all(attention.trains_with_flash for attention in attentions)
        kinds = (SelfAttentionLayer, DecoderLayer) if is_packed else (PositionWise,)
        self._compiled = [module for module in modules if self.compiles and isinstance(module, kinds)]
        for module in self._compiled:
            _compile_for_training(module)

    def refresh(self) -> None:
        """Call this after the weights have changed."""
        if self._half_weights:
            self._half_weights.refresh()


def _compile_for_training(module: nn.Module) -> None:
    """Modules of one class and size share their compiled code."""
    eager: Callable[..., Tensor] = module.forward
    compiled = compile_for_any_size(eager)

    def forward(x: Tensor, *arguments: Any) -> Tensor:
        use_compiled = module.training and len(x) > 1  # a size of 1 would be compiled separately
        return compiled(x, *arguments) if use_compiled else eager(x, *arguments)

    module.forward = forward


@contextlib.contextmanager
def _without_dropout(model: nn.Module) -> Iterator[None]:
    """Compiled code draws other masks, so gradients can be compared only without them."""
    rates = {
        module: module.dropout
        for module in model.modules()
        if type(getattr(module, "dropout", None)) is float
    }
    for module in rates:
        vars(module)["dropout"] = 0.0
    try:
        yield
    finally:
        for module, rate in rates.items():
            vars(module)["dropout"] = rate


def check_speed_ups(acceleration: Acceleration, gradients: Callable[[], Tensor]) -> None:
    """Add the speed-ups one at a time, and keep those with which `gradients` stay as they are without any."""
    wanted = acceleration.in_use
    if not wanted:
        return

    def gradients_with(names: list[str]) -> Tensor:
        acceleration.use(names)
        torch.manual_seed(0)
        return gradients()

    kept: list[str] = []
    with _without_dropout(acceleration.model):
        plain = gradients_with([])
        for name in wanted:
            try:
                error = float((gradients_with([*kept, name]) - plain).norm() / plain.norm())
                fault = None if error <= _TOLERANCE else f"it changed a trial's gradient by {error:.0%}"
            except Exception as failure:  # compilers and kernels raise errors of many kinds
                fault = f"it failed with {type(failure).__name__}: {' '.join(str(failure).split()):.300}"
            if fault:
                logger.warning(f"Training does without {name}, and is slower, because {fault}")
            else:
                kept.append(name)
    acceleration.use(kept)
