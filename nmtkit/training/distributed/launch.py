"""Starting workers on this machine, and making sure that they all end together."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence

from nmtkit.errors import InputError, Stopped
from nmtkit.system.hardware import core_count
from nmtkit.system.log import logger
from nmtkit.system.processes import exit_after
from nmtkit.training.distributed.placement import RENDEZVOUS_VARIABLE
from nmtkit.training.distributed.signals import STOP_SIGNALS, StopRequest

_LAUNCHER_PIPE_VARIABLE = "NMTKIT_LIFELINE"
_GRACE_SECONDS = 5  # for the others to print what they know, once one worker has failed
_POLL_SECONDS = 0.05
_SPINS_BEFORE_SLEEP = 1000  # tens of microseconds. OpenMP's own 300,000 last for milliseconds


def limit_spinning() -> None:
    """Make a waiting OpenMP thread give up its core soon. It has no effect once torch has been imported.

    On a busy machine, the thread that it waits for may need that very core.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", str(_SPINS_BEFORE_SLEEP))


def follow_launcher() -> None:
    """Make a worker exit when its launcher does, even if that is killed. A closed pipe signals it."""
    if descriptor := os.environ.pop(_LAUNCHER_PIPE_VARIABLE, None):
        exit_after(lambda: os.read(int(descriptor), 1))


def launch(arguments: Sequence[str], count: int, stop: StopRequest) -> int:
    """Run `nmtkit ARGUMENTS` as `count` workers, and return the exit status of the whole."""
    read_end, write_end = os.pipe()
    os.set_inheritable(read_end, True)
    workers: list[subprocess.Popen[bytes]] = []
    with tempfile.TemporaryDirectory(prefix="nmtkit-") as folder:
        environment = {
            "OMP_NUM_THREADS": str(max(1, core_count() // count)),
            "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0",
            **os.environ,
            "WORLD_SIZE": str(count),
            RENDEZVOUS_VARIABLE: f"file://{folder}/store",  # so that two jobs never contend for a port
            _LAUNCHER_PIPE_VARIABLE: str(read_end),
        }
        try:
            signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
            for rank in range(count):
                ranks = {"RANK": str(rank), "LOCAL_RANK": str(rank)}
                command = [sys.executable, "-P", "-m", "nmtkit", *arguments]
                # Descriptors stay open for paths such as /dev/fd/63, which a shell's <(...) gives.
                workers.append(subprocess.Popen(command, env=environment | ranks, close_fds=False))
            signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
            return _supervise(workers, stop)
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
            os.close(read_end)
            os.close(write_end)


def _supervise(workers: list[subprocess.Popen[bytes]], stop: StopRequest) -> int:
    failed: tuple[int, int] | None = None
    deadline = float("inf")
    forwarded = False
    while time.monotonic() < deadline:
        if stop.received and not forwarded:
            forwarded = True
            workers[0].terminate()  # the workers tell one another
        statuses = [worker.poll() for worker in workers]
        failures = [
            (status, rank)
            for rank, status in enumerate(statuses)
            if status not in (None, 0, Stopped.exit_status)
        ]
        if failures and not failed:
            # A killed worker has a negative status, and is the cause of any that ended along with it.
            failed = min((status or 0, rank) for status, rank in failures)
            deadline = time.monotonic() + _GRACE_SECONDS
        if None not in statuses:
            break
        time.sleep(_POLL_SECONDS)

    if not failed:
        return workers[0].returncode
    status, rank = failed
    if status < 0:
        logger.error(f"Worker {rank} was killed by {signal.Signals(-status).name}, so all were stopped.")
    return status if status == InputError.exit_status else 1
