"""Muon (Jordan et al., 2024): momentum, with each matrix's update made nearly orthogonal.

torch has one, but it works in bf16, which most CPUs multiply many times slower than fp32. This one also
orthogonalizes Q, K and V separately, and batches the matrices of one shape.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from nmtkit.nn.ops import rounding
from nmtkit.nn.ops.kernels import kernels_for

_NEWTON_SCHULZ = [(3.4445, -4.7750, 2.0315)] * 5
# Of the shorter side. Larger matrices outgrow the cache, and are better shared by threads.
_LARGEST_COMPILED = 512


def orthogonalize(matrices: Tensor, in_bf16: bool = False) -> Tensor:
    """Bring the singular values of each of [count, rows, columns] near 1."""
    x: Tensor = matrices / torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True).clamp(min=1e-7)
    kernels = kernels_for(x) if min(x.shape[1:]) <= _LARGEST_COMPILED else None
    if kernels and kernels.multiplies and in_bf16 == (rounding.operands() == "bf16"):
        return kernels.orthogonalize_(x.contiguous(), torch.tensor(_NEWTON_SCHULZ))
    if in_bf16 or (x.is_cuda and torch.cuda.is_bf16_supported(including_emulation=False)):
        x = x.bfloat16()
    is_tall = x.shape[1] > x.shape[2]
    x = x.mT if is_tall else x
    for a, b, c in _NEWTON_SCHULZ:
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        polynomial.diagonal(dim1=1, dim2=2).add_(a)
        x = polynomial @ x
    return (x.mT if is_tall else x).to(matrices.dtype)


def _gradient(weight: Tensor, rows: slice) -> Tensor:
    """A weight that the loss did not use has a gradient of zero, as it has for Adam."""
    return torch.zeros_like(weight[rows]) if weight.grad is None else weight.grad[rows]


class Muon:
    def __init__(
        self, matrices: Mapping[Tensor, Sequence[int]], momentum: float, *, in_bf16: bool = False
    ) -> None:
        """`matrices` maps each weight to the row counts of the projections that are fused in it."""
        self._momentum = momentum
        self._in_bf16 = in_bf16
        self._groups: dict[str, list[tuple[Tensor, slice]]] = defaultdict(list)
        for weight, parts in matrices.items():
            start = 0
            for rows in parts:
                self._groups[f"muon.{rows}x{weight.shape[1]}"].append((weight, slice(start, start + rows)))
                start += rows
        self.state = {
            name: torch.stack([torch.zeros_like(weight[rows]) for weight, rows in group])
            for name, group in self._groups.items()
        }

    @torch.no_grad()
    def step(self, lr: float, weight_decay: float, grad_scale: Tensor, skip: Tensor) -> None:
        """Update the weights, with gradients divided by `grad_scale`. If `skip` is 1, nothing changes."""
        active = 1 - skip
        shrink = 1 - active * (lr * weight_decay)
        for name, group in self._groups.items():
            grads = torch.stack([_gradient(weight, rows) for weight, rows in group])
            grads = grads.div_(grad_scale).nan_to_num_(0, 0, 0).mul_(active)
            momentum = self.state[name].lerp_(grads, active * (1 - self._momentum))
            updates = orthogonalize(grads.lerp_(momentum, self._momentum), self._in_bf16)  # Nesterov
            updates *= active * lr * max(1, grads.shape[1] / grads.shape[2]) ** 0.5
            for (weight, rows), update in zip(group, updates, strict=True):
                weight[rows].mul_(shrink).sub_(update)
