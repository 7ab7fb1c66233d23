"""Starting workers on this machine, and seeing that they all end together."""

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
from nmtkit.training.placement import RENDEZVOUS_VARIABLE
from nmtkit.training.signals import STOP_SIGNALS, StopRequest

_LIFELINE_VARIABLE = "NMTKIT_LIFELINE"
_GRACE_SECONDS = 5  # for the others to print what they know, once one worker has failed
_POLL_SECONDS = 0.05


def follow_launcher() -> None:
    """In a worker: end when the launcher does, even if it is killed. Its end closes the pipe."""
    if lifeline := os.environ.pop(_LIFELINE_VARIABLE, None):
        exit_after(lambda: os.read(int(lifeline), 1))


def launch(arguments: Sequence[str], count: int, stop: StopRequest) -> int:
    """Run `nmtkit ARGUMENTS` as `count` workers, and return the exit status of the whole."""
    lifeline, held_end = os.pipe()
    os.set_inheritable(lifeline, True)
    workers: list[subprocess.Popen[bytes]] = []
    with tempfile.TemporaryDirectory(prefix="nmtkit-") as folder:
        environment = {
            "OMP_NUM_THREADS": str(max(1, core_count() // count)),
            **({"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}),
            **os.environ,
            "WORLD_SIZE": str(count),
            RENDEZVOUS_VARIABLE: f"file://{folder}/store",  # so that two jobs never contend for a port
            _LIFELINE_VARIABLE: str(lifeline),
        }
        try:
            signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
            for rank in range(count):
                place = {"RANK": str(rank), "LOCAL_RANK": str(rank)}
                command = [sys.executable, "-P", "-m", "nmtkit", *arguments]
                # Descriptors stay open for paths such as /dev/fd/63, which a shell's <(...) gives.
                workers.append(subprocess.Popen(command, env=environment | place, close_fds=False))
            signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
            return _supervise(workers, stop)
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
            os.close(lifeline)
            os.close(held_end)


def _supervise(workers: list[subprocess.Popen[bytes]], stop: StopRequest) -> int:
    failed: tuple[int, int] | None = None
    deadline, forwarded = float("inf"), False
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
