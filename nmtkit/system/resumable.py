"""An output file that is written a block at a time, and appears under its name only when it is whole."""

import contextlib
import json
import os
from collections.abc import Callable
from pathlib import Path

from nmtkit.system.compression import compressed
from nmtkit.system.files import copy_permissions, create_private_as, write_atomically, writing_to


class ResumableFile:
    """Two hidden files beside the target hold what has been written, and a record of how much that is.

    `key` names all that the content depends on. Earlier work is taken up only if its key is the same.
    The caller holds the target's lock.
    """

    def __init__(self, target: Path, key: str | None) -> None:
        self._target = target
        self._key = key
        self._unfinished = target.with_name(f".{target.name}.unfinished")
        self._record = target.with_name(f".{target.name}.progress")
        self._size = 0
        self.lines = 0
        """How many of the input's lines are done."""
        self.warnings = 0
        """How many those lines gave."""
        self.is_finished = False
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):  # then it starts again
            self._take_up(json.loads(self._record.read_bytes()))
        self.replaces_other_work = not self._size and self._unfinished.exists() and self._record.exists()

    def _take_up(self, record: dict[str, int | str | None]) -> None:
        if self._key is None or record["key"] != self._key:
            return
        if record["finished_at"] is not None and not self._unfinished.exists():
            self.is_finished = self._target.stat().st_mtime_ns == record["finished_at"]
            self.warnings = int(record.get("warnings") or 0) if self.is_finished else 0
            return
        size, lines = record["size"], record["lines"]
        if isinstance(size, int) and isinstance(lines, int) and 0 < size <= self._unfinished.stat().st_size:
            self._size = size
            self.lines = lines
            self.warnings = int(record.get("warnings") or 0)

    def _save_record(self, finished_at: int | None = None) -> None:
        record = {"key": self._key, "lines": self.lines, "size": self._size, "finished_at": finished_at}
        write_atomically(self._record, json.dumps(record | {"warnings": self.warnings}))

    def append(self, content: bytes, lines: int, warnings: int = 0) -> None:
        """Add what so many more of the input's lines have given. `warnings` counts all so far."""
        if not self._size:
            self._record.unlink(missing_ok=True)
            create_private_as(self._target, self._unfinished)
        with writing_to(self._target), self._unfinished.open("ab") as file:
            file.truncate(self._size)  # a killed job may have written part of a block
            self._size += file.write(compressed(content, self._target.suffix.lower()))
            file.flush()
            os.fsync(file.fileno())
        self.lines += lines
        self.warnings = warnings
        self._save_record()

    def finish(self, check: Callable[[Path], None] = lambda _: None) -> None:
        """Give the file its name. `check` sees the whole file first. If it fails, the work is kept."""
        if not self._size:
            self.append(b"", 0, self.warnings)
        check(self._unfinished)
        copy_permissions(self._target, self._unfinished)
        self._save_record(finished_at=self._unfinished.stat().st_mtime_ns)
        self._unfinished.replace(self._target)
        self.is_finished = True

    def forget(self) -> None:
        """Remove the record of a finished file. Until then, a job that is started again skips the file."""
        self._record.unlink(missing_ok=True)
