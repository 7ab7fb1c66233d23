"""What a client is told of a failure, and what the log is told. The log never gets a user's text."""

import logging
import traceback
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from nmtkit.decoding.scheduler import Cancelled
from nmtkit.errors import InputError, NmtkitError, Refused, Unavailable
from nmtkit.system.log import logger

CLIENT_LEFT = 499  # nginx's status for it. Only the metrics see it
_RETRY_SECONDS = 1


class HttpError(Exception):
    """An error reply. Each API writes it in its own form."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.message = message.encode(errors="replace").decode()
        self.headers = {"Retry-After": str(_RETRY_SECONDS)} if status in (429, 503) else {}


def _describe(error: BaseException) -> str:
    """An exception's type and where it was raised. Its message is left out, since it may quote a text."""
    frames = traceback.extract_tb(error.__traceback__)[-6:]
    locations = ", from ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in reversed(frames))
    return f"{type(error).__name__} at {locations}"


def as_http_error(error: BaseException) -> HttpError:
    """The reply for any exception. One that is the server's own fault is logged."""
    if isinstance(error, HttpError):
        return error
    if isinstance(error, HTTPException):
        http_error = HttpError(error.status_code, error.detail)
        http_error.headers.update(error.headers or {})
        return http_error
    if isinstance(error, ClientDisconnect | Cancelled):
        return HttpError(CLIENT_LEFT, "The client has left.")
    if isinstance(error, Unavailable | Refused):  # its message is for the operator, and may quote a text
        logger.error(f"The language model's server failed: {_describe(error)}")
        return HttpError(503, "The language model does not answer. Try again later.")
    if isinstance(error, InputError):
        return HttpError(400, str(error))
    logger.error(f"A request failed: {_describe(error)}")
    return HttpError(500, str(error) if isinstance(error, NmtkitError) else "The server failed. See its log.")


class _WithoutMessages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info and record.exc_info[1]:
            logger.error(f"{record.name}: {_describe(record.exc_info[1])}")


def silence_libraries() -> None:
    """Log only where other libraries fail. Their messages can quote a request."""
    logging.getLogger().handlers = [_WithoutMessages(logging.ERROR)]
    logging.captureWarnings(True)
    logging.getLogger("py.warnings").addHandler(logging.NullHandler())
