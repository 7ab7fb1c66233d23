"""Training in int16 on a CPU. Only the operands of the compiled matrix products are rounded."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

_is_on = ContextVar("int16", default=False)


def is_on() -> bool:
    return _is_on.get()


@contextlib.contextmanager
def products(*, enabled: bool = True) -> Iterator[None]:
    """The block has to hold the backward pass too."""
    token = _is_on.set(enabled)
    try:
        yield
    finally:
        _is_on.reset(token)
