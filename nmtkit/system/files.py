"""Files that survive a crash: atomic writes, checksums and locks."""

import contextlib
import errno
import fcntl
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from nmtkit.errors import InputError
from nmtkit.system.log import logger

_SCRATCH_PREFIX = ".partial-"


class DamagedError(InputError):
    """A stored file is missing, truncated or altered."""


def cache_folder() -> Path:
    if chosen := os.environ.get("NMTKIT_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nmtkit"


def checksum(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def checksums(folder: Path) -> dict[str, str]:
    return {path.name: checksum(path) for path in sorted(folder.iterdir())}


def fingerprint(value: object) -> str:
    """The SHA-256 of a value's canonical JSON."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def member(folder: Path, name: str) -> Path:
    """The path of a file that a folder's JSON document lists. It has to exist, inside the folder."""
    if Path(name).name != name or name in ("", ".."):
        raise DamagedError(f"{folder} lists the file {name!r}, which is outside it.")
    if not (folder / name).is_file():
        raise DamagedError(f"{folder / name} is missing. Copy the whole folder again.")
    return folder / name


def verify(folder: Path, recorded: dict[str, str]) -> None:
    for name, expected in recorded.items():
        if checksum(member(folder, name)) != expected:
            raise DamagedError(f"{folder / name} is damaged: its checksum is not the recorded one.")


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _hidden_sibling(target: Path, suffix: str) -> Path:
    return target.with_name(f".{target.name}.{suffix}")


@contextlib.contextmanager
def writing_to(target: Path) -> Iterator[None]:
    """Add `target` to the error of a full disk or a file-size limit, which comes without a file name."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) and error.filename is None:
            error.filename = str(target)
        raise


def copy_permissions(old: Path, new: Path) -> None:
    """Give a file or folder the mode and the group of the one that it is to replace, if there is one."""
    if old.exists():
        with contextlib.suppress(OSError):  # the user may not be in that group
            os.chown(new, -1, old.stat().st_gid)
        with contextlib.suppress(PermissionError):  # some file systems have no modes
            shutil.copymode(old, new)


def create_private_as(old: Path, new: Path) -> None:
    """Create an empty file to write, which nobody can read who cannot read the one that it is to replace."""
    new.unlink(missing_ok=True)  # it could be a link
    new.touch(0o600 if old.exists() else 0o666, exist_ok=False)


def write_atomically(target: Path, content: str | bytes | memoryview) -> None:
    partial = _hidden_sibling(target, "partial")
    try:
        create_private_as(target, partial)
        with writing_to(target):
            partial.write_bytes(content.encode() if isinstance(content, str) else content)
            _sync(partial)
        copy_permissions(target, partial)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
    _sync(target.parent)


@contextlib.contextmanager
def staged_folder(target: Path) -> Iterator[Path]:
    """Yield an empty folder that replaces `target` once the block has succeeded."""
    target = target.resolve()
    partial = _hidden_sibling(target, "partial")
    old = _hidden_sibling(target, "old")
    if old.exists() and not target.exists():  # a process was killed between the two renames below
        old.rename(target)
    for leftover in (partial, old):
        shutil.rmtree(leftover, ignore_errors=True)
    partial.mkdir(parents=True)
    if target.exists() and os.access(target, os.W_OK):
        copy_permissions(target, partial)
    try:
        with writing_to(target):
            yield partial
            for path in [*partial.iterdir(), partial]:
                _sync(path)
        if target.exists():
            target.rename(old)
        partial.rename(target)
        _sync(target.parent)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    shutil.rmtree(old, ignore_errors=True)


@contextlib.contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Yield a temporary folder inside `parent`. Those that killed jobs left there are removed first."""
    parent.mkdir(parents=True, exist_ok=True)
    for leftover in parent.glob(f"{_SCRATCH_PREFIX}*"):
        with contextlib.suppress(OSError), _in_use(leftover, fcntl.LOCK_EX | fcntl.LOCK_NB):
            shutil.rmtree(leftover)
    with (
        tempfile.TemporaryDirectory(prefix=_SCRATCH_PREFIX, dir=parent) as name,
        contextlib.ExitStack() as stack,
    ):
        with contextlib.suppress(OSError):  # where there are no locks, no job can take this one either
            stack.enter_context(_in_use(Path(name), fcntl.LOCK_EX))
        yield Path(name)


@contextlib.contextmanager
def _in_use(folder: Path, operation: int) -> Iterator[None]:
    """Hold the lock that shows a scratch folder to be in use."""
    with (folder / ".lock").open("a") as file:
        fcntl.flock(file, operation)
        yield


def remove_folder(folder: Path) -> None:
    """Delete a folder so that a crash never leaves half of it under its own name."""
    renamed = _hidden_sibling(folder, "partial")
    shutil.rmtree(renamed, ignore_errors=True)
    shutil.rmtree(folder.rename(renamed))


@contextlib.contextmanager
def locked(target: Path, *, wait: bool) -> Iterator[None]:
    """Hold a lock file next to `target`. If another process has it, wait or raise BlockingIOError."""
    path = _hidden_sibling(target.resolve(), "lock")
    path.parent.mkdir(parents=True, exist_ok=True)
    while True:
        with path.open("a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if not wait:
                    raise
                logger.info(f"Waiting for another job that is writing {target}")
                fcntl.flock(file, fcntl.LOCK_EX)
            except OSError as error:
                if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
                    raise
                logger.warning(f"This file system has no locks. Keep other jobs away from {target}.")
            if not (path.exists() and os.path.samestat(path.stat(), os.fstat(file.fileno()))):
                continue  # its last holder removed the file while we waited
            try:
                yield
            finally:
                path.unlink(missing_ok=True)
            return
