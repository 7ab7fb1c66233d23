"""Training in bf16 on a CPU. Matrix products are in bf16, and what lies between them stays in fp32.

Autocast alone would pass bf16 from layer to layer, and the compiled attention and dropout take only fp32.
"""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor

_SIZES_PER_DOUBLING = 16
_cast_weights: ContextVar[dict[Tensor, Tensor]] = ContextVar("cast_weights")


def is_on(x: Tensor) -> bool:
    """Whether `x` is being trained on, on a CPU, under bf16 autocast, and nothing is tracing it."""
    if not x.is_cpu or torch.compiler.is_compiling() or not torch.is_grad_enabled():
        return False
    return torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu") == torch.bfloat16


@contextlib.contextmanager
def casting_weights_once() -> Iterator[None]:
    """Keep the copies that `cast_weight` makes. No weight may change inside this block."""
    token = _cast_weights.set({})
    try:
        yield
    finally:
        _cast_weights.reset(token)


def cast_weight(weight: Tensor) -> Tensor:
    """A bf16 copy that carries no gradient."""
    copies = _cast_weights.get({})
    if weight not in copies:
        copies[weight] = weight.detach().bfloat16()
    return copies[weight]


def cast_rows(x: Tensor) -> Tensor:
    """A bf16 copy of [tokens, features], with rows of zeros added to reach one of a few sizes.

    oneDNN generates code for each new shape of product, and nearly every batch has its own number of tokens.
    """
    rows = len(x)
    step = max(1, 2 ** rows.bit_length() // (2 * _SIZES_PER_DOUBLING))
    padded = x.new_empty(rows + -rows % step, x.shape[1], dtype=torch.bfloat16)
    padded[:rows] = x
    padded[rows:] = 0
    return padded


class _LinearStack(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, *parameters: Any) -> Tensor:
        rows = len(x)
        x = cast_rows(x)
        saved: list[Tensor] = []
        for index in range(0, len(parameters), 2):
            weight = cast_weight(parameters[index])
            bias = parameters[index + 1]
            if index > 0:
                x.relu_()
            saved += [x, weight]
            x = x @ weight.T if bias is None else torch.addmm(cast_weight(bias), x, weight.T)
        ctx.save_for_backward(*saved)
        return x[:rows].float()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        saved = ctx.saved_tensors
        input_needs_grad, *needs_grad = ctx.needs_input_grad  # False for a bias that is None
        grads: list[Tensor | None] = [None] * len(saved)
        rows = len(grad)
        grad = cast_rows(grad)  # its rows of zeros keep the padding out of every gradient
        for index in reversed(range(0, len(saved), 2)):
            x, weight = saved[index : index + 2]
            if needs_grad[index]:
                grads[index] = (grad.T @ x).float()
            if needs_grad[index + 1]:
                grads[index + 1] = grad.sum(0).float()
            if index > 0:
                grad = torch.ops.aten.threshold_backward(grad @ weight, x, 0)  # the gradient of the ReLU
            elif input_needs_grad:
                grad = grad @ weight
        return grad[:rows].float() if input_needs_grad else None, *grads


def linear_stack(x: Tensor, *parameters: Tensor | None) -> Tensor:
    """Linear layers with ReLU between them, each given as a weight and then a bias or None. Returns fp32."""
    apply: Callable[..., Tensor] = _LinearStack.apply
    if x.dim() == 2:
        return apply(x, *parameters)
    y = apply(x.reshape(-1, x.shape[-1]), *parameters)
    return y.view(*x.shape[:-1], y.shape[1])
