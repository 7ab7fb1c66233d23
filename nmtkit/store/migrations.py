"""The steps that bring a stored document from each released version to the next.

A migration changes the document in memory as it is read. Stored files are never rewritten.
"""

from collections.abc import Callable
from typing import Any

Migration = Callable[[dict[str, Any]], dict[str, Any]]


def _add_directions(document: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had one pair of languages. Its decoder started with id 1, and both sides ended with id 2."""
    languages = {"source": document.pop("source"), "target": document.pop("target")}
    template = {"source_prefix": [], "source_suffix": [2], "target_prefix": [1], "end": 2}
    return document | {"directions": [languages | template], "language_tokens": {}}


def _upgrade_model(model: dict[str, Any]) -> dict[str, Any]:
    return {"task": "translate", "banned": [], "origin": None} | _add_directions(model)


def _allow_no_break_spaces(document: dict[str, Any]) -> dict[str, Any]:
    """Version 2 lets a vocabulary keep no-break spaces. One of version 1 lacks that key, so it folds them.

    The new version number stops an older nmtkit, which would ignore the key.
    """
    return document


MIGRATIONS: dict[str, list[Migration]] = {
    "data": [_allow_no_break_spaces],
    "model": [_upgrade_model],
    "checkpoint": [],
    "run": [],
    "export": [_add_directions],
}
"""For each format, the step from version 1 to 2, then from 2 to 3, and so on."""
