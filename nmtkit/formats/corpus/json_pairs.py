"""Parallel text as JSON or JSON Lines. The objects that hold the two sides may lie at any depth."""

import contextlib
import functools
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from nmtkit.errors import InputError, MissingLanguageError, option, suggest
from nmtkit.formats.corpus.labels import known_language
from nmtkit.formats.corpus.tables.columns import Wanted, find_columns
from nmtkit.formats.lines import MAX_LINE_CHARACTERS, lines_of, whole_text
from nmtkit.system.log import logger

Pair = tuple[str, str]

_DECODER = json.JSONDecoder(strict=False)
_SPACE = re.compile(r"[\s\ufeff]*")
_TEXT_KEYS = ("text", "sentence", "content")
_SPLITS = ("train", "dev", "valid", "validation", "test")


def read_json(chunks: Iterator[str], name: str, wanted: Wanted) -> Iterator[Pair]:
    start = ""
    while len(start) <= 2 * MAX_LINE_CHARACTERS and (chunk := next(chunks, None)) is not None:
        start += chunk
    chunks = itertools.chain([start], chunks)
    if _is_json_lines(start):
        if wanted.part:
            raise InputError(f"{name} is JSON Lines, so it has no part {wanted.part!r}.")
        return _read_values(_values_by_line(lines_of(chunks, name), name), name, wanted)
    values = _values_in(whole_text(chunks, name), name)
    return _read_values(((line, _choose_part(one, name, wanted.part)) for line, one in values), name, wanted)


def _is_json_lines(start: str) -> bool:
    """Whether the first line is a whole value, and more lines follow."""
    first, _, rest = start.lstrip("\ufeff \t\r\n").partition("\n")
    with contextlib.suppress(ValueError, RecursionError):
        _DECODER.decode(first)
        return bool(rest.strip())
    return False


def _error_at(name: str, line: int, error: Exception) -> InputError:
    if isinstance(error, json.JSONDecodeError):
        return InputError(f"{name}, line {line + error.lineno - 1}: {error.msg}, at column {error.colno}.")
    cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
    return InputError(f"{name}, line {line}: {cause}.")


def _values_by_line(lines: Iterable[str], name: str) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                yield number, _DECODER.decode(line)
        except (ValueError, RecursionError) as error:
            raise _error_at(name, number, error) from None


def _values_in(text: str, name: str) -> Iterator[tuple[int, Any]]:
    """Each value after the line that it starts on. Some tools write several, one after another."""
    line = 1
    start = end = 0
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        line += text.count("\n", start, space.end())
        start = space.end()
        try:
            value, end = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise _error_at(name, 1, error) from None
        yield line, value


def _choose_part(value: Any, name: str, part: str) -> Any:
    """The key that the user named. Training and test sets are never run together."""
    keys = list(value) if isinstance(value, dict) else []
    if part and part not in keys:
        raise InputError(f"{name} has no key {part!r}. {suggest(part, keys[:20])}")
    splits = [key for key in keys if key.lower() in _SPLITS and isinstance(value[key], list | dict)]
    if not part and len(splits) > 1:
        raise InputError(f"{name} holds the sets {', '.join(splits)}. Name one, as in {name}/{splits[0]}")
    return value[part] if part else value


def _read_values(values: Iterator[tuple[int, Any]], name: str, wanted: Wanted) -> Iterator[Pair]:
    search = _Search(wanted)
    keys: list[str] | None = None
    has_pairs = False
    for line, value in values:
        try:
            if not has_pairs:
                keys = search.keys_of_record(value)
            pairs = _sides(_fields(value), keys) if keys else search.pairs_in(value)
        except (ValueError, RecursionError) as error:
            raise _error_at(name, line, error) from None
        if not pairs and not has_pairs:
            raise _no_sides_error(value, f"{name}, line {line}", wanted)
        if not pairs:
            search.incomplete += 1
        has_pairs = True
        yield from pairs
    if search.incomplete:
        logger.warning(f"{name}: left out {search.incomplete:,} of its records, which lack a side.")


class _Search:
    """Finds the objects that have a key for each side."""

    def __init__(self, wanted: Wanted) -> None:
        self.incomplete = 0
        self._wanted = wanted
        self._keys_among = functools.lru_cache(self._find_keys)

    def keys_of_record(self, value: Any) -> list[str] | None:
        """The keys of the two sides, if the value is one record, and not a collection of them."""
        fields = _fields(value)
        keys = self._keys(fields)
        if keys is None and (indices := self._wanted.indices) and max(indices) < len(fields):
            keys = [list(fields)[index] for index in indices]
        if keys is None and list(fields) == ["1", "2"] and not self._wanted.columns:
            keys = ["1", "2"]
        # {"source": "en", "target": "de", "pairs": [...]} only describes what it holds.
        if keys and all(isinstance(fields[key], str) and len(fields[key]) < 12 for key in keys):
            others = [one for key, one in fields.items() if key not in keys and isinstance(one, list)]
            if any(known_language(fields[key]) for key in keys) and any(map(self.pairs_in, others)):
                return None
        return keys

    def pairs_in(self, value: Any) -> list[Pair]:
        """The pairs of the records inside a list or an object."""
        if isinstance(value, list):
            found = [self._pairs_of(item) for item in value if isinstance(item, list | dict)]
            if any(found):
                self.incomplete += found.count([])
            return list(itertools.chain.from_iterable(found))
        if not isinstance(value, dict):
            return []
        listed = [self.pairs_in(one) for one in value.values() if isinstance(one, list)]
        nested = [self._pairs_of(one) for one in value.values() if isinstance(one, dict)]
        if any(listed):  # beside a list of records, a lone record is metadata
            nested = [pairs for pairs in nested if len(pairs) > 1]
        return list(itertools.chain(*listed, *nested))

    def _pairs_of(self, value: Any) -> list[Pair]:
        keys = self.keys_of_record(value)
        return _sides(_fields(value), keys) if keys else self.pairs_in(value)

    def _keys(self, fields: dict[str, Any]) -> list[str] | None:
        names = tuple(fields)
        if "id" in fields and str(fields["id"]).isdecimal() and not self._wanted.columns:  # not Indonesian
            names = tuple(name for name in names if name != "id")
        return self._keys_among(names)

    def _find_keys(self, names: tuple[str, ...]) -> list[str] | None:
        indices = find_columns(names, self._wanted.languages, self._wanted.columns)
        return [names[index] for index in indices] if indices else None


def _fields(record: Any) -> dict[str, Any]:
    """A record's values by name. Those of Hugging Face's `translation` object count as its own."""
    if isinstance(record, list) and all(isinstance(one, str) for one in record):
        return {str(number): one for number, one in enumerate(record, 1)}
    if not isinstance(record, dict):
        return {}
    inner = record.get("translation")
    if not isinstance(inner, dict):
        return record
    return {key: value for key, value in record.items() if value is not inner} | inner


def _sides(fields: dict[str, Any], keys: list[str]) -> list[Pair]:
    if missing := [key for key in keys if key not in fields]:
        raise ValueError(f"it has no {missing[0]!r:.40}, as the lines before it have")
    return _pair_up(fields[keys[0]], fields[keys[1]], keys)


def _pair_up(left: Any, right: Any, keys: list[str]) -> list[Pair]:
    """The two sides may be texts, or lists or objects of the same shape."""
    if isinstance(left, dict) and isinstance(right, dict):
        shared = [key for key in left if key in right]
        text_keys = [key for key in shared if key in _TEXT_KEYS] if len(left) < 10 else []
        children = [(left[key], right[key]) for key in text_keys[:1] or shared]
    elif isinstance(left, list) and isinstance(right, list):
        if len(left) != len(right):
            raise ValueError(
                f"{keys[0]!r:.40} has {len(left):,} texts but {keys[1]!r:.40} has {len(right):,}"
            )
        children = list(zip(left, right, strict=True))
    else:
        return [(_text(left, keys[0]), _text(right, keys[1]))]
    return [pair for child in children for pair in _pair_up(*child, keys)]


def _text(value: Any, key: str) -> str:
    if not isinstance(value, str | None):
        raise ValueError(f"{key!r:.40} is not text")
    return (value or "").encode().decode()  # encoding refuses half of a surrogate pair


def _no_sides_error(value: Any, location: str, wanted: Wanted) -> InputError:
    return (InputError if wanted.columns else MissingLanguageError)(
        f"{location}: it has no {' and '.join(wanted.columns or wanted.languages)}, "
        f"but {', '.join(dict.fromkeys(_first_keys(value, 5))) or 'no key':.200}. "
        f"Name two keys with {option('columns')}."
    )


def _first_keys(value: Any, depth: int) -> Iterator[str]:
    if depth and isinstance(value, list) and value:
        yield from _first_keys(value[0], depth - 1)
    elif depth and isinstance(value, dict):
        for key, child in itertools.islice(value.items(), 20):
            yield key
            yield from _first_keys(child, depth - 1)
