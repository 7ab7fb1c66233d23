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
from typing import Literal

from nmtkit.system.files import cache_folder
from nmtkit.system.log import logger

Purpose = Literal["decoder", "training"]
"""Each is a folder of C files, and a library of its own."""

_HERE = Path(__file__).parent
# A wheel has the C files inside the package, and a checkout beside it.
SOURCES = _HERE.parent / "csrc" if (_HERE.parent / "csrc").is_dir() else _HERE.parents[1] / "csrc"
_FLAGS = ("-O3", "-shared", "-fPIC", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=fast")
# Apple's compiler has no OpenMP, so there one sentence takes one thread. Some have no -march=native.
_ATTEMPTS = (("-march=native", "-fopenmp"), ("-march=native", "-fopenmp-simd"), ("-fopenmp-simd",))
_building = threading.Lock()


def _cpu_info(*keys: bytes) -> bytes | None:
    try:
        with Path("/proc/cpuinfo").open("rb") as file:
            return next((line for line in file if line.startswith(keys)), None)
    except OSError:
        return None


def _processor() -> bytes:
    return _cpu_info(b"flags", b"Features") or platform.node().encode()


def made_by_amd() -> bool:
    return b"AMD" in (_cpu_info(b"vendor_id") or b"") and b"avx2" in _processor()


def compile_library(purpose: Purpose, target: Path, attempts: Sequence[Sequence[str]] = _ATTEMPTS) -> None:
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
                *map(str, sorted(SOURCES.glob(f"{purpose}/*.c"))),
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
def _load(purpose: Purpose) -> ctypes.CDLL | None:
    parts = [
        path.read_bytes()
        for path in [SOURCES / "kernels" / "simd.h", *sorted(SOURCES.glob(f"{purpose}/*.[ch]"))]
    ]
    parts += [repr((_FLAGS, _ATTEMPTS, platform.libc_ver())).encode(), _processor()]
    name = f"{purpose}-{hashlib.sha256(b''.join(parts)).hexdigest()[:16]}.so"
    try:
        path = _HERE / "__pycache__" / name
        if not (path.exists() or os.access(path.parent if path.parent.exists() else _HERE, os.W_OK)):
            path = cache_folder() / name
        if not path.exists():
            compile_library(purpose, path)
        return ctypes.CDLL(str(path))
    except (OSError, RuntimeError, ValueError) as error:
        logger.warning(
            f"Cannot build the fast code for {purpose} ({error}), so torch does its work, more slowly. "
            "Install a C compiler, or set NMTKIT_NATIVE=0 to do without."
        )
        return None


def load_library(purpose: Purpose) -> ctypes.CDLL | None:
    if os.environ.get("NMTKIT_NATIVE") == "0":
        return None
    with _building:
        return _load(purpose)
