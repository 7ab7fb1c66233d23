"""Linear layers that train with the compiled matmul where that beats torch's, or in half precision."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from nmtkit.nn.ops import bf16, half
from nmtkit.nn.ops.kernels import Kernels, training_kernels


def matmul_kernels(x: Tensor) -> Kernels | None:
    """The compiled kernels, if their matmul should be used for `x`."""
    kernels = training_kernels(x)
    return kernels if kernels and kernels.multiplies and x.dim() == 2 and len(x) else None


class _LinearStack(torch.autograd.Function):
    """Linear layers with a fused ReLU between them. Each is given as a weight and then a bias or None."""

    @staticmethod
    def forward(ctx: Any, kernels: Kernels, x: Tensor, *parameters: Any) -> Tensor:
        saved: list[Tensor] = []
        for index in range(0, len(parameters), 2):
            weight, bias = parameters[index : index + 2]
            saved += [x, weight]
            is_last = index + 2 == len(parameters)
            x = kernels.matmul(x, weight.T, bias=bias, relu=not is_last)
        ctx.kernels = kernels
        ctx.save_for_backward(*saved)
        return x

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        saved = ctx.saved_tensors
        _, input_needs_grad, *needs_grad = ctx.needs_input_grad  # False for a bias that is None
        grads: list[Tensor | None] = [None] * len(saved)
        for index in reversed(range(0, len(saved), 2)):
            x, weight = saved[index : index + 2]
            weight_needs_grad, bias_needs_grad = needs_grad[index : index + 2]
            if weight_needs_grad:
                grad_bias = grad.new_zeros(len(weight)) if bias_needs_grad else None
                grads[index] = ctx.kernels.matmul(grad.T, x, row_sums=grad_bias)
                grads[index + 1] = grad_bias
            elif bias_needs_grad:
                grads[index + 1] = grad.sum(0)
            if index > 0:
                grad = ctx.kernels.matmul(grad, weight, gate=x)  # the gate is the gradient of the ReLU
            elif input_needs_grad:
                grad = ctx.kernels.matmul(grad, weight)
        return None, grad if input_needs_grad else None, *grads


_linear_stack: Callable[..., Tensor] = _LinearStack.apply


class Linear(nn.Linear):
    __call__: Callable[..., Tensor]
    adapter: Callable[[Tensor, Tensor], Tensor] | None = None
    """Training may set this. It changes the layer's output, given that and the input."""
    half_copy: half.HalfLinear | None = None
    """`HalfWeights` sets this, and training then computes with it."""

    def forward(self, x: Tensor) -> Tensor:
        y = self._affine(x)
        return self.adapter(y, x) if self.adapter else y

    def _affine(self, x: Tensor) -> Tensor:
        if self.half_copy and self.training:
            return half.linear(x, self, self.half_copy)
        if bf16.is_on(x):
            return bf16.linear_stack(x, self.weight, self.bias)
        kernels = matmul_kernels(x)
        return _linear_stack(kernels, x, self.weight, self.bias) if kernels else super().forward(x)


class HalfWeights:
    """Half-precision copies of the weights of a model's linear layers."""

    def __init__(self, model: nn.Module, dtype: torch.dtype) -> None:
        self._weights: list[Tensor] = []
        self._copies: list[Tensor] = []

        def copy_of(weight: Tensor) -> Tensor:
            self._weights.append(weight.detach())
            self._copies.append(torch.empty_like(weight, dtype=dtype))
            return self._copies[-1]

        self._layers = [layer for layer in model.modules() if isinstance(layer, Linear)]
        for layer in self._layers:
            bias = None if layer.bias is None else copy_of(layer.bias)
            layer.half_copy = half.HalfLinear(copy_of(layer.weight), bias)

    def remove(self) -> None:
        for layer in self._layers:
            layer.half_copy = None

    def refresh(self) -> None:
        """Fill the copies, all in one operation."""
        if self._weights:
            torch._foreach_copy_(self._copies, self._weights)


def relu_feed_forward(x: Tensor, inner: Linear, outer: Linear) -> Tensor:
    """outer(relu(inner(x))). In training, the ReLU is fused into the matrix product."""
    if not (inner.adapter or outer.adapter):
        if inner.half_copy and inner.training:
            return outer(half.linear(x, inner, inner.half_copy, relu=True))
        parameters = inner.weight, inner.bias, outer.weight, outer.bias
        if bf16.is_on(x):
            return bf16.linear_stack(x, *parameters)
        if kernels := matmul_kernels(x):
            return _linear_stack(kernels, x, *parameters)
    return outer(inner(x).relu_())
