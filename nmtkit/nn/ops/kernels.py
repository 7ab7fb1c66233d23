"""Python bindings for csrc/training. The other modules here wrap them as autograd functions."""

import ctypes
import functools
from collections.abc import Sequence
from ctypes import byref, c_bool, c_double, c_int, c_int64, c_uint64, c_void_p

import torch
from torch import Tensor

from nmtkit.engine.build import load_library
from nmtkit.nn.ops import structures as c
from nmtkit.system.hardware import made_by_amd


def _address(x: Tensor | None) -> int | None:
    assert x is None or (x.is_contiguous() and x.dtype == torch.float32)
    return None if x is None else x.data_ptr()


def _view(x: Tensor) -> c.View:
    assert x.dtype == torch.float32
    return c.View(x.data_ptr(), *x.stride())


def _check(succeeded: bool) -> None:
    if not succeeded:
        raise torch.OutOfMemoryError("a compiled kernel can't allocate memory")


class Kernels:
    def __init__(self, library: ctypes.CDLL) -> None:
        library.matmul.argtypes = [c_void_p, c_int]
        library.attention.argtypes = [c_void_p, c_void_p, c_void_p, c_int]
        library.add_dropout.argtypes = [c_void_p, c_void_p, c_void_p, c_int64, c_double, c_uint64, c_int]
        library.softmax_rows.argtypes = [c_void_p, c_int, c_int, c_int]
        library.matmul.restype = library.attention.restype = c_bool
        library.add_dropout.restype = library.softmax_rows.restype = None
        self._library = library
        self.panel = c_int.in_dll(library, "panel_width").value
        self.fast_matmul = made_by_amd()
        """Whether our matmul beats torch's, whose library is tuned for Intel's processors and not AMD's."""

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
        """a @ b, with the options of matmul.c."""
        rows, depth = a.shape
        columns = b.shape[1]
        out = a.new_empty(rows, columns) if out is None else out
        assert len(b) == depth and out.shape == (rows, columns) and out.is_contiguous() and a.numel()
        arguments = c.Matmul(
            rows,
            columns,
            depth,
            _view(a),
            _view(b),
            _view(out),
            _address(bias),
            _address(gate),
            _address(row_sums),
            accumulate,
            relu,
        )
        _check(self._library.matmul(byref(arguments), torch.get_num_threads()))
        return out

    def attention(
        self, attention: c.Attention, heads: Sequence[Tensor], grads: Sequence[Tensor] = ()
    ) -> None:
        """Fill the output in `heads`, which is (q, k, v, output).

        With `grads` in the same order, fill the gradients of q, k and v from that of the output instead.
        """
        values = byref(c.Heads(*map(_view, heads)))
        gradients = byref(c.Heads(*map(_view, grads))) if grads else None
        _check(self._library.attention(byref(attention), values, gradients, torch.get_num_threads()))

    def softmax_(self, x: Tensor) -> Tensor:
        self._library.softmax_rows(_address(x), *x.shape, torch.get_num_threads())
        return x

    def add_dropout(self, x: Tensor | None, y: Tensor, rate: float, seed: int) -> Tensor:
        x = None if x is None else x.contiguous()
        y = y.contiguous()
        assert x is None or x.shape == y.shape
        out = torch.empty_like(y)
        self._library.add_dropout(*map(_address, (x, y, out)), y.numel(), rate, seed, torch.get_num_threads())
        return out


_bind = functools.cache(Kernels)


def kernels_for(x: Tensor) -> Kernels | None:
    """The kernels, if `x` is fp32 on a CPU, nothing is tracing or casting it, and they can be built."""
    if not (x.is_cpu and x.dtype == torch.float32) or torch.compiler.is_compiling():
        return None
    library = None if torch.is_autocast_enabled("cpu") else load_library("training")
    return _bind(library) if library else None


def training_kernels(x: Tensor) -> Kernels | None:
    """The kernels, but only while gradients are on, so that inference never waits for them to compile."""
    return kernels_for(x) if torch.is_grad_enabled() else None
