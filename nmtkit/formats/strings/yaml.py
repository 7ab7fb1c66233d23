"""YAML string files, as Rails, Symfony and Hugo have them. Comments, anchors and the layout stay."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import yaml

from nmtkit.errors import InputError
from nmtkit.formats.document import Document, Source
from nmtkit.formats.strings.catalog import Catalog, require_language
from nmtkit.formats.strings.plurals import CATEGORIES
from nmtkit.formats.strings.tree import Tree, Value
from nmtkit.formats.syntax.yaml import reporting_faults
from nmtkit.languages import is_two_letter_code, web_tag
from nmtkit.text.segment import Span

_MAX_DEPTH = 100
_STRING_TAG = "tag:yaml.org,2002:str"
_PROPERTIES = re.compile(r"(?:[&!]\S*+\s*+(?:#[^\n]*+\s*+)*+)*+")  # an anchor and a tag
_SAFE_WITHOUT_QUOTES = re.compile(r"[^\W\d_][^,\[\]{}#:?]++")  # even inside [ ] or { }
_LANGUAGE_KEY = re.compile(r"([a-z]{2})(?:[-_](?:[A-Z]{2}|[A-Z][a-z]{3}|\d{3}))*")


class _Scalars(NamedTuple):
    values: list[Value]
    top_keys: list[tuple[str, Span]]
    """Those that hold a mapping. Any other entry at the top has an empty name."""


class _YamlTree(Tree):
    plural_key = re.compile(rf"(?P<stem>(?:.*_)?)(?P<category>{'|'.join(CATEGORIES)})")

    def written(self, value: Value, text: str) -> str:
        """The text in the style of its source, if it reads back the same. Otherwise in double quotes."""
        raw = value.span.of(self.catalog.text)
        candidate = None
        if raw.startswith("'") and "\n" not in text:
            candidate = "'" + text.replace("'", "''") + "'"
        elif found := re.match(r"([|>][-+]?(?:[ \t][^\r\n]*)?\r?\n)( +)(?=\S)", raw):
            lines = text.rstrip("\n")
            if raw.startswith(">"):
                lines = re.sub("\n+", "\\g<0>\n", lines)
            candidate = found[1] + self.catalog.newline.join(
                line and found[2] + line for line in lines.split("\n")
            )
        elif raw[0] not in '"|>' and _SAFE_WITHOUT_QUOTES.fullmatch(text) and "\n" not in text:
            candidate = text
        with contextlib.suppress(yaml.YAMLError):
            if candidate and yaml.safe_load(f"key: {candidate}\n") == {"key": text}:
                return candidate
        return _quoted(text)

    def around_sibling(self, value: Value, key: str) -> tuple[str, str]:
        text = self.catalog.text
        is_in_braces = text[value.span.end : value.span.end + 200].lstrip().startswith((",", "}"))
        column = value.key_span.start - text.rfind("\n", 0, value.key_span.start) - 1
        name = key if re.fullmatch(r"\w+", key) else _quoted(key)
        return f"{name}: ", ", " if is_in_braces else self.catalog.newline + " " * column


def _quoted(text: str) -> str:
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=float("inf")).rstrip("\n")


def outline(source: Source) -> Counter[object]:
    scalars = _read_scalars(source.decode("utf-8").text)
    return _YamlTree.outline(_under_language(scalars, source))


def read(source: Source) -> Document:
    file = source.decode("utf-8")
    scalars = _read_scalars(file.text)
    catalog = Catalog(file.text, source)
    if language := _language_key(scalars, source):
        name, span = language
        require_language("language", name, source.source_language, source.target_language)
        tag = web_tag(source.target_language)
        catalog.replace(span, tag if yaml.safe_load(tag) == tag else _quoted(tag))  # `no` would read as false
    values = _under_language(scalars, source)
    tree = _YamlTree(catalog, values)
    for value in values:
        if value.is_prose:
            tree.translate(value)
        else:
            tree.copy(value)
    return catalog.document(file.encode, _quoted)


def _language_key(scalars: _Scalars, source: Source) -> tuple[str, Span] | None:
    """Rails puts all the strings under the name of their language."""
    if len(scalars.top_keys) != 1:
        return None
    name, _ = scalars.top_keys[0]
    found = _LANGUAGE_KEY.fullmatch(name)
    is_language = name in map(web_tag, source.languages) or (found and is_two_letter_code(found[1]))
    return scalars.top_keys[0] if is_language else None


def _under_language(scalars: _Scalars, source: Source) -> list[Value]:
    if not _language_key(scalars, source):
        return scalars.values
    return [value._replace(path=value.path[1:]) for value in scalars.values]


def _span(text: str, event: yaml.Event) -> Span:
    """That of a scalar, without its anchor, its tag, or the line ends after a block."""
    assert event.start_mark and event.end_mark
    properties = _PROPERTIES.match(text, event.start_mark.index, event.end_mark.index)
    assert properties
    return Span(properties.end(), event.end_mark.index).stripped(text)


def _is_string(event: yaml.ScalarEvent) -> bool:
    if event.style or event.tag:
        return event.tag in (None, "!", _STRING_TAG)
    tag = yaml.resolver.Resolver().resolve(yaml.ScalarNode, event.value, (True, False))
    # Ruby reads :name as a symbol. Symfony and Hugo read Yes and No as words.
    is_word = event.value in ("Yes", "No", "On", "Off")
    return is_word or (tag == _STRING_TAG and not event.value.startswith(":"))


def _read_scalars(text: str) -> _Scalars:
    """Aliases are not followed, so each string is found once, where it is written."""
    scalars = _Scalars([], [])
    events: Iterator[yaml.Event] = yaml.parse(text, yaml.BaseLoader)

    def visit(event: yaml.Event, path: tuple[str, ...], key_span: Span) -> None:
        if len(path) > _MAX_DEPTH:
            raise InputError(f"It is nested over {_MAX_DEPTH} deep.")
        if isinstance(event, yaml.ScalarEvent):
            if not path and event.value:
                raise InputError("It is not a file of strings: it has neither a mapping nor a list.")
            if (span := _span(text, event)).size:
                scalars.values.append(Value(path, key_span, span, event.value, _is_string(event)))
        elif isinstance(event, yaml.SequenceStartEvent):
            while not isinstance(item := next(events), yaml.SequenceEndEvent):
                visit(item, (*path, ""), key_span)
        elif isinstance(event, yaml.MappingStartEvent):
            while not isinstance(key := next(events), yaml.MappingEndEvent):
                if isinstance(key, yaml.CollectionStartEvent):
                    raise InputError("It has a key that is a list or a mapping, and not a name.")
                name = key.value if isinstance(key, yaml.ScalarEvent) else "*"
                value = next(events)
                if not path:
                    holds_mapping = isinstance(value, yaml.MappingStartEvent)
                    scalars.top_keys.append((name if holds_mapping else "", _span(text, key)))
                visit(value, (*path, name), _span(text, key))

    with reporting_faults(text, "It is not valid YAML"):
        for event in events:
            visit(event, (), Span(0, 0))
    return scalars
