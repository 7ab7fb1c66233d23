"""Label-smoothed cross-entropy that applies the output matrix a chunk of tokens at a time.

Each chunk's gradient is made in the same pass as its loss, so no tokens-by-vocabulary matrix ever exists.
"""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from nmtkit.nn.ops import bf16
from nmtkit.nn.ops.compiling import compile_for_any_size
from nmtkit.nn.ops.half import add_matmul_
from nmtkit.nn.ops.kernels import Kernels, training_kernels
from nmtkit.nn.ops.linear import matmul_kernels

_CHUNK_ROWS = {"cpu": 1024, "cuda": 4096}
_COMPILED_CHUNK_ROWS = 16_384  # those logits exist only in the dtype of `hidden`
_SAMPLING_THRESHOLD = 1 / 64  # so about 64 entries of a row are sampled, at most


def cross_entropy(
    hidden: Tensor,
    weight: Tensor,
    labels: Tensor,
    smoothing: float,
    bias: Tensor | None = None,
    *,
    compiled: bool = False,
    consistency: float = 0,
    sampled: bool = False,
) -> tuple[Tensor, Tensor]:
    """The summed smoothed loss, and each token's negative log-likelihood, which carries no gradient.

    `hidden` is [tokens, d_model], `weight` is [vocabulary, d_model] and `bias` is [vocabulary].
    With `consistency`, rows 2i and 2i + 1 are two passes over one token, which predict p and q. The loss then
    adds that weight times KL(p || q) + KL(q || p).
    With `sampled`, the compiled kernels backpropagate only a sample of the logits' small gradients.
    """
    kind = hidden.device.type
    run_chunks: _RunChunks
    kernels = training_kernels(weight)
    autocast = kind in _CHUNK_ROWS and torch.is_autocast_enabled(kind)
    if kernels and bf16.is_on(hidden):
        hidden = hidden.float()
        run_chunks = functools.partial(_chunks_in_bf16, kernels)
    else:
        hidden = hidden.to(torch.get_autocast_dtype(kind)) if autocast else hidden
        run_chunks = functools.partial(_chunks, kernels if hidden.dtype == weight.dtype else None)
        if compiled and torch.is_grad_enabled() and not consistency:
            run_chunks = _compiled_chunks
    apply: Callable[..., tuple[Tensor, Tensor]] = _ChunkedLoss.apply
    options = _Options(smoothing, consistency, sampled, own_matmul=bool(matmul_kernels(hidden)))
    with torch.autocast(kind, enabled=False) if autocast else contextlib.nullcontext():
        return apply(hidden, weight, bias, labels, options, torch.is_grad_enabled(), run_chunks)


class _Options(NamedTuple):
    smoothing: float
    consistency: float
    sampled: bool
    own_matmul: bool
    """Whether to multiply with the compiled kernels, if there are any."""


class _Inputs(NamedTuple):
    hidden: Tensor
    weight: Tensor
    bias: Tensor | None
    labels: Tensor
    options: _Options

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


class _Losses(NamedTuple):
    """Each is [tokens]."""

    label_logits: Tensor
    nll: Tensor
    divergences: Tensor
    """That of two passes is in the first one's row. Without `consistency` they are 0."""


_RunChunks = Callable[[_Inputs, _Gradients | None], _Losses]


def consistent_softmax_(logits: Tensor, labels: Tensor, weight: float) -> tuple[Tensor, Tensor]:
    """Replace two passes' logits with their softmax, plus `weight` times the gradient of their divergence.

    Returns each row's negative log-likelihood, and each pair's KL(p || q) + KL(q || p).
    """
    log_probs = logits.log_softmax(1).unflatten(0, (-1, 2))
    nll = -log_probs.flatten(0, 1).gather(1, labels[:, None]).squeeze(1)
    gaps = log_probs - log_probs.flip(1)
    probs = log_probs.exp_()
    divergences = (probs * gaps).sum(2, keepdim=True)
    gradients = gaps.sub_(divergences).add_(1).mul_(probs).sub_(probs.flip(1))
    torch.add(probs, gradients, alpha=weight, out=logits.view_as(probs))
    return nll, divergences.sum((1, 2))


def _to_gradients_(
    kernels: Kernels | None, logits: Tensor, inputs: _Inputs, chunk: slice, losses: _Losses
) -> Tensor:
    """Replace a chunk's logits with their gradients, and fill its part of `losses`."""
    labels = inputs.labels[chunk, None]
    losses.label_logits[chunk] = logits.gather(1, labels).squeeze(1)
    if weight := inputs.options.consistency:
        softmax_ = kernels.consistent_softmax_ if kernels else consistent_softmax_
        losses.nll[chunk], losses.divergences[chunk][::2] = softmax_(logits, inputs.labels[chunk], weight)
    else:
        # Going straight to p saves a pass. It caps a token's reported loss at 60 or so, not its gradient.
        probs = kernels.softmax_(logits) if kernels else torch.softmax(logits, 1, out=logits)
        tiny = torch.finfo(logits.dtype).tiny
        losses.nll[chunk] = -probs.gather(1, labels).squeeze(1).clamp_(min=tiny).log_()
    return logits.scatter_add_(1, labels, logits.new_full(labels.shape, inputs.options.smoothing - 1))


def _sampled_backward(
    kernels: Kernels, grad: Tensor, inputs: _Inputs, chunk: slice, grads: _Gradients
) -> None:
    into = grads.hidden[chunk], grads.weight, grads.bias
    kernels.sampled_backward(grad, inputs.hidden[chunk], inputs.weight, into, _SAMPLING_THRESHOLD)


def _chunks(kernels: Kernels | None, inputs: _Inputs, grads: _Gradients | None) -> _Losses:
    """Products are in the dtype of `hidden`."""
    hidden, weight, bias, labels, options = inputs
    own = kernels if options.own_matmul else None
    matrix = weight.to(hidden.dtype)
    losses = _Losses(*weight.new_zeros(3, len(hidden)))
    buffer = hidden.new_empty(min(inputs.chunk_rows, len(hidden)), len(weight))
    for chunk in inputs.chunks():
        h = hidden[chunk]
        if own:
            logits = own.matmul(h, matrix.T, out=buffer[: len(h)], bias=bias)
        else:
            logits = torch.mm(h, matrix.T, out=buffer[: len(h)]).to(weight.dtype)
            if bias is not None:
                logits += bias
        if grads is None:
            label = labels[chunk, None]
            losses.label_logits[chunk] = logits.gather(1, label).squeeze(1)
            losses.nll[chunk] = -torch.log_softmax(logits, 1, out=logits).gather(1, label).squeeze(1)
            continue
        grad = _to_gradients_(kernels, logits, inputs, chunk, losses).to(h.dtype)
        if kernels and options.sampled:
            _sampled_backward(kernels, grad, inputs, chunk, grads)
            continue
        (own.matmul if own else torch.mm)(grad, matrix, out=grads.hidden[chunk])
        if grads.weight is not None:
            if own:
                own.matmul(grad.T, h, grads.weight, row_sums=grads.bias, accumulate=True)
                continue
            add_matmul_(grads.weight, grad.T, h)
        if grads.bias is not None:
            grads.bias.add_(grad.sum(0, dtype=weight.dtype))
    return losses


def _chunks_in_bf16(kernels: Kernels, inputs: _Inputs, grads: _Gradients | None) -> _Losses:
    """As `_chunks`, for fp32 tensors on a CPU. For the plain loss, the logits exist only in bf16."""
    assert grads
    hidden, weight, bias, labels, options = inputs
    matrix = bf16.cast_weight(weight)
    losses = _Losses(*weight.new_zeros(3, len(hidden)))
    for chunk in inputs.chunks():
        h = bf16.cast_rows(hidden[chunk])
        rows = len(labels[chunk])
        grad = h @ matrix.T  # the logits, until they are replaced
        if options.consistency or options.sampled:
            logits = grad[:rows].float() if bias is None else grad[:rows] + bias
            exact = _to_gradients_(kernels, logits, inputs, chunk, losses)
            if options.sampled:
                _sampled_backward(kernels, exact, inputs, chunk, grads)
                continue
            grad[:rows] = exact
        else:
            losses.label_logits[chunk], losses.nll[chunk] = kernels.bf16_logit_gradients_(
                grad[:rows], bias, labels[chunk], 1 - options.smoothing
            )
        grads.hidden[chunk] = (grad @ matrix)[:rows]
        if grads.weight is not None:
            grads.weight.add_(grad.T @ h)
        if grads.bias is not None:
            grads.bias.add_(grad.sum(0))
    return losses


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


def _compiled_chunks(inputs: _Inputs, grads: _Gradients | None) -> _Losses:
    """As `_chunks`, with all that lies between the matrix products in one compiled kernel."""
    assert grads
    hidden, weight, bias, labels, options = inputs
    matrix = weight.to(hidden.dtype)
    count = math.ceil(len(hidden) / _COMPILED_CHUNK_ROWS)
    results = []
    for h, label, grad_h in zip(
        *(x.tensor_split(count) for x in (hidden, labels, grads.hidden)), strict=True
    ):
        grad = h @ matrix.T  # the logits, until the next line
        results.append(_compiled(_logit_gradients_)(grad, bias, label, 1 - options.smoothing))
        torch.mm(grad, matrix, out=grad_h)
        if grads.weight is not None:
            add_matmul_(grads.weight, grad.T, h)
        if grads.bias is not None:
            grads.bias.add_(grad.sum(0, dtype=weight.dtype))
    label_logits, nll = map(torch.cat, zip(*results, strict=True))
    return _Losses(label_logits, nll, nll[:0])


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
        options: _Options,
        with_grad: bool,
        run_chunks: _RunChunks,
    ) -> tuple[Tensor, Tensor]:
        smoothing = options.smoothing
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
        label_logits, nll, divergences = run_chunks(_Inputs(hidden, weight, bias, labels, options), grads)

        mean_row = weight.mean(0)
        mean_logits_sum = hidden_sum @ mean_row
        if bias is not None:
            mean_logits_sum += len(hidden) * bias.mean()
        loss = nll.sum() + smoothing * (label_logits.sum() - mean_logits_sum)
        if options.consistency:
            loss += options.consistency * divergences.sum()
        if grads is not None:
            ctx.save_for_backward(grads.hidden - smoothing * mean_row, grads.weight, grads.bias)
        ctx.mark_non_differentiable(nll)
        return loss, nll

    @staticmethod
    def backward(ctx: Any, grad: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        scaled = (None if saved is None else saved * grad for saved in ctx.saved_tensors)
        return *scaled, None, None, None, None
