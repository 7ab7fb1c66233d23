"""Signals that ask a run to save and stop."""

import atexit
import contextlib
import signal
from collections.abc import Iterator

from nmtkit.errors import Stopped

STOP_SIGNALS = (signal.SIGTERM, signal.SIGUSR1, signal.SIGINT)


class StopRequest:
    """Notes a signal, for the loop to act on between steps. A second Ctrl-C ends the process at once."""

    def __init__(self) -> None:
        self.received = False
        self._urgent = False
        for number in STOP_SIGNALS:
            signal.signal(number, self._note)
            # Python drops its handlers while it exits, and a signal then would replace the exit status.
            atexit.register(signal.signal, number, signal.SIG_IGN)
        # Our launcher starts workers with these blocked, so that none is lost while they start up.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)

    def _note(self, number: int, frame: object) -> None:
        self.received = True
        if number == signal.SIGINT:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        if self._urgent:
            self._urgent = False
            raise Stopped("Stopped by a signal before training began. Run the same command again.")

    @contextlib.contextmanager
    def at_once(self) -> Iterator[None]:
        """For long work that leaves nothing to save: a signal interrupts it."""
        self._urgent = True
        try:
            if self.received:
                self._note(signal.SIGTERM, None)
            yield
        finally:
            self._urgent = False
