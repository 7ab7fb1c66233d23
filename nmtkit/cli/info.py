"""`nmtkit info`: list what nmtkit ships, or describe a stored folder."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from nmtkit.cli.completion import recipe_names
from nmtkit.system.log import printable
from nmtkit.system.stdout import print_lines


def info(
    path: Annotated[
        str | None,
        Argument(
            metavar="[PATH]",
            help="A model, a name on the hub, a run or a prepared folder to describe, "
            "or the name of a shipped recipe to print.",
            autocompletion=recipe_names,
        ),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """List architectures, recipes and corpora, or describe a model, a run or prepared data."""
    from nmtkit.recipe.shipped import shipped_recipes
    from nmtkit.reports.info import catalogue, describe

    if path and not Path(path).exists() and (recipe := shipped_recipes().get(path)):
        text = recipe.read_text("utf-8")
        print_lines([json.dumps({"kind": "recipe", "text": text}) if as_json else text.rstrip()])
        return
    facts = describe(path) if path else catalogue()
    print_lines([json.dumps(facts)] if as_json else map(printable, _outline(facts)))


def _format_value(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(str, value)) or "none"
    if isinstance(value, dict):
        return ", ".join(f"{key} {_format_value(one)}" for key, one in value.items())
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{round(value, 2):,}" if abs(value) >= 0.01 else f"{value:.2g}"
    return str(value)


def _outline(facts: dict[str, Any], indent: str = "") -> Iterator[str]:
    width = max(map(len, facts), default=0)
    for key, value in facts.items():
        if isinstance(value, dict) and (not indent or any(isinstance(one, dict) for one in value.values())):
            yield indent + key
            yield from _outline(value, indent + "  ")
        elif value is not None:
            yield f"{indent}{key:{width}}  {_format_value(value)}".replace("\n", " ")
