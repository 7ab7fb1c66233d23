"""The structures of csrc/training, field for field."""

from ctypes import Structure, c_bool, c_int, c_ssize_t, c_void_p
from typing import Any


def _fields(*groups: tuple[Any, str]) -> list[tuple[str, Any]]:
    return [(name, kind) for kind, names in groups for name in names.split()]


class View(Structure):
    _fields_ = _fields((c_void_p, "data"), (c_ssize_t, "row_stride column_stride"))


class Matmul(Structure):
    _fields_ = _fields(
        (c_int, "rows columns depth"),
        (View, "a b c"),
        (c_void_p, "bias gate row_sums"),
        (c_bool, "accumulate relu"),
    )


class Heads(Structure):
    _fields_ = _fields((View, "q k v out"))


class Attention(Structure):
    _fields_ = _fields(
        (c_int, "sentences heads d_k d_v longest"),
        (c_bool, "causal"),
        (c_void_p, "query_starts key_starts rotations"),
    )
