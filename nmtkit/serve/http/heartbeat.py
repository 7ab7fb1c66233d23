"""Keeping a client waiting for a slow reply. DeepL's would send the work again after ten silent seconds."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from typing import Any

from pydantic import BaseModel
from starlette.responses import Response, StreamingResponse

from nmtkit.serve.http.fields import JSON


async def reply_with_heartbeat(work: Coroutine[Any, Any, BaseModel], seconds: float = 5) -> Response:
    """The result as JSON. Until it is ready, a space is sent every few seconds, which JSON allows.

    After the first space it is too late for an error reply, so a failure closes the connection.
    """
    task = asyncio.create_task(work)
    await asyncio.wait([task], timeout=seconds)
    if task.done():
        return Response(task.result().model_dump_json(exclude_none=True), media_type=JSON)

    async def body() -> AsyncIterator[str]:
        try:
            while not task.done():
                yield " "
                await asyncio.wait([task], timeout=seconds)
            yield task.result().model_dump_json(exclude_none=True)
        finally:
            task.cancel()

    return StreamingResponse(body(), media_type=JSON)
