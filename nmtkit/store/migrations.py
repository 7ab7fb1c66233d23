"""The steps that bring a stored document from each released version to the next.

A migration changes the document in memory as it is read. Stored files are never rewritten.
"""

from collections.abc import Callable
from typing import Any

Migration = Callable[[dict[str, Any]], dict[str, Any]]

MIGRATIONS: dict[str, list[Migration]] = {
    "data": [],
    "model": [],
    "checkpoint": [],
    "run": [],
    "export": [],
}
"""For each format, the step from version 1 to 2, then from 2 to 3, and so on."""
