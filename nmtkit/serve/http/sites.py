"""Which web sites may use a server that has no key.

Any page that a user opens can make their browser call a server on their own machine. It can do so directly,
or under a name of its own that it then points at that machine, which is called DNS rebinding.
"""

import ipaddress
import socket
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import Scope

from nmtkit.errors import InputError, option
from nmtkit.serve.http.errors import HttpError
from nmtkit.serve.settings import ServerSettings

_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


def parse_origin(text: str) -> str:
    """An operator's name for a site, as a browser writes it in the Origin header."""
    if text == "*":
        return text
    scheme, _, host = text.strip().lower().removesuffix("/").partition("://")
    if not (scheme and _host_name(host)) or set(host) & set("/*@?# "):
        raise InputError(
            f"{option('allow_origin')}: expected a site such as https://example.com, or *, not {text!r:.80}."
        )
    return f"{scheme}://{host.removesuffix(_DEFAULT_PORTS.get(scheme, ''))}"


def _host_name(host_and_port: str) -> str:
    try:
        return (urlsplit(f"//{host_and_port}").hostname or "").removesuffix(".")
    except ValueError:
        return ""


class SiteGuard:
    def __init__(self, settings: ServerSettings, host: str) -> None:
        """`host` is the name or the address that the server listens on."""
        self._origins = settings.allowed_origins
        self._allows_all = bool(settings.api_key) or "*" in self._origins
        self._allows_addresses = settings.may_be_open
        self._names = {"localhost", host.lower()}
        self._names |= {_host_name(origin.partition("://")[2]) for origin in self._origins}
        if settings.may_be_open:
            self._names.add(socket.gethostname().lower())

    def check(self, scope: Scope) -> None:
        if self._allows_all:
            return
        headers = Headers(scope=scope)
        host = headers.get("host", "localhost").lower()
        if not self._is_ours(_host_name(host)):
            raise _refusal(f"This server has no key, so it does not answer as {host:.100}.")
        origin = headers.get("origin", "").lower()
        if origin and origin not in self._origins and origin.partition("://")[2] != host:
            raise _refusal(f"This server has no key, so it does not answer pages of {origin:.100}.")
        # An image or a link has no Origin. A link may lead to the page, or to a translated document.
        is_from_elsewhere = not origin and headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if is_from_elsewhere and not (scope["path"] == "/" or scope["path"].startswith("/download_file/")):
            raise _refusal("This server has no key, so it does not answer pages of other sites.")

    def _is_ours(self, name: str) -> bool:
        if name in self._names or name.endswith(".localhost"):
            return True
        try:
            return ipaddress.ip_address(name).is_loopback or self._allows_addresses
        except ValueError:
            return False


def _refusal(problem: str) -> HttpError:
    return HttpError(403, f"{problem} Its operator can name the site with {option('allow_origin')}.")
