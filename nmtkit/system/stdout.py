"""Writing results to standard output, at once, and in UTF-8 whatever the locale."""

import os
import sys
from collections.abc import Iterable

from nmtkit.errors import NmtkitError


def print_lines(lines: Iterable[str]) -> None:
    print_bytes("".join(f"{line}\n" for line in lines).encode(errors="replace"))


def print_bytes(content: bytes) -> None:
    if sys.stdout is None:
        raise NmtkitError("Cannot write to standard output: it is closed.")
    try:
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
    except OSError as error:
        # Python would fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):  # the reader, such as `head`, has closed the pipe
            sys.exit(0)
        raise NmtkitError(f"Cannot write to standard output: {error.strerror}.") from None
