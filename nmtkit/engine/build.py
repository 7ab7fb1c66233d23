"""Loading the C libraries. A wheel has them ready, and a checkout compiles each when it is first needed."""

import ctypes
import functools
import hashlib
import os
import platform
import threading
from collections.abc import Sequence
from pathlib import Path

from nmtkit.engine.compiler import (
    FLAGS,
    SOURCES,
    Name,
    attempts_for,
    compile_library,
    file_name,
    library_names,
)
from nmtkit.engine.isa import InstructionSet, usable_instruction_sets
from nmtkit.system.files import cache_folder, checksum, scratch_folder
from nmtkit.system.log import logger

_HERE = Path(__file__).parent
_building = threading.Lock()


def _prebuilt(name: Name, instruction_set: InstructionSet) -> Path:
    return _HERE / "built" / file_name(name, instruction_set)


def chosen_instruction_set(name: Name) -> InstructionSet:
    """The fastest that this processor has and, in a wheel, that its compiler could build."""
    usable = usable_instruction_sets()
    return next((one for one in usable if _prebuilt(name, one).exists()), usable[0])


def _attempts(name: Name, instruction_set: InstructionSet) -> list[tuple[str, ...]]:
    """What is compiled here is tuned for this processor, though it runs on any with its instructions."""
    plain = attempts_for(name, instruction_set)
    return [(*flags, *tuning) for flags in plain for tuning in (["-mtune=native"], [])]


def _find_intact(folder: Path, stem: str) -> Path | None:
    """A built library whose name ends in its checksum. Loading one that was cut short would crash."""
    built = folder.glob(f"{stem}-*.so")
    return next((path for path in built if path.stem.endswith(checksum(path)[:16])), None)


def _build(name: Name, folder: Path, stem: str, attempts: Sequence[Sequence[str]]) -> Path:
    with scratch_folder(folder) as scratch:
        partial = scratch / f"{name}.so"
        compile_library(name, partial, attempts)
        return partial.replace(folder / f"{stem}-{checksum(partial)[:16]}.so")


def _stem(name: Name, attempts: Sequence[Sequence[str]]) -> str:
    """A file name that changes with the source and the flags. A cluster's nodes may share the folder."""
    sources = sorted([*SOURCES.glob("kernels/*.[ch]"), *SOURCES.glob(f"{name}/*.[ch]")])
    parts = [path.read_bytes() for path in sources]
    parts.append(repr((FLAGS, attempts, platform.machine(), platform.libc_ver())).encode())
    return f"{name}-{hashlib.sha256(b''.join(parts)).hexdigest()[:16]}"


def _compiled(name: Name, instruction_set: InstructionSet) -> Path:
    attempts = _attempts(name, instruction_set)
    stem = _stem(name, attempts)
    folder = _HERE / "__pycache__"
    path = _find_intact(folder, stem)
    if not (path or os.access(folder if folder.exists() else _HERE, os.W_OK)):
        folder = cache_folder()
        path = _find_intact(folder, stem)
    return path or _build(name, folder, stem, attempts)


@functools.cache
def _load(name: Name, instruction_set: InstructionSet) -> ctypes.CDLL | None:
    path = _prebuilt(name, instruction_set)
    try:
        return ctypes.CDLL(str(path if path.exists() else _compiled(name, instruction_set)))
    except (OSError, RuntimeError, ValueError) as error:
        logger.warning(
            f"Cannot build the C {name} library ({error}), so torch does its work, more slowly. "
            "Install a C compiler, or set NMTKIT_NATIVE=0 to do without."
        )
        return None


def load_library(name: Name) -> ctypes.CDLL | None:
    if os.environ.get("NMTKIT_NATIVE") == "0" or name not in library_names():
        return None
    with _building:
        return _load(name, chosen_instruction_set(name))
