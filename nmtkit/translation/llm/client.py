"""Calling a server of OpenAI's protocol, and trying again when it is busy or fails."""

import email.utils
import http.client
import itertools
import json
import os
import re
import threading
import time
import urllib.error
import urllib.parse
import urllib.request
from typing import Any, NamedTuple

from nmtkit.errors import InputError, NmtkitError, Refused, Unavailable, option
from nmtkit.system.log import logger

KEY_VARIABLE = "NMTKIT_LLM_API_KEY"
_TIMEOUT_VARIABLE = "NMTKIT_LLM_TIMEOUT"
_TIMEOUT = 300  # seconds, which include the wait in the server's own queue
_PAUSES = (0.5, 1, 2, 4)  # seconds, after a failure
_BUSY_PAUSES = (*_PAUSES, 8, 15, 30, 30, 30)  # after the statuses 429 and 503
_LONGEST_PAUSE = 300
_MAX_REPLY_BYTES = 10 << 20
_TOO_LONG = re.compile(
    r"(?i)context[ _](?:length|size|window)|too (?:long|many tokens)|max_(?:model_len|tokens)"
)


class Answer(NamedTuple):
    text: str
    finish_reason: str
    """The server's, such as `stop` or `length`."""
    has_reasoned: bool = False


class TooLong(NmtkitError):
    """A prompt and its answer do not fit in the model's context."""


class ServerFault(Unavailable):
    """The server answers with the status 500, which may be for this request alone."""


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would take the text and the key to an address that the user has not named."""

    def redirect_request(self, *arguments: Any) -> None:
        return None


def is_loopback(address: str) -> bool:
    host = urllib.parse.urlsplit(address).hostname or ""
    return bool(re.fullmatch(r"localhost|127(?:\.\d+){3}|0\.0\.0\.0|::1?", host))


def base_address(given: str) -> str:
    """Such as `http://127.0.0.1:8080/v1`, also for the bare host, or for the address of one endpoint."""
    try:
        parts = urllib.parse.urlsplit(given)
        is_valid = parts.hostname and parts.port != 0 and given.isascii() and not re.search(r"\s", given)
    except ValueError:
        is_valid = False
    if not is_valid or "@" in parts.netloc or parts.query:
        raise InputError(
            f"{option('model')} needs an address such as http://127.0.0.1:8080/v1, "
            f"with no password or query. A key goes in {KEY_VARIABLE}."
        )
    path = re.sub(r"(?:/chat)?/completions$|/models$", "", parts.path.rstrip("/"))
    return f"{parts.scheme}://{parts.netloc}{path or '/v1'}"


def _timeout() -> float:
    written = os.environ.get(_TIMEOUT_VARIABLE) or str(_TIMEOUT)
    if not re.fullmatch(r"\d{1,6}(\.\d+)?", written) or not float(written):
        raise InputError(f"{_TIMEOUT_VARIABLE} has to be a number of seconds above 0.")
    return float(written)


def _retry_after(header: str | None) -> float:
    """The seconds that a server asks for, as a number or as a date."""
    if header and re.fullmatch(r"\d+(\.\d+)?", header):
        return float(header)
    date = email.utils.parsedate_tz(header)
    return email.utils.mktime_tz(date) - time.time() if date else 0


class Client:
    """Threads may share it. When the server asks one to wait, they all do."""

    def __init__(self, address: str, key: str | None) -> None:
        self.address = address
        self._key = (key or "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{KEY_VARIABLE} has a character that no key has.")
        self.headers = {"Content-Type": "application/json"}
        if self._key:
            self.headers["Authorization"] = f"Bearer {self._key}"
        # A proxy is for other machines. It must not get the text that is meant for this one.
        proxies = urllib.request.ProxyHandler({} if is_loopback(address) else None)
        self._opener = urllib.request.build_opener(proxies, _NoRedirects)
        self._timeout = _timeout()
        self._quiet_until = 0.0

    def model_names(self) -> list[str]:
        reply = self._call("/models", None, threading.Event())
        try:
            return [str(model["id"]) for model in reply["data"] or ()]
        except (LookupError, TypeError):
            raise self._other_protocol() from None

    def complete(self, body: dict[str, Any], stopped: threading.Event) -> Answer:
        """Once `stopped` is set, it tries no more."""
        is_chat = "messages" in body
        reply = self._call("/chat/completions" if is_chat else "/completions", body, stopped)
        try:
            choice = reply["choices"][0]
            message = choice["message"] if is_chat else {"content": choice["text"]}
            text = (message.get("content") or "").encode(errors="replace").decode()
            has_reasoned = bool(message.get("reasoning_content") or message.get("reasoning"))
            return Answer(text, str(choice.get("finish_reason") or "stop"), has_reasoned)
        except (LookupError, TypeError, AttributeError):
            raise self._other_protocol() from None

    def _other_protocol(self) -> Unavailable:
        return Unavailable(f"{self.address} does not answer as a server of OpenAI's protocol does.")

    def _call(self, path: str, body: dict[str, Any] | None, stopped: threading.Event) -> Any:
        request = urllib.request.Request(
            self.address + path, json.dumps(body).encode() if body else None, self.headers
        )
        for attempt in itertools.count():
            if stopped.wait(max(0, self._quiet_until - time.monotonic())):
                break
            pauses: tuple[float, ...] = _PAUSES
            asked = 0.0
            try:
                with self._opener.open(request, timeout=self._timeout) as reply:
                    return json.loads(reply.read(_MAX_REPLY_BYTES))
            except urllib.error.HTTPError as error:
                failure = self._failure(error, is_listing=body is None)
                asked = _retry_after(error.headers.get("Retry-After"))
                pauses = _BUSY_PAUSES if error.code in (429, 503) else _PAUSES
            except (OSError, http.client.HTTPException) as error:
                cause = getattr(error, "reason", error)
                if isinstance(cause, TimeoutError):
                    pauses = _PAUSES[:1]
                    cause = f"it timed out after {self._timeout:g} seconds, which {_TIMEOUT_VARIABLE} changes"
                failure = Unavailable(f"{self.address} does not answer: {self._redacted(str(cause))}.")
            except ValueError:
                failure = self._other_protocol()
            if attempt >= len(pauses) or asked > _LONGEST_PAUSE:
                raise failure
            pause = max(pauses[attempt], asked)
            if pauses is not _BUSY_PAUSES:
                stopped.wait(pause)
                continue
            if time.monotonic() > self._quiet_until and pause > max(_PAUSES):
                logger.info(f"{self.address} is busy, so the next request waits for {pause:.0f} seconds")
            self._quiet_until = max(self._quiet_until, time.monotonic() + pause)
        raise Unavailable("The request was given up.")

    def _redacted(self, text: str) -> str:
        return text.replace(self._key, "[the key]") if self._key else text

    def _failure(self, error: urllib.error.HTTPError, *, is_listing: bool) -> Unavailable:
        """The error for a status that may pass. Any other is raised."""
        try:
            with error:
                said = error.read(_MAX_REPLY_BYTES).decode(errors="replace")
        except (OSError, http.client.HTTPException):
            said = ""
        found = re.search(r'"(?:message|error|detail)"\s*:\s*"((?:[^"\\]|\\.)*)"', said)
        said = " ".join(self._redacted(found[1] if found else said).split())[:300].rstrip(".")
        message = f"{self.address} answers with the status {error.code}{said and ': '}{said}."
        if error.code in (401, 403):  # its own words may quote a part of the key
            remedy = "Check" if self._key else "Set"
            raise Refused(
                f"{self.address} refuses the request, with the status {error.code}. {remedy} {KEY_VARIABLE}."
            )
        if error.code == 413 or (error.code in (400, 422, 500) and _TOO_LONG.search(said)):
            raise TooLong(message)
        if error.code == 500:
            return ServerFault(message)
        if error.code in (408, 429) or error.code > 500:
            return Unavailable(message)
        if error.code < 400:
            raise Refused(f"{self.address} redirects to another address. Give that one to {option('model')}.")
        remedy = " The address usually ends in /v1." if is_listing else ""
        raise Refused(message + remedy)
