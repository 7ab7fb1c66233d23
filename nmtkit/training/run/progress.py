"""The record of the stages that come before a run's own training."""

import json
import time
from pathlib import Path
from typing import Any

from nmtkit.errors import InputError, option
from nmtkit.system.files import write_atomically

PROGRESS_FILE = "progress.json"


class Progress:
    """What the stages were begun with, and the time that they have taken, over any number of stops."""

    def __init__(self, folder: Path, key: str | None, inputs: str, started: float) -> None:
        """`folder` is inside the run. `key` is a fingerprint of the `inputs`. None accepts any."""
        self._path = folder / PROGRESS_FILE
        saved: dict[str, Any] = (
            json.loads(self._path.read_bytes()) if self._path.exists() else {"key": key, "seconds": 0}
        )
        if key not in (None, saved["key"]):
            raise InputError(
                f"{folder.parent} was begun with another {inputs}. "
                f"For a new run, choose another {option('out')}."
            )
        self._key = saved["key"]
        self.seconds: float = saved["seconds"]
        self._clock = started

    def count_time(self) -> None:
        now = time.monotonic()
        self.seconds += now - self._clock
        self._clock = now
        write_atomically(self._path, json.dumps({"key": self._key, "seconds": self.seconds}))
