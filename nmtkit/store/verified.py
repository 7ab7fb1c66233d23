"""A record, in the user's cache, of the files that were verified and have not changed since."""

import contextlib
import time
from collections.abc import Mapping
from pathlib import Path

from nmtkit.system.files import cache_folder, fingerprint, member

# Some file systems keep times to two seconds, so a newer file could change again and keep its times.
_SETTLED_SECONDS = 2


class VerificationRecord:
    """The record for a folder's files as they are now. Without a usable cache, nothing is remembered.

    Writing to a file changes its ctime, which no program can set back.
    """

    def __init__(self, folder: Path, checksums: Mapping[str, str]) -> None:
        statuses = [member(folder, name).stat() for name in checksums]
        states = [(one.st_ino, one.st_size, one.st_mtime_ns, one.st_ctime_ns) for one in statuses]
        self._content = fingerprint([list(checksums.items()), states]).encode()
        self._is_settled = all(time.time() - one.st_ctime > _SETTLED_SECONDS for one in statuses)
        self._files = [str(folder.resolve()), *checksums]

    def _path(self) -> Path:
        """Raises RuntimeError for a user who has no home folder."""
        return cache_folder() / "verified" / fingerprint(self._files)[:32]

    def exists(self) -> bool:
        try:
            return self._path().read_bytes() == self._content
        except (OSError, RuntimeError):
            return False

    def save(self) -> None:
        if self._is_settled:
            with contextlib.suppress(OSError, RuntimeError):
                self._path().parent.mkdir(parents=True, exist_ok=True)
                self._path().write_bytes(self._content)
