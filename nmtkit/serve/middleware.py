"""What every request goes through: the check of its site, error replies, common headers and metrics."""

import time

from starlette.datastructures import MutableHeaders
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nmtkit.serve.http.errors import HttpError, as_http_error
from nmtkit.serve.http.sites import SiteGuard
from nmtkit.serve.service import Service

_SAFETY = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' blob: data:; object-src 'none'; base-uri 'none'; "
        "form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}
_PREFLIGHT_SECONDS = 1_728_000


def _is_deepl(scope: Scope) -> bool:
    return bool(scope["path"].startswith(("/v2/", "/v3/")))


def _error_reply(scope: Scope, http_error: HttpError) -> Response:
    field = "message" if _is_deepl(scope) else "error"
    return JSONResponse({field: http_error.message}, http_error.status, http_error.headers)


class Middleware:
    def __init__(self, app: ASGIApp, service: Service, guard: SiteGuard) -> None:
        self._app = app
        self._service = service
        self._guard = guard
        settings = service.settings
        self._with_cors = CORSMiddleware(
            self._answer,
            allow_origins=settings.allowed_origins or (["*"] if settings.api_key else []),
            allow_methods=["*"],
            allow_headers=["Authorization", "Content-Type"],
            max_age=_PREFLIGHT_SECONDS,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = time.monotonic()
        status = None

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message).update(_SAFETY)
            await send(message)

        self._service.open_requests += 1
        try:
            await self._app_for(scope)(scope, receive, send_with_headers)
        finally:
            self._service.open_requests -= 1
            route = getattr(scope.get("route"), "path", "other")
            self._service.metrics.requests.labels(route, status).inc()
            self._service.metrics.seconds.labels(route).observe(time.monotonic() - start)

    def _app_for(self, scope: Scope) -> ASGIApp:
        try:
            self._guard.check(scope)
        except HttpError as http_error:
            return _error_reply(scope, http_error)
        # A site that is not named may call LibreTranslate's routes with the key, and no others.
        is_private = _is_deepl(scope) or scope["path"] == "/metrics"
        return self._answer if is_private and not self._service.settings.allowed_origins else self._with_cors

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_begun = False

        async def send_and_note(message: Message) -> None:
            nonlocal has_begun
            has_begun = True
            await send(message)

        app = Response(status_code=204) if scope["method"] == "OPTIONS" else self._app
        try:
            await app(scope, receive, send_and_note)
        except Exception as error:
            reply = _error_reply(scope, as_http_error(error))
            if not has_begun:
                await reply(scope, receive, send)
