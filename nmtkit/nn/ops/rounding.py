"""What the compiled matrix products round their operands to. The tensors themselves stay in fp32."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Literal

Operands = Literal["fp32", "int16", "bf16"]

_operands: ContextVar[Operands] = ContextVar("operands", default="fp32")


def operands() -> Operands:
    return _operands.get()


@contextlib.contextmanager
def products_in(name: Operands) -> Iterator[None]:
    """The block has to hold the backward pass too."""
    token = _operands.set(name)
    try:
        yield
    finally:
        _operands.reset(token)
