"""Linear layers that train with the compiled products, where those are faster than torch's."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from nmtkit.nn.ops.kernels import Kernels, training_kernels


def product_kernels(x: Tensor) -> Kernels | None:
    kernels = training_kernels(x)
    return kernels if kernels and kernels.fast_products and x.dim() == 2 and len(x) else None


class _Layers(torch.autograd.Function):
    """Linear layers, given as weight, bias, weight..., with a ReLU between each two that costs no pass."""

    @staticmethod
    def forward(ctx: Any, kernels: Kernels, x: Tensor, *parameters: Tensor) -> Tensor:
        saved: list[Tensor] = []
        for place in range(0, len(parameters), 2):
            weight, bias = parameters[place : place + 2]
            saved += x, weight
            x = kernels.product(x, weight.T, bias=bias, rectify=place + 2 < len(parameters))
        ctx.kernels = kernels
        ctx.save_for_backward(*saved)
        return x

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        saved, (_, wants_input, *wanted) = ctx.saved_tensors, ctx.needs_input_grad
        grads: list[Tensor | None] = [None] * len(saved)
        for place in reversed(range(0, len(saved), 2)):
            x, weight = saved[place : place + 2]
            if wanted[place]:
                grads[place + 1] = grad.new_zeros(len(weight))
                grads[place] = ctx.kernels.product(grad.T, x, row_sums=grads[place + 1])
            elif wanted[place + 1]:
                grads[place + 1] = grad.sum(0)
            if place or wants_input:
                grad = ctx.kernels.product(grad, weight, gate=x if place else None)
        return None, grad if wants_input else None, *grads


_layers: Callable[..., Tensor] = _Layers.apply


class Linear(nn.Linear):
    __call__: Callable[..., Tensor]

    def forward(self, x: Tensor) -> Tensor:
        kernels = product_kernels(x)
        return _layers(kernels, x, self.weight, self.bias) if kernels else super().forward(x)


def with_relu_between(kernels: Kernels, x: Tensor, inner: nn.Linear, outer: nn.Linear) -> Tensor:
    return _layers(kernels, x, inner.weight, inner.bias, outer.weight, outer.bias)
