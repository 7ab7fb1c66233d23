"""The answers of a job, saved one by one, so that a stopped job asks for none of them again."""

import contextlib
import json
import os
import threading
from pathlib import Path

from nmtkit.translation.llm.client import Answer


class Journal:
    """A file of JSON lines that only its owner can read. Threads may share it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._earlier: dict[str, Answer] = {}
        for line in path.read_bytes().splitlines() if path.exists() else ():
            with contextlib.suppress(ValueError, TypeError):  # a killed job may have written half of it
                key, *fields = json.loads(line)
                self._earlier[key] = Answer(*fields)

    def get(self, key: str) -> Answer | None:
        return self._earlier.get(key)

    def add(self, key: str, answer: Answer) -> None:
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW
        with self._lock, os.fdopen(os.open(self._path, flags, 0o600), "a") as file:
            file.write("\n" + json.dumps([key, *answer]))
