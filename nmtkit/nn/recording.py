"""Collecting attention weights, which an ordinary pass never keeps and a fused kernel never makes."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextvars import ContextVar

from torch import Tensor

_recorded: ContextVar[dict[str, list[Tensor]] | None] = ContextVar("recorded", default=None)


def is_on() -> bool:
    return _recorded.get() is not None


def offer(kind: str, weights: Callable[[], Tensor]) -> None:
    """Called by each layer of `encoder`, `decoder` or `cross` attention. It computes only if recorded."""
    if (recorded := _recorded.get()) is not None:
        recorded[kind].append(weights())


@contextlib.contextmanager
def record() -> Iterator[dict[str, list[Tensor]]]:
    """Yield a table that fills, by kind, with each layer's [heads, sentences, queries, keys]."""
    recorded: dict[str, list[Tensor]] = defaultdict(list)
    token = _recorded.set(recorded)
    try:
        yield recorded
    finally:
        _recorded.reset(token)
