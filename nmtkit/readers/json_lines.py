"""Parallel text as JSON Lines: {"translation": {"de": ..., "en": ...}}, or the same without the wrapping."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from nmtkit.errors import InputError, option
from nmtkit.readers.columns import find_columns


def _fields(record: Any) -> dict[str, Any]:
    if isinstance(record, list) and all(isinstance(one, str) for one in record):
        return {str(number): one for number, one in enumerate(record, 1)}
    if not isinstance(record, dict):
        raise ValueError("it is not an object. JSON Lines has one on each line, with no list around them")
    inner = record.get("translation")
    if not isinstance(inner, dict):
        return record
    return {key: value for key, value in record.items() if value is not inner} | inner


def _text(value: Any, key: str) -> str:
    if isinstance(value, bool) or not isinstance(value, str | None):
        raise ValueError(f"{key!r:.40} is not text")
    return (value or "").encode().decode()  # encoding refuses half of a surrogate pair


def read_json_lines(
    lines: Iterable[str], name: str, languages: tuple[str, str], columns: Sequence[str] | None
) -> Iterator[tuple[str, str]]:
    keys: list[str] = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            fields = _fields(json.loads(line, strict=False))
            keys = keys or _keys(list(fields), languages, columns)
            if missing := [key for key in keys if key not in fields]:
                raise ValueError(f"it has no {missing[0]!r:.40}, as the lines before it have")
            yield _text(fields[keys[0]], keys[0]), _text(fields[keys[1]], keys[1])
        except json.JSONDecodeError as error:
            raise InputError(
                f"{name}, line {number}: {error.msg}, at column {error.colno}. "
                "JSON Lines has a whole object on each line."
            ) from None
        except ValueError as error:
            raise InputError(f"{name}, line {number}: {error}.") from None
        except RecursionError:
            raise InputError(f"{name}, line {number}: it is nested too deeply.") from None


def _keys(names: list[str], languages: tuple[str, str], columns: Sequence[str] | None) -> list[str]:
    indices = find_columns(names, languages, columns)
    if indices is None and names == ["1", "2"] and not columns:
        indices = [0, 1]
    if indices is None and columns and all(map(str.isdecimal, columns)):
        indices = [int(column) - 1 for column in columns]
    if indices is None or max(indices) >= len(names):
        raise ValueError(
            f"it has no {' and '.join(columns or languages)}, but {', '.join(names) or 'no key':.200}. "
            f"Name two keys with {option('columns')}"
        )
    return [names[index] for index in indices]
