"""What every request goes through: error replies, common headers and metrics."""

import time

from starlette.datastructures import MutableHeaders
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nmtkit.serve.failures import Refusal, as_refusal
from nmtkit.serve.service import Service

_SAFETY = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' blob: data:; object-src 'none'; base-uri 'none'; "
        "form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}
_CORS = {
    "Access-Control-Allow-Origin": "*",
    "Access-Control-Allow-Headers": "Authorization, Content-Type",
    "Access-Control-Allow-Methods": "GET, POST",
    "Access-Control-Allow-Credentials": "true",
    "Access-Control-Max-Age": "1728000",
}


def _is_deepl(scope: Scope) -> bool:
    return bool(scope["path"].startswith(("/v2/", "/v3/")))


def _error_reply(scope: Scope, refusal: Refusal) -> Response:
    field = "message" if _is_deepl(scope) else "error"
    return JSONResponse({field: refusal.message}, refusal.status, refusal.headers)


class Middleware:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app = app
        self._service = service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = time.monotonic()
        status = None
        # Other sites' pages may call LibreTranslate's routes. They may not read glossaries or metrics.
        is_open = not _is_deepl(scope) and scope["path"] != "/metrics"

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message).update(_SAFETY | _CORS if is_open else _SAFETY)
            await send(message)

        app = Response(status_code=204) if scope["method"] == "OPTIONS" else self._app
        self._service.open_requests += 1
        try:
            await app(scope, receive, send_with_headers)
        except Exception as error:
            reply = _error_reply(scope, as_refusal(error))
            if status is None:
                await reply(scope, receive, send_with_headers)
        finally:
            self._service.open_requests -= 1
            route = getattr(scope.get("route"), "path", "other")
            self._service.metrics.requests.labels(route, status).inc()
            self._service.metrics.seconds.labels(route).observe(time.monotonic() - start)
