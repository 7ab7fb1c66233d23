"""The application: both APIs, the page, and the routes for operators."""

from pathlib import Path
from typing import Literal

import prometheus_client
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import PlainTextResponse
from starlette.exceptions import HTTPException

from nmtkit import __version__
from nmtkit.serve import libretranslate
from nmtkit.serve.deepl import documents, glossaries, texts
from nmtkit.serve.http.errors import HttpError
from nmtkit.serve.http.fields import Described
from nmtkit.serve.http.sites import SiteGuard
from nmtkit.serve.middleware import Middleware
from nmtkit.serve.service import Service, service_of

_PAGE = Path(__file__).parent / "page"
_PAGE_FILES = {"index.html": "text/html", "page.css": "text/css", "page.js": "text/javascript"}

_router = APIRouter(tags=["Operating"])


class Health(Described):
    status: Literal["ok"]


@_router.get("/health")
@_router.head("/health", include_in_schema=False)
async def health(request: Request) -> Health:
    """Say whether the server takes work. While it shuts down, the status is 503."""
    service_of(request).check_running()
    return Health(status="ok")


@_router.get("/metrics", response_class=PlainTextResponse)
async def metrics(request: Request) -> Response:
    """Give the metrics, in Prometheus's text format."""
    content = prometheus_client.generate_latest(service_of(request).metrics.registry)
    return Response(content, media_type=prometheus_client.CONTENT_TYPE_LATEST)


@_router.get("/", include_in_schema=False)
async def page() -> Response:
    return await page_file("index.html")


@_router.get("/page/{name}", include_in_schema=False)
async def page_file(name: str) -> Response:
    if name not in _PAGE_FILES:
        raise HttpError(404, "Not Found")
    headers = {"Cache-Control": "no-cache"}
    return Response((_PAGE / name).read_bytes(), media_type=_PAGE_FILES[name], headers=headers)


ROUTERS = (libretranslate.router, texts.router, texts.router_v3, documents.router, glossaries.router, _router)


async def _leave_to_middleware(request: Request, error: Exception) -> Response:
    raise error


def build_app(service: Service, host: str) -> FastAPI:
    app = FastAPI(
        title="nmtkit",
        version=__version__,
        summary="Machine translation, with the APIs of LibreTranslate and DeepL.",
        docs_url=None,  # these two pages load their scripts from other sites
        redoc_url=None,
        exception_handlers={HTTPException: _leave_to_middleware},
    )
    app.state.service = service
    for router in ROUTERS:
        app.include_router(router)
    app.add_middleware(Middleware, service=service, guard=SiteGuard(service.settings, host))
    return app
