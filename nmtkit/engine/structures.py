"""The structures of the C files, field for field."""

from ctypes import POINTER, Structure, c_bool, c_double, c_float, c_int, c_ssize_t, c_void_p
from typing import Any

POSITIONS = ("sinusoidal", "learned", "relative", "rotary", "alibi")
ACTIVATIONS = ("relu", "swish", "gelu")


def _fields(*groups: tuple[Any, str]) -> list[tuple[str, Any]]:
    return [(name, kind) for kind, names in groups for name in names.split()]


class Matrix(Structure):
    _fields_ = _fields((c_int, "inputs outputs"), (c_void_p, "panels bias scales sums"))


class Norm(Structure):
    _fields_ = _fields((c_void_p, "gain bias"))


class SubLayer(Structure):
    _fields_ = _fields((Matrix, "in out"), (Norm, "norm"))


class Layer(Structure):
    _fields_ = _fields((SubLayer, "self cross feed"), (Matrix, "memory"), (c_void_p, "to_keys to_values"))


class Stack(Structure):
    _fields_ = _fields(
        (c_void_p, "embedding learned_positions"),
        (POINTER(Layer), "layers"),
        (c_int, "depth"),
        (Norm, "norm"),
    )


class Model(Structure):
    _fields_ = _fields(
        (c_int, "d_model d_ff heads d_k d_v window max_distance positions activation"),
        (c_bool, "pre_norm"),
        (c_float, "embedding_scale"),
        (Stack, "encoder decoder"),
        (Matrix, "output"),
    )


class Search(Structure):
    _fields_ = _fields(
        (c_int, "beam n_best"),
        (c_double, "length_penalty"),
        (c_float, "margin"),
        (c_void_p, "barred blank"),
        (c_int, "barred_count blank_count"),
        (c_void_p, "caps"),
        (c_int, "width"),
        (c_void_p, "tokens lengths scores log_probs"),
    )


class View(Structure):
    _fields_ = _fields((c_void_p, "data"), (c_ssize_t, "down across"))


class Product(Structure):
    _fields_ = _fields(
        (c_int, "rows columns depth"),
        (View, "a b c"),
        (c_void_p, "bias gate row_sums"),
        (c_bool, "accumulate rectify"),
    )


class Heads(Structure):
    _fields_ = _fields((View, "q k v out"))


class Attention(Structure):
    _fields_ = _fields(
        (c_int, "sentences heads d_k d_v longest"),
        (c_bool, "causal"),
        (c_void_p, "query_starts key_starts turns"),
    )
