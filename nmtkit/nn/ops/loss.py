"""Label-smoothed cross-entropy that applies the output matrix a chunk of tokens at a time.

Each chunk's gradient is made in the same pass as its loss, so no tokens-by-vocabulary matrix ever exists.
"""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from nmtkit.nn.ops import bf16
from nmtkit.nn.ops.compiling import compile_for_any_size
from nmtkit.nn.ops.half import add_matmul_
from nmtkit.nn.ops.kernels import Kernels, kernels_for
from nmtkit.nn.ops.linear import matmul_kernels

_CHUNK_ROWS = {"cpu": 1024, "cuda": 4096}
_COMPILED_CHUNK_ROWS = 16_384  # those logits exist only in the dtype of `hidden`


def cross_entropy(
    hidden: Tensor,
    weight: Tensor,
    labels: Tensor,
    smoothing: float,
    bias: Tensor | None = None,
    *,
    compiled: bool = False,
) -> tuple[Tensor, Tensor]:
    """The summed smoothed loss, and each token's negative log-likelihood, which carries no gradient.

    `hidden` is [tokens, d_model], `weight` is [vocabulary, d_model] and `bias` is [vocabulary].
    """
    apply: Callable[..., tuple[Tensor, Tensor]] = _ChunkedLoss.apply
    kind = hidden.device.type
    if bf16.is_on(hidden) and (kernels := kernels_for(weight)):
        in_bf16 = functools.partial(_chunks_in_bf16, kernels)
        with torch.autocast(kind, enabled=False):
            return apply(hidden.float(), weight, bias, labels, smoothing, True, in_bf16)
    if kind in _CHUNK_ROWS and torch.is_autocast_enabled(kind):
        with torch.autocast(kind, enabled=False):
            return cross_entropy(
                hidden.to(torch.get_autocast_dtype(kind)), weight, labels, smoothing, bias, compiled=compiled
            )
    if compiled and torch.is_grad_enabled():
        return apply(hidden, weight, bias, labels, smoothing, True, _compiled_chunks)
    kernels = matmul_kernels(hidden) if weight.dtype == hidden.dtype else None
    run_chunks = functools.partial(_chunks, kernels)
    return apply(hidden, weight, bias, labels, smoothing, torch.is_grad_enabled(), run_chunks)


class _Inputs(NamedTuple):
    hidden: Tensor
    weight: Tensor
    bias: Tensor | None
    labels: Tensor
    label_mass: float
    """1 - smoothing"""

    @property
    def chunk_rows(self) -> int:
        return _CHUNK_ROWS.get(self.hidden.device.type, 512)

    def chunks(self) -> Iterator[slice]:
        for start in range(0, len(self.hidden), self.chunk_rows):
            yield slice(start, start + self.chunk_rows)


class _Gradients(NamedTuple):
    """A pass over the chunks fills the first, and adds to the others."""

    hidden: Tensor
    weight: Tensor | None
    """It is None if the weight is frozen, as the bias's is."""
    bias: Tensor | None


def _chunks(kernels: Kernels | None, inputs: _Inputs, grads: _Gradients | None) -> tuple[Tensor, Tensor]:
    """Each token's label logit and negative log-likelihood, with products in the dtype of `hidden`."""
    hidden, weight, bias, labels, label_mass = inputs
    matmul: Callable[..., Tensor] = kernels.matmul if kernels else torch.mm
    full_dtype = weight.dtype
    matrix = weight.to(hidden.dtype)
    nll = weight.new_empty(len(hidden), 1)
    label_logits = torch.empty_like(nll)
    minus_label_mass = torch.full_like(nll, -label_mass)
    buffer = hidden.new_empty(min(inputs.chunk_rows, len(hidden)), len(weight))
    for chunk in inputs.chunks():
        h = hidden[chunk]
        label = labels[chunk, None]
        if kernels:
            logits = kernels.matmul(h, matrix.T, out=buffer[: len(h)], bias=bias)
        else:
            logits = torch.mm(h, matrix.T, out=buffer[: len(h)]).to(full_dtype)
            if bias is not None:
                logits += bias
        label_logits[chunk] = logits.gather(1, label)
        if grads is None:
            nll[chunk] = -torch.log_softmax(logits, 1, out=logits).gather(1, label)
            continue
        # Going straight to p saves a pass. It caps a token's reported loss at 60 or so, not its gradient.
        probs = kernels.softmax_(logits) if kernels else torch.softmax(logits, 1, out=logits)
        nll[chunk] = -probs.gather(1, label).clamp_(min=torch.finfo(full_dtype).tiny).log_()
        grad = probs.scatter_add_(1, label, minus_label_mass[chunk]).to(h.dtype)
        matmul(grad, matrix, out=grads.hidden[chunk])
        if grads.weight is not None:
            if kernels:
                kernels.matmul(grad.T, h, grads.weight, row_sums=grads.bias, accumulate=True)
                continue
            add_matmul_(grads.weight, grad.T, h)
        if grads.bias is not None:
            grads.bias.add_(grad.sum(0, dtype=full_dtype))
    return label_logits.squeeze(1), nll.squeeze(1)


def _chunks_in_bf16(kernels: Kernels, inputs: _Inputs, grads: _Gradients) -> tuple[Tensor, Tensor]:
    """As `_chunks`, for fp32 tensors on a CPU. The logits exist only in bf16, and take one pass."""
    hidden, weight, bias, labels, label_mass = inputs
    matrix = bf16.cast_weight(weight)
    label_logits = hidden.new_empty(len(hidden))
    nll = hidden.new_empty(len(hidden))
    for chunk in inputs.chunks():
        h = bf16.cast_rows(hidden[chunk])
        rows = len(labels[chunk])
        grad = h @ matrix.T  # the logits, until the next line
        label_logits[chunk], nll[chunk] = kernels.bf16_logit_gradients_(
            grad[:rows], bias, labels[chunk], label_mass
        )
        grads.hidden[chunk] = (grad @ matrix)[:rows]
        if grads.weight is not None:
            grads.weight.add_(grad.T @ h)
        if grads.bias is not None:
            grads.bias.add_(grad.sum(0))
    return label_logits, nll


def _logit_gradients_(
    logits: Tensor, bias: Tensor | None, labels: Tensor, label_mass: float
) -> tuple[Tensor, Tensor]:
    """Replace logits with their softmax, less `label_mass` at each row's label. It compiles to one kernel.

    Returns the labels' logits and negative log-likelihoods.
    """
    exact = logits.float() if bias is None else logits.float() + bias
    is_label = torch.arange(logits.shape[1], device=logits.device) == labels[:, None]
    label_logits = torch.where(is_label, exact, 0).sum(1)
    log_totals = exact.logsumexp(1)
    logits.copy_((exact - log_totals[:, None]).exp() - label_mass * is_label)
    return label_logits, log_totals - label_logits


_compiled = functools.cache(compile_for_any_size)


def _compiled_chunks(inputs: _Inputs, grads: _Gradients) -> tuple[Tensor, Tensor]:
    """As `_chunks`, with all that lies between the matrix products in one compiled kernel."""
    hidden, weight, bias, labels, label_mass = inputs
    matrix = weight.to(hidden.dtype)
    count = math.ceil(len(hidden) / _COMPILED_CHUNK_ROWS)
    results = []
    for h, label, grad_h in zip(
        *(x.tensor_split(count) for x in (hidden, labels, grads.hidden)), strict=True
    ):
        grad = h @ matrix.T  # the logits, until the next line
        results.append(_compiled(_logit_gradients_)(grad, bias, label, label_mass))
        torch.mm(grad, matrix, out=grad_h)
        if grads.weight is not None:
            add_matmul_(grads.weight, grad.T, h)
        if grads.bias is not None:
            grads.bias.add_(grad.sum(0, dtype=weight.dtype))
    label_logits, nll = zip(*results, strict=True)
    return torch.cat(label_logits), torch.cat(nll)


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
        run_chunks: Callable[[_Inputs, _Gradients | None], tuple[Tensor, Tensor]],
    ) -> tuple[Tensor, Tensor]:
        vocabulary = len(weight)
        hidden_sum = hidden.sum(0, dtype=weight.dtype)
        grads = None
        if with_grad:
            uniform = -smoothing / vocabulary
            _, trains_weight, trains_bias, *_ = ctx.needs_input_grad
            grads = _Gradients(
                hidden=hidden.new_empty(hidden.shape),
                weight=(hidden_sum * uniform).repeat(vocabulary, 1) if trains_weight else None,
                bias=weight.new_full((vocabulary,), uniform * len(hidden)) if trains_bias else None,
            )
        label_logits, nll = run_chunks(_Inputs(hidden, weight, bias, labels, 1 - smoothing), grads)

        mean_row = weight.mean(0)
        mean_logits_sum = hidden_sum @ mean_row
        if bias is not None:
            mean_logits_sum += len(hidden) * bias.mean()
        loss = nll.sum() + smoothing * (label_logits.sum() - mean_logits_sum)
        if grads is not None:
            ctx.save_for_backward(grads.hidden - smoothing * mean_row, grads.weight, grads.bias)
        ctx.mark_non_differentiable(nll)
        return loss, nll

    @staticmethod
    def backward(ctx: Any, grad: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        scaled = (None if saved is None else saved * grad for saved in ctx.saved_tensors)
        return *scaled, None, None, None, None
