"""Compiling the C files for this machine's processor, once. A cluster's nodes may have different ones."""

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

from nmtkit.system.files import cache_folder, checksum
from nmtkit.system.log import logger

Name = Literal["decoder", "training"]

_HERE = Path(__file__).parent
# A wheel has the C files inside the package, and a checkout beside it.
SOURCES = _HERE.parent / "csrc" if (_HERE.parent / "csrc").is_dir() else _HERE.parents[1] / "csrc"

_FILES = {"decoder": ("kernels/*.c", "decoder/*.c"), "training": ("training/*.c",)}
_FLAGS = ("-O3", "-shared", "-fPIC", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=fast")
# Each library takes the first set of flags that the compiler accepts. Apple's has no OpenMP, for example.
_ATTEMPTS = {
    "decoder": [
        ("-pthread", "-fopenmp-simd", "-fvisibility=hidden", *tuning)
        for tuning in (("-march=native", "-mprefer-vector-width=512"), ("-march=native",), ())
    ],
    "training": [("-march=native", "-fopenmp"), ("-march=native", "-fopenmp-simd"), ("-fopenmp-simd",)],
}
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


def compile_library(name: Name, target: Path, attempts: Sequence[Sequence[str]]) -> None:
    """Raises OSError with the compiler's complaint."""
    compiler = shlex.split(os.environ.get("CC") or "cc")
    files = [str(path) for pattern in _FILES[name] for path in sorted(SOURCES.glob(pattern))]
    for flags in attempts:
        command = [*compiler, *_FLAGS, *flags, *files, "-lm", "-o", str(target)]
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        if result.returncode == 0:
            return
    raise OSError(f"{compiler[0]} failed: {result.stderr.decode(errors='replace').strip():.200}")


def _find_intact(folder: Path, stem: str) -> Path | None:
    """A built library whose name ends in its checksum. Loading one that was cut short would crash."""
    built = folder.glob(f"{stem}-*.so")
    return next((path for path in built if path.stem.endswith(checksum(path)[:16])), None)


def _build(name: Name, folder: Path, stem: str) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        partial = Path(scratch, f"{name}.so")
        compile_library(name, partial, _ATTEMPTS[name])
        return partial.replace(folder / f"{stem}-{checksum(partial)[:16]}.so")


def _stem(name: Name) -> str:
    """A file name that changes with the source, the flags and the processor."""
    sources = sorted([*SOURCES.glob("kernels/*.[ch]"), *SOURCES.glob(f"{name}/*.[ch]")])
    parts = [path.read_bytes() for path in sources]
    parts += [repr((_FLAGS, _ATTEMPTS[name], platform.libc_ver())).encode(), _processor()]
    return f"{name}-{hashlib.sha256(b''.join(parts)).hexdigest()[:16]}"


@functools.cache
def _load(name: Name) -> ctypes.CDLL | None:
    stem = _stem(name)
    try:
        folder = _HERE / "__pycache__"
        path = _find_intact(folder, stem)
        if not (path or os.access(folder if folder.exists() else _HERE, os.W_OK)):
            folder = cache_folder()
            path = _find_intact(folder, stem)
        return ctypes.CDLL(str(path or _build(name, folder, stem)))
    except (OSError, RuntimeError, ValueError) as error:
        logger.warning(
            f"Cannot build the C {name} library ({error}), so torch does its work, more slowly. "
            "Install a C compiler, or set NMTKIT_NATIVE=0 to do without."
        )
        return None


def load_library(name: Name) -> ctypes.CDLL | None:
    if os.environ.get("NMTKIT_NATIVE") == "0":
        return None
    with _building:
        return _load(name)
