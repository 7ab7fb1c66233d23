"""Signals that ask a run to save and stop."""

import atexit
import contextlib
import signal
from collections.abc import Iterator

from nmtkit.errors import Stopped

STOP_SIGNALS = (signal.SIGTERM, signal.SIGUSR1, signal.SIGINT)


class StopRequest:
    """A flag that a signal sets, for the loop to check between steps. A second Ctrl-C exits at once."""

    def __init__(self) -> None:
        self.received = False
        self._interruptible = False
        for number in STOP_SIGNALS:
            signal.signal(number, self._handle)
            # Python drops its handlers while it exits, and a signal then would replace the exit status.
            atexit.register(signal.signal, number, signal.SIG_IGN)
        # Our launcher starts workers with these blocked, so that none is lost while they start up.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)

    def _handle(self, number: int, frame: object) -> None:
        self.received = True
        if number == signal.SIGINT:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        if self._interruptible:
            self._interruptible = False
            raise Stopped("Stopped by a signal before training began. Run the same command again.")

    @contextlib.contextmanager
    def interruptible(self) -> Iterator[None]:
        """Let a signal interrupt the block at once. It is for long work that leaves nothing to save."""
        self._interruptible = True
        try:
            if self.received:
                self._handle(signal.SIGTERM, None)
            yield
        finally:
            self._interruptible = False
