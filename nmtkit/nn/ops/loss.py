"""Label-smoothed cross-entropy that applies the output matrix a chunk of tokens at a time.

Each chunk's gradient is made in the same pass as its loss, so no tokens-by-vocabulary matrix ever exists.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from nmtkit.nn.ops.kernels import Kernels
from nmtkit.nn.ops.linear import product_kernels

_CHUNK_ROWS = {"cpu": 1024, "cuda": 4096}


def cross_entropy(hidden: Tensor, weight: Tensor, labels: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
    """The summed smoothed loss, and each token's negative log-likelihood, which carries no gradient.

    `hidden` is [tokens, d_model] and `weight` is [vocabulary, d_model].
    """
    kind = hidden.device.type
    if kind in _CHUNK_ROWS and torch.is_autocast_enabled(kind):
        with torch.autocast(kind, enabled=False):
            return cross_entropy(hidden.to(torch.get_autocast_dtype(kind)), weight, labels, smoothing)
    apply: Callable[..., tuple[Tensor, Tensor]] = _ChunkedLoss.apply
    kernels = product_kernels(hidden) if weight.dtype == hidden.dtype else None
    return apply(hidden, weight, labels, smoothing, torch.is_grad_enabled(), kernels)


class _ChunkedLoss(torch.autograd.Function):
    """With p the softmax and q = (1 - smoothing) onehot + smoothing / V, the logits' gradient is p - q.

    The uniform part of q acts only through the mean row of the output matrix, so it is dealt with outside
    the loop. That saves passes over the logits, and keeps smoothing / V from underflowing in half precision.
    """

    @staticmethod
    def forward(
        ctx: Any,
        hidden: Tensor,
        weight: Tensor,
        labels: Tensor,
        smoothing: float,
        with_grad: bool,
        kernels: Kernels | None,
    ) -> tuple[Tensor, Tensor]:
        rows = _CHUNK_ROWS.get(hidden.device.type, 512)
        multiply: Callable[..., Tensor] = kernels.product if kernels else torch.mm
        exact, matrix = weight.dtype, weight.to(hidden.dtype)
        nll = weight.new_empty(len(hidden), 1)
        label_logits = torch.empty_like(nll)
        hit = torch.full_like(nll, smoothing - 1)
        buffer = hidden.new_empty(min(rows, len(hidden)), len(weight))
        if with_grad:
            grad_hidden = hidden.new_empty(hidden.shape)
            grad_weight = (hidden.sum(0, dtype=exact) * (-smoothing / len(weight))).repeat(len(weight), 1)

        for start in range(0, len(hidden), rows):
            chunk = slice(start, start + rows)
            h, label = hidden[chunk], labels[chunk, None]
            logits = multiply(h, matrix.T, out=buffer[: len(h)]).to(exact)
            label_logits[chunk] = logits.gather(1, label)
            if not with_grad:
                nll[chunk] = -torch.log_softmax(logits, 1, out=logits).gather(1, label)
                continue
            # Going straight to p saves a pass. It caps a token's reported loss at 60 or so, not its gradient.
            probs = kernels.softmax_(logits) if kernels else torch.softmax(logits, 1, out=logits)
            nll[chunk] = -probs.gather(1, label).clamp_(min=torch.finfo(exact).tiny).log_()
            grad = probs.scatter_add_(1, label, hit[chunk]).to(h.dtype)
            multiply(grad, matrix, out=grad_hidden[chunk])
            if kernels:
                kernels.product(grad.T, h, grad_weight, accumulate=True)
            elif h.dtype == exact:
                grad_weight.addmm_(grad.T, h)
            else:
                grad_weight += grad.T @ h

        mean_row = weight.mean(0)
        loss = nll.sum() + smoothing * (label_logits.sum() - hidden.sum(0, dtype=exact) @ mean_row)
        if with_grad:
            ctx.save_for_backward(grad_hidden - smoothing * mean_row, grad_weight)
        nll = nll.squeeze(1)
        ctx.mark_non_differentiable(nll)
        return loss, nll

    @staticmethod
    def backward(ctx: Any, grad: Tensor, _: Tensor) -> tuple[Tensor, Tensor, None, None, None, None]:
        grad_hidden, grad_weight = ctx.saved_tensors
        return grad_hidden * grad, grad_weight * grad, None, None, None, None
