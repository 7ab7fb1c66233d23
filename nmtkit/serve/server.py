"""Listening, and stopping without losing what was accepted."""

import ctypes
import ipaddress
import os
import platform
import resource
import socket
import sys
import time
from collections.abc import Sequence
from types import FrameType
from typing import Any

import uvicorn

from nmtkit.errors import InputError, option
from nmtkit.serve.app import build_app
from nmtkit.serve.catalog import Catalog
from nmtkit.serve.http.errors import silence_libraries
from nmtkit.serve.service import Service
from nmtkit.serve.settings import ServerSettings
from nmtkit.system.hardware import resume_garbage_collection
from nmtkit.system.log import logger
from nmtkit.translation.translator import Translator

# A thread waits this long for Python's lock, many times a request, while another prepares a document.
_SWITCH_SECONDS = 0.0005
_KEEP_ALIVE_SECONDS = 65  # longer than a proxy's usual minute, and than the pause between two polls
_SECONDS_TO_FLUSH = 30
_SECONDS_FOR_HEADERS = 20
_PAIRS_SHOWN = 12
_M_ARENA_MAX = -8  # from glibc's malloc.h


class _Server(uvicorn.Server):
    """After a signal it refuses new work, but still listens, so that clients can collect their documents."""

    def __init__(self, service: Service, host: str) -> None:
        config = uvicorn.Config(
            build_app(service, host),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,  # a query string can hold a text and a key
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_SECONDS_TO_FLUSH,
        )
        super().__init__(config)
        self._service = service
        self._has_said_so = False
        self._waiting_since: dict[Any, float] = {}
        """The connections that have no request in progress, the oldest first."""

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        resume_garbage_collection()
        for listener in sockets or ():
            host, port, *_ = listener.getsockname()
            logger.info(f"Listening on http://{f'[{host}]' if ':' in host else host}:{port}")

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if self._service.is_stopping:
            os._exit(128 + sig)
        self._service.is_stopping = True

    def _close_silent_connections(self) -> None:
        """uvicorn would wait for a request's headers for ever, until no file descriptor was left."""
        now = time.monotonic()
        connections: set[Any] = self.server_state.connections
        waiting = {each for each in connections if each.cycle is None or each.cycle.response_complete}
        self._waiting_since = {each: since for each, since in self._waiting_since.items() if each in waiting}
        for connection in waiting:
            self._waiting_since.setdefault(connection, now)
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2
        for place, (connection, since) in enumerate(self._waiting_since.items()):
            is_surplus = len(waiting) - place > most and now - since > 1
            if is_surplus or (connection.cycle is None and now - since > _SECONDS_FOR_HEADERS):
                connection.transport.close()

    async def on_tick(self, counter: int) -> bool:
        self._close_silent_connections()
        self._service.documents.remove_expired()
        if self._service.is_stopping:
            if not self._has_said_so:
                logger.info("Finishing the work that was accepted. A second signal stops at once.")
                self._has_said_so = True
            self.should_exit = self._service.is_idle
        return await super().on_tick(counter)


def _refuse_exposure(address: str, settings: ServerSettings) -> None:
    if not (settings.api_key or settings.may_be_open or ipaddress.ip_address(address).is_loopback):
        raise InputError(
            f"Anyone who can reach {address} could use this server, and read or delete its glossaries. "
            f"Set {option('api_key')} or NMTKIT_API_KEY, or allow that with {option('no_api_key')}."
        )


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0]
        remedy = f"Choose another {option('host')} or {option('port')}."
        raise InputError(f"Cannot listen on {host}, port {port}: {cause}. {remedy}") from None


def _share_one_heap() -> None:
    """The threads take turns to decode. With a heap each, every heap would grow to hold a whole batch."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def run_server(
    translators: Sequence[Translator],
    directions: Sequence[str],
    host: str,
    port: int,
    settings: ServerSettings,
) -> None:
    """Serve until SIGTERM or Ctrl-C."""
    _share_one_heap()
    with _listen(host, port) as listener:
        # Connections inherit this. Without it, a reply's body waits for its headers to be acknowledged.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        _refuse_exposure(listener.getsockname()[0], settings)
        catalog = Catalog(translators, directions)
        pairs = [f"{source}-{target}" for source, target in catalog.routes]
        offered = ", ".join(pairs) if len(pairs) <= _PAIRS_SHOWN else f"{len(pairs):,} directions"
        logger.info(f"Serving {offered}")
        silence_libraries()
        sys.setswitchinterval(_SWITCH_SECONDS)
        _Server(Service(catalog, settings), host).run([listener])
