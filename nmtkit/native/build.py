"""Compiling the C files for this machine's processor, once. A cluster's nodes may each have another."""

import ctypes
import functools
import hashlib
import os
import platform
import shlex
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path

from nmtkit.files import cache_folder
from nmtkit.log import logger

_HERE = Path(__file__).parent
_FLAGS = ("-O3", "-shared", "-fPIC", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=fast")
# Apple's compiler has no OpenMP, so there one sentence takes one thread. Some have no -march=native.
_ATTEMPTS = (("-march=native", "-fopenmp"), ("-march=native", "-fopenmp-simd"), ("-fopenmp-simd",))
_building = threading.Lock()


def _processor() -> bytes:
    try:
        with Path("/proc/cpuinfo").open("rb") as file:
            return next(line for line in file if line.startswith((b"flags", b"Features")))
    except (OSError, StopIteration):
        return platform.node().encode()


def compile_library(target: Path, attempts: Sequence[Sequence[str]] = _ATTEMPTS) -> None:
    """Raises OSError with the compiler's complaint."""
    compiler = shlex.split(os.environ.get("CC") or "cc")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        partial = Path(scratch, target.name)
        for flags in attempts:
            command = [
                *compiler,
                *_FLAGS,
                *flags,
                *map(str, sorted(_HERE.glob("*.c"))),
                "-lm",
                "-o",
                str(partial),
            ]
            result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
            if result.returncode == 0:
                partial.replace(target)
                return
    raise OSError(f"{compiler[0]} failed: {result.stderr.decode(errors='replace').strip():.200}")


@functools.cache
def _load() -> ctypes.CDLL | None:
    parts = [path.read_bytes() for path in sorted(_HERE.glob("*.[ch]"))]
    parts += [repr((_FLAGS, _ATTEMPTS, platform.libc_ver())).encode(), _processor()]
    name = f"engine-{hashlib.sha256(b''.join(parts)).hexdigest()[:16]}.so"
    try:
        path = _HERE / "__pycache__" / name
        if not (path.exists() or os.access(path.parent if path.parent.exists() else _HERE, os.W_OK)):
            path = cache_folder() / name
        if not path.exists():
            compile_library(path)
        return ctypes.CDLL(str(path))
    except (OSError, RuntimeError, ValueError) as error:
        logger.warning(
            f"Cannot build the fast decoder ({error}), so torch does its work, more slowly. "
            "Install a C compiler, or set NMTKIT_NATIVE=0 to do without."
        )
        return None


def load_library() -> ctypes.CDLL | None:
    if os.environ.get("NMTKIT_NATIVE") == "0":
        return None
    with _building:
        return _load()
