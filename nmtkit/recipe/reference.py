"""The reference of a recipe's keys, in Markdown, generated from the schema."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from nmtkit.recipe.schema import DataSettings, TrainSettings
from nmtkit.settings import Settings
from nmtkit.store.search_settings import SearchSettings
from nmtkit.store.specs import PRESETS

_TYPES = {
    "integer": "integer",
    "number": "number",
    "string": "text",
    "boolean": "true or false",
    "array": "list",
    "object": "list",
}


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _value(value: Any) -> str:
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value)
    return f"`{text}`"


def _table(settings: type[Settings]) -> Iterator[str]:
    yield from ("", _row(["key", "value", "default", "meaning"]), _row(["---"] * 4))
    for key, declared in settings.model_json_schema()["properties"].items():
        kind, *others = declared.get("anyOf", [declared])
        values = ", ".join(map(_value, kind["enum"])) if "enum" in kind else _TYPES[kind["type"]]
        values += "".join(f", or {_value(other['const'])}" for other in others if "const" in other)
        yield _row([f"`{key}`", values, _value(declared.get("default")), declared["description"]])


def reference() -> Iterator[str]:
    yield from ("# Recipe keys", "", "This page is the output of `nmtkit train --keys`.", "")
    yield "`null` turns off an optional setting, such as `data.max_ratio`. Any other key gets its default."
    yield from ("", "## data")
    yield from _table(DataSettings)
    yield from ("", "## model", "", "`arch` names the architecture, by default `transformer-base`.")
    for config in dict.fromkeys(preset.spec for preset in PRESETS.values()):
        presets = {name: preset.values for name, preset in PRESETS.items() if preset.spec is config}
        yield from ("", f"### {', '.join(presets)}")
        yield from _table(config)
        if keys := [key for key in config.model_fields if any(key in preset for preset in presets.values())]:
            yield from ("", _row(["`arch`", *map(_value, keys)]), _row(["---"] * (len(keys) + 1)))
            for name, preset in presets.items():
                values = config(**preset).model_dump()
                yield _row([_value(name), *(str(values[key]) for key in keys)])
    for section, settings in (("train", TrainSettings), ("search", SearchSettings)):
        yield from ("", f"## {section}")
        yield from _table(settings)
