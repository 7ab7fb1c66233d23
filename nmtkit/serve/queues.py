"""Bounded queues of work, each with its own threads, so that no kind of work waits for another's."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request

from nmtkit.decoding.scheduler import Caller
from nmtkit.serve.http.errors import HttpError

Result = TypeVar("Result")


class WorkQueue:
    """It is used only from the event loop."""

    def __init__(self, limit: int, threads: int, *, background: bool) -> None:
        self.size = 0
        """The work that is running or waiting."""
        self._limit = limit
        self._background = background
        self._pool = ThreadPoolExecutor(threads)

    def check_room(self) -> None:
        if self.size >= self._limit:
            raise HttpError(429, "The server is busy. Try again shortly.")

    async def run(self, work: Callable[[Caller], Result], request: Request | None) -> Result:
        """Do the work in a thread. It is given up if the request's client leaves first."""
        self.check_room()
        caller = Caller(background=self._background)
        result = asyncio.get_running_loop().run_in_executor(self._pool, work, caller)
        self.size += 1
        leaving = asyncio.create_task(_until_client_leaves(request))
        try:
            either: list[asyncio.Future[Any]] = [result, leaving]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not result.done():
                raise ClientDisconnect
            return result.result()
        finally:
            self.size -= 1
            caller.cancelled = True
            result.cancel()
            leaving.cancel()


async def _until_client_leaves(request: Request | None) -> None:
    if request is None:
        await asyncio.Event().wait()
        return
    while (await request.receive())["type"] != "http.disconnect":
        pass
