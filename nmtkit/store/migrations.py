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


def _add_invisible_characters(model: dict[str, Any]) -> dict[str, Any]:
    """Version 2 did not record them. Version 3 also has more keys in `search`, which have defaults."""
    return model | {"invisible_in_sources": None}


def _unchanged(document: dict[str, Any]) -> dict[str, Any]:
    return document


def _keep_held_out_pairs(recipe: dict[str, Any]) -> dict[str, Any]:
    """Version 1 kept the user's training pairs that share a held-out sentence, except in fine-tuning."""
    was_dropping = str(recipe.get("data.drop_held_out")).lower() == "true" or recipe.get("data.vocab_from")
    return recipe | {"data.keep_held_out": True} if recipe.get("data.train") and not was_dropping else recipe


RECIPE_MIGRATIONS: list[Migration] = [_keep_held_out_pairs]
"""The steps for a run's recipe.yaml, whose version is the run's. A step gets the values by dotted key.

Applying a step twice must do no harm, since the recipe and the run's version are written one after the other.
"""

MIGRATIONS: dict[str, list[Migration]] = {
    # Version 2 lets a vocabulary keep no-break spaces. An older nmtkit would ignore the key that says so.
    "data": [_unchanged],
    "model": [_upgrade_model, _add_invisible_characters],
    "checkpoint": [],
    "run": [_unchanged for _ in RECIPE_MIGRATIONS],
    "export": [_add_directions],
    "glossary": [_unchanged],
}
"""For each format, the step from version 1 to 2, then from 2 to 3, and so on."""

UNSTAMPED_AT_FIRST = ("glossary",)
"""The formats whose version 1 has neither `format` nor `format_version`."""
