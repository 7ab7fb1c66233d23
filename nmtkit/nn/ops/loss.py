"""Label-smoothed cross-entropy that applies the output matrix a chunk of tokens at a time.

Each chunk's gradient is made in the same pass as its loss, so no tokens-by-vocabulary matrix ever exists.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from nmtkit.nn.ops.kernels import Kernels
from nmtkit.nn.ops.linear import matmul_kernels

_CHUNK_ROWS = {"cpu": 1024, "cuda": 4096}


def cross_entropy(
    hidden: Tensor, weight: Tensor, labels: Tensor, smoothing: float, bias: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The summed smoothed loss, and each token's negative log-likelihood, which carries no gradient.

    `hidden` is [tokens, d_model], `weight` is [vocabulary, d_model] and `bias` is [vocabulary].
    """
    kind = hidden.device.type
    if kind in _CHUNK_ROWS and torch.is_autocast_enabled(kind):
        with torch.autocast(kind, enabled=False):
            return cross_entropy(hidden.to(torch.get_autocast_dtype(kind)), weight, labels, smoothing, bias)
    apply: Callable[..., tuple[Tensor, Tensor]] = _ChunkedLoss.apply
    kernels = matmul_kernels(hidden) if weight.dtype == hidden.dtype else None
    return apply(hidden, weight, bias, labels, smoothing, torch.is_grad_enabled(), kernels)


class _ChunkedLoss(torch.autograd.Function):
    """With p the softmax and q = (1 - smoothing) onehot + smoothing / V, the logits' gradient is p - q.

    The uniform part of q acts only through the mean row of the output matrix and the mean bias, so it is
    handled outside the loop. That saves passes over the logits, and keeps smoothing / V from underflowing in
    half precision.
    """

    @staticmethod
    def forward(
        ctx: Any,
        hidden: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        labels: Tensor,
        smoothing: float,
        with_grad: bool,
        kernels: Kernels | None,
    ) -> tuple[Tensor, Tensor]:
        rows = _CHUNK_ROWS.get(hidden.device.type, 512)
        matmul: Callable[..., Tensor] = kernels.matmul if kernels else torch.mm
        full_dtype = weight.dtype
        matrix = weight.to(hidden.dtype)
        vocabulary = len(weight)
        nll = weight.new_empty(len(hidden), 1)
        label_logits = torch.empty_like(nll)
        minus_label_mass = torch.full_like(nll, smoothing - 1)
        buffer = hidden.new_empty(min(rows, len(hidden)), vocabulary)
        hidden_sum = hidden.sum(0, dtype=full_dtype)
        grad_bias = None
        if with_grad:
            grad_hidden = hidden.new_empty(hidden.shape)
            grad_weight = (hidden_sum * (-smoothing / vocabulary)).repeat(vocabulary, 1)
            if bias is not None:
                grad_bias = weight.new_full((vocabulary,), -smoothing / vocabulary * len(hidden))

        for start in range(0, len(hidden), rows):
            chunk = slice(start, start + rows)
            h = hidden[chunk]
            label = labels[chunk, None]
            if kernels:
                logits = kernels.matmul(h, matrix.T, out=buffer[: len(h)], bias=bias)
            else:
                logits = torch.mm(h, matrix.T, out=buffer[: len(h)]).to(full_dtype)
                if bias is not None:
                    logits += bias
            label_logits[chunk] = logits.gather(1, label)
            if not with_grad:
                nll[chunk] = -torch.log_softmax(logits, 1, out=logits).gather(1, label)
                continue
            # Going straight to p saves a pass. It caps a token's reported loss at 60 or so, not its gradient.
            probs = kernels.softmax_(logits) if kernels else torch.softmax(logits, 1, out=logits)
            nll[chunk] = -probs.gather(1, label).clamp_(min=torch.finfo(full_dtype).tiny).log_()
            grad = probs.scatter_add_(1, label, minus_label_mass[chunk]).to(h.dtype)
            matmul(grad, matrix, out=grad_hidden[chunk])
            if kernels:
                kernels.matmul(grad.T, h, grad_weight, row_sums=grad_bias, accumulate=True)
                continue
            if h.dtype == full_dtype:
                grad_weight.addmm_(grad.T, h)
            else:
                grad_weight += grad.T @ h
            if grad_bias is not None:
                grad_bias += grad.sum(0, dtype=full_dtype)

        mean_row = weight.mean(0)
        mean_logits_sum = hidden_sum @ mean_row
        if bias is not None:
            mean_logits_sum += len(hidden) * bias.mean()
        loss = nll.sum() + smoothing * (label_logits.sum() - mean_logits_sum)
        if with_grad:
            ctx.save_for_backward(grad_hidden - smoothing * mean_row, grad_weight, grad_bias)
        nll = nll.squeeze(1)
        ctx.mark_non_differentiable(nll)
        return loss, nll

    @staticmethod
    def backward(ctx: Any, grad: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        grad_hidden, grad_weight, grad_bias = ctx.saved_tensors
        if grad_bias is not None:
            grad_bias = grad_bias * grad
        return grad_hidden * grad, grad_weight * grad, grad_bias, None, None, None, None
