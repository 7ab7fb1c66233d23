"""A C library's functions as Python functions. Their signatures are read from its api.h, under csrc/."""

import array
import ctypes
import functools
import re
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from nmtkit.engine.build import load_library
from nmtkit.engine.compiler import SOURCES, Name

Result = TypeVar("Result")

_DECLARATION = re.compile(r"^(\w+ \*?)(\w+)\(([^)]*)\);", re.MULTILINE)
_PARAMETER = re.compile(r"([\w *]+?[ *])(\w+)(?:,|$)")
_SCALARS = {
    "void": None,
    "bool": ctypes.c_bool,
    "int": ctypes.c_int,
    "int64_t": ctypes.c_int64,
    "uint64_t": ctypes.c_uint64,
    "size_t": ctypes.c_size_t,
    "float": ctypes.c_float,
    "double": ctypes.c_double,
}
_INPUT = 1  # ctypes's flag for a parameter that can be passed by keyword


def _ctype(declared: str) -> Any:
    return ctypes.c_void_p if "*" in declared else _SCALARS[declared.strip()]


class Library:
    """Each function of api.h is an attribute. Pointers are addresses or `bytes`. Calls release the GIL."""

    def __init__(self, compiled: ctypes.CDLL, name: Name = "decoder") -> None:
        header = (SOURCES / name / "api.h").read_text()
        for result, function, declared in _DECLARATION.findall(header):
            parameters = _PARAMETER.findall(declared)
            prototype = ctypes.CFUNCTYPE(_ctype(result), *(_ctype(kind) for kind, _ in parameters))
            keywords = tuple((_INPUT, keyword) for _, keyword in parameters)
            setattr(self, function, prototype((function, compiled), keywords))

    def __getattr__(self, function: str) -> Callable[..., Any]:
        raise AttributeError(f"api.h declares no function {function}")


_bind = functools.cache(Library)


def find_library() -> Library | None:
    """The library, built if need be. None if it cannot be built or is switched off."""
    compiled = load_library("decoder")
    return _bind(compiled) if compiled else None


def c_ints(values: Iterable[int]) -> bytes:
    return array.array("i", values).tobytes()


def check_allocation(result: Result) -> Result:
    """The result of a C function that returns NULL or false when memory has run out."""
    if not result:
        raise MemoryError
    return result
