"""Python bindings for csrc/training. The other modules here wrap them as autograd functions."""

import ctypes
import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from nmtkit.engine.build import load_library
from nmtkit.engine.library import Library
from nmtkit.nn.ops import bf16, rounding
from nmtkit.nn.packed import Layout
from nmtkit.system.hardware import made_by_amd


def _address(x: Tensor | None) -> int | None:
    assert x is None or (x.is_contiguous() and x.dtype == torch.float32)
    return None if x is None else x.data_ptr()


def _view(x: Tensor) -> tuple[int, ...]:
    """A matrix's address, row stride and column stride."""
    assert x.dtype == torch.float32
    return x.data_ptr(), *x.stride()


def _check(succeeded: bool) -> None:
    if not succeeded:
        raise torch.OutOfMemoryError("a compiled kernel can't allocate memory")


def _checked_labels(labels: Tensor, rows: int, count: int) -> Tensor:
    assert labels.shape == (rows,)
    if labels.min() < 0 or labels.max() >= count:
        raise IndexError(f"a label is outside the vocabulary of {count}")
    return labels.long().contiguous()


class Kernels:
    """The functions of csrc/training/api.h, on tensors."""

    def __init__(self, compiled: ctypes.CDLL) -> None:
        self._library = Library(compiled, "training")
        self.panel: int = self._library.panel_width()
        self.has_bf16_units: bool = self._library.has_bf16_units()
        self.fast_matmul = made_by_amd()
        """Whether our matmul beats torch's, whose library is tuned for Intel's processors and not AMD's."""

    @property
    def multiplies(self) -> bool:
        """Whether to use our matmul. Only it can round its operands."""
        return self.fast_matmul or rounding.operands() != "fp32"

    def matmul(
        self,
        a: Tensor,
        b: Tensor,
        out: Tensor | None = None,
        *,
        bias: Tensor | None = None,
        gate: Tensor | None = None,
        row_sums: Tensor | None = None,
        accumulate: bool = False,
        relu: bool = False,
    ) -> Tensor:
        """a @ b, with the options that api.h describes."""
        rows, depth = a.shape
        columns = b.shape[1]
        out = a.new_empty(rows, columns) if out is None else out
        assert len(b) == depth and out.shape == (rows, columns) and out.is_contiguous() and a.numel()
        operands = *_view(a), *_view(b), *map(_address, (out, bias, gate, row_sums))
        options = accumulate, relu, rounding.operands().encode(), torch.get_num_threads()
        _check(self._library.matmul(rows, columns, depth, *operands, *options))
        return out

    def orthogonalize_(self, matrices: Tensor, coefficients: Tensor) -> Tensor:
        """Newton-Schulz steps on [count, rows, columns]. `coefficients` is [steps, 3]."""
        steps = _address(coefficients), len(coefficients)
        options = rounding.operands().encode(), torch.get_num_threads()
        _check(self._library.orthogonalize(_address(matrices), *matrices.shape, *steps, *options))
        return matrices

    def attention(
        self,
        qkv: Sequence[Tensor],
        out: Tensor,
        grads: Sequence[Tensor],
        *,
        queries: Layout,
        keys: Layout,
        heads: int,
        causal: bool,
        rotations: Tensor | None,
    ) -> None:
        """Fill `out`. If there are `grads`, fill those from `out`, which is then the output's gradient."""
        q, k, v = qkv
        assert k.stride() == v.stride() and all(x.dtype == torch.float32 for x in qkv)
        grad_q, grad_k, grad_v = [grad.data_ptr() for grad in grads] if grads else (None, None, None)
        succeeded = self._library.attention(
            sentences=queries.sentences,
            heads=heads,
            d_k=q.shape[1] // heads,
            d_v=v.shape[1] // heads,
            longest=max(queries.width, keys.width),
            causal=causal,
            query_starts=queries.starts.data_ptr(),
            key_starts=keys.starts.data_ptr(),
            rotations=_address(rotations),
            q=q.data_ptr(),
            k=k.data_ptr(),
            v=v.data_ptr(),
            query_stride=q.stride(0),
            key_stride=k.stride(0),
            out=_address(out),
            grad_q=grad_q,
            grad_k=grad_k,
            grad_v=grad_v,
            threads=torch.get_num_threads(),
        )
        _check(succeeded)

    def softmax_(self, x: Tensor) -> Tensor:
        self._library.softmax_rows(_address(x), *x.shape, torch.get_num_threads())
        return x

    def consistent_softmax_(self, logits: Tensor, labels: Tensor, weight: float) -> tuple[Tensor, Tensor]:
        """As `consistent_softmax_` in loss.py."""
        rows, count = logits.shape
        labels = _checked_labels(labels, rows, count)
        nll = logits.new_empty(rows)
        divergences = logits.new_empty(rows // 2)
        inputs = _address(logits), labels.data_ptr(), weight
        outputs = _address(nll), _address(divergences)
        threads = torch.get_num_threads()
        _check(self._library.consistent_softmax_rows(*inputs, *outputs, rows // 2, count, threads))
        return nll, divergences

    def sampled_backward(
        self, grad: Tensor, hidden: Tensor, weight: Tensor, into: Sequence[Tensor | None], threshold: float
    ) -> None:
        """The output layer's backward pass. `into` has the gradients of `hidden`, `weight` and the bias."""
        seed = int(torch.randint(2**62, ()))
        hidden = hidden.contiguous()
        tensors = map(_address, (grad, hidden, weight, *into))
        sizes = *grad.shape, hidden.shape[1]
        _check(self._library.sampled_backward(*tensors, *sizes, threshold, seed, torch.get_num_threads()))

    def bf16_logit_gradients_(
        self, logits: Tensor, bias: Tensor | None, labels: Tensor, label_mass: float
    ) -> tuple[Tensor, Tensor]:
        """Replace bf16 logits with their softmax, less `label_mass` at each row's label.

        Returns the labels' logits and negative log-likelihoods.
        """
        rows, count = logits.shape
        assert logits.dtype == torch.bfloat16 and logits.is_contiguous()
        labels = _checked_labels(labels, rows, count)
        label_logits, nll = torch.empty(2, rows, dtype=torch.float32)
        inputs = logits.data_ptr(), _address(bias), labels.data_ptr(), label_mass
        outputs = _address(label_logits), _address(nll)
        _check(self._library.bf16_logit_gradients(*inputs, *outputs, rows, count, torch.get_num_threads()))
        return label_logits, nll

    def add_dropout(self, x: Tensor | None, y: Tensor, rate: float, seed: int) -> Tensor:
        x = None if x is None else x.contiguous()
        y = y.contiguous()
        assert x is None or x.shape == y.shape
        out = torch.empty_like(y)
        self._library.add_dropout(*map(_address, (x, y, out)), y.numel(), rate, seed, torch.get_num_threads())
        return out


_bind = functools.cache(Kernels)


def kernels_for(x: Tensor) -> Kernels | None:
    """The kernels, if `x` is fp32 on a CPU, nothing is tracing it, and they can be built."""
    if not (x.is_cpu and x.dtype == torch.float32) or torch.compiler.is_compiling():
        return None
    if torch.is_autocast_enabled("cpu") and not bf16.is_on(x):  # linear layers then give half precision
        return None
    library = load_library("training")
    return _bind(library) if library else None


def training_kernels(x: Tensor) -> Kernels | None:
    """The kernels, but only while gradients are on, so that inference never waits for them to compile."""
    return kernels_for(x) if torch.is_grad_enabled() else None
