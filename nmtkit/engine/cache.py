"""Packed int8 weights on disk. They are packed once, and later processes map them and share their memory."""

import contextlib
import hashlib
import mmap
from collections.abc import Callable
from pathlib import Path

import numpy as np

from nmtkit.engine.packing import new_memory
from nmtkit.store.verified import VerificationRecord
from nmtkit.store.weights import Array
from nmtkit.system.files import DamagedError, cache_folder, locked, verify, write_atomically

_MIN_BYTES = 16 << 20  # less is packed about as quickly as it is found
_MAX_FILES = 12  # the oldest are deleted, since the models that they came from may be gone


def _folder() -> Path:
    """Raises RuntimeError for a user who has no home folder."""
    return cache_folder() / "packed"


def _find(key: str) -> Array | None:
    """A file's name is its key and its checksum."""
    for path in _folder().glob(f"{key}-*.bin"):
        checksums = {path.name: path.stem.removeprefix(f"{key}-")}
        with contextlib.suppress(DamagedError), path.open("rb") as file:
            record = VerificationRecord(path.parent, checksums)
            if not record.exists():
                verify(path.parent, checksums)
                record.save()
            return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
    return None


def _keep(key: str, memory: Array) -> None:
    folder = _folder()
    path = folder / f"{key}-{hashlib.sha256(memory.data).hexdigest()}.bin"
    with locked(folder, wait=False):
        folder.mkdir(exist_ok=True)
        write_atomically(path, memory.data)
        for old in sorted(folder.glob("*.bin"), key=lambda one: one.stat().st_mtime_ns)[:-_MAX_FILES]:
            old.unlink()


def cached_memory(key: str | None, size: int, fill: Callable[[Array], None]) -> Array:
    """`size` bytes, as `fill` writes them. The `key` names everything that they depend on."""
    if size < _MIN_BYTES:
        key = None
    # The cache may be unreadable, full or read-only, or another job may be writing to it.
    without_cache = contextlib.suppress(OSError, RuntimeError)
    with without_cache:
        found = _find(key) if key else None
        if found is not None and len(found) == size:
            return found
    memory = new_memory(size)
    fill(memory)
    if key:
        with without_cache:
            _keep(key, memory)
    return memory
