"""Processes that start as forks of the test's own, because importing torch is most of a short run's time.

They have ids, signals, streams and exit statuses as any other. A few tests keep to fresh interpreters.
"""

import contextlib
import os
import runpy
import signal
import subprocess
import sys
import traceback
import types
from pathlib import Path

from nmtkit import cli
from nmtkit.training.distributed import launch


def forked_popen(command, env, preexec_fn=lambda: None, **options):
    """Like Popen, for a command that runs `python -m nmtkit`. The workers that it starts are forks too."""
    import torch._dynamo  # noqa: F401  (each worker would import it)

    def run():
        status = 1
        try:
            preexec_fn()
            _as_after_exec(env)
            sys.argv = command[command.index("nmtkit") :]
            cli.main()
        except SystemExit as ending:
            status = ending.code or 0
        except BaseException:
            traceback.print_exc()
        finally:
            sys.stderr.flush()
            os._exit(status)

    return subprocess.Popen(command, env=env, preexec_fn=run, **options)


def _as_after_exec(environment):
    null = os.open(os.devnull, os.O_RDWR)
    # One of these is the pipe on which Popen waits. Closing them would let old objects close new files.
    for descriptor in (int(path.name) for path in list(Path("/dev/fd").iterdir())):
        with contextlib.suppress(OSError):
            if descriptor != null and not os.get_inheritable(descriptor):
                os.dup2(null, descriptor, inheritable=False)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_IGN)
    sys.stdin, sys.stdout, sys.stderr = (
        os.fdopen(number, mode, 1, closefd=False) for number, mode in enumerate("rww")
    )
    os.environ.clear()
    os.environ.update(environment)
    launch.subprocess = types.SimpleNamespace(Popen=forked_popen)
    if "FAULT" in environment:
        runpy.run_path(str(Path(__file__).parent / "injected" / "sitecustomize.py"))
