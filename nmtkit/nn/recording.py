"""Collecting attention weights, which an ordinary pass never keeps and a fused kernel never makes."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextvars import ContextVar

from torch import Tensor

_recorded: ContextVar[dict[str, list[Tensor]] | None] = ContextVar("recorded", default=None)


def is_on() -> bool:
    return _recorded.get() is not None


def add(kind: str, weights: Callable[[], Tensor]) -> None:
    """Compute and keep a layer's weights, if recording is on. `kind` is `encoder`, `decoder` or `cross`."""
    if (recorded := _recorded.get()) is not None:
        recorded[kind].append(weights())


@contextlib.contextmanager
def record() -> Iterator[dict[str, list[Tensor]]]:
    """Yield a dict that collects, by kind, each layer's [heads, sentences, queries, keys]."""
    recorded: dict[str, list[Tensor]] = defaultdict(list)
    token = _recorded.set(recorded)
    try:
        yield recorded
    finally:
        _recorded.reset(token)
