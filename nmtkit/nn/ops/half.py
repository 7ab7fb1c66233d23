"""Training in half precision on a GPU, with the weights cast once for each update.

Autocast would cast every weight in every forward pass, and every gradient back, each in a kernel of its own.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn


def matmul_to_fp32(a: Tensor, b: Tensor) -> Tensor:
    """The product of half-precision matrices. cuBLAS sums in fp32, and can give the sums unrounded."""
    return torch.mm(a, b, out_dtype=torch.float32) if a.is_cuda else a.float() @ b.float()


def add_matmul_(total: Tensor, a: Tensor, b: Tensor) -> None:
    """total += a @ b, where the factors may have less precision than the total."""
    if a.dtype == total.dtype:
        total.addmm_(a, b)
    else:
        total.add_(a @ b)


class HalfLinear(NamedTuple):
    """Copies of a linear layer's weights."""

    weight: Tensor
    bias: Tensor | None


class _Linear(torch.autograd.Function):
    """It computes with the copies, and gives the gradients to the fp32 weight and bias."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        half_weight: Tensor,
        half_bias: Tensor | None,
        relu: bool,
    ) -> Tensor:
        if half_bias is None:
            y = x @ half_weight.T
            y = y.relu() if relu else y
        elif relu:
            y = torch._addmm_activation(half_bias, x, half_weight.T)  # cuBLAS applies the ReLU as it writes
        else:
            y = torch.addmm(half_bias, x, half_weight.T)
        ctx.save_for_backward(x, half_weight, y if relu else None)
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, half_weight, after_relu = ctx.saved_tensors
        input_needs_grad, weight_needs_grad, bias_needs_grad, *_ = ctx.needs_input_grad
        if after_relu is not None:
            grad = torch.ops.aten.threshold_backward(grad, after_relu, 0)
        grad_x = grad @ half_weight if input_needs_grad else None
        grad_weight = matmul_to_fp32(grad.T, x) if weight_needs_grad else None
        grad_bias = grad.sum(0, dtype=torch.float32) if bias_needs_grad else None
        return grad_x, grad_weight, grad_bias, None, None, None


def linear(x: Tensor, layer: nn.Linear, half: HalfLinear, *, relu: bool = False) -> Tensor:
    apply: Callable[..., Tensor] = _Linear.apply
    return apply(x.to(half.weight.dtype), layer.weight, layer.bias, *half, relu)
