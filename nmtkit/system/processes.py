"""Pools of worker processes that never outlive their parent."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def exit_after(wait: Callable[[], object]) -> None:
    """End this process as soon as `wait` returns, whatever its main thread is doing."""

    def watch() -> None:
        wait()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _start_worker(setup: Callable[..., None], arguments: tuple[Any, ...]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    if parent := multiprocessing.parent_process():
        exit_after(parent.join)
    setup(*arguments)


def process_pool(size: int, setup: Callable[..., None], *arguments: Any) -> ProcessPoolExecutor:
    """A pool whose processes each begin with `setup(*arguments)`."""
    # Forking is unsafe once torch or a progress bar has started threads.
    context = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(size, context, initializer=_start_worker, initargs=(setup, arguments))


def map_ahead(
    pool: Executor, function: Callable[[Item], Result], items: Iterable[Item], ahead: int
) -> Iterator[Result]:
    """Like `pool.map`, but it reads at most `ahead` items beyond the next result, to bound memory."""
    pending: deque[Future[Result]] = deque()
    for item in items:
        pending.append(pool.submit(function, item))
        if len(pending) > ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
