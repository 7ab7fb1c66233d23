"""JSON string files, and Flutter's ARB. Only values that are strings change."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from nmtkit.errors import InputError
from nmtkit.formats.document import Document, Source
from nmtkit.formats.strings.catalog import Catalog, Syntax, Writer, hides_count, require_language
from nmtkit.formats.strings.plurals import CATEGORIES, example_of
from nmtkit.languages import posix_tag
from nmtkit.text.segment import Context, Span

_MAX_DEPTH = 100
_TOKEN = re.compile(r'(?P<string>"(?:[^"\\]++|\\.)*+")(?P<colon>\s*+:)?|[{}\[\]]')
_PLURAL_KEY = re.compile(rf"(?P<stem>.*)_(?P<category>{'|'.join(CATEGORIES)})")  # i18next's
_TECHNICAL_KEY = re.compile(
    r"(?:\w+_|[a-z]\w*(?=[A-Z]))?(?i:id|key|type|kind|icon|icon_?name|class|classname|variant|component|colou?r|slug|href|url"
    r"|src|path|route|format|role|align|dir|lang|locale|action|method|target|layout|theme|mode|size|position)"
)
_IDENTIFIER = re.compile(r"[a-z]{2,}(?:[A-Z][a-z\d]+)+|#[\da-fA-F]{3,8}|[a-z]\w+(?:\.[a-z]\w+)+")
_TOO_DEEP = f"It is nested over {_MAX_DEPTH} deep."


class _Value(NamedTuple):
    path: tuple[str, ...]
    """The keys that lead to it. An array adds an empty one."""
    key_span: Span
    span: Span
    text: str


def outline(source: Source) -> Counter[object]:
    """The keys, but for those of plural forms."""
    text = source.decode("utf-8").text
    _check(text)
    values = list(_values(text))
    return Counter(value.path for value in values if not _PLURAL_KEY.fullmatch(value.path[-1]))


def read(source: Source) -> Document:
    file = source.decode("utf-8")
    text = file.text
    _check(text)
    catalog = Catalog(text, source.target_language)
    values = list(_values(text))
    texts = {value.path: value.text for value in values}
    paths = set(texts)
    message_key = _message_key(paths)
    is_ascii = text.isascii() and bool(re.search(r"\\u(?!00[0-7])", text))

    def add(value: _Value, category: str | None) -> Writer:
        count = example_of(category, source.target_language) if category else None
        # ARB has the description under @key. FormatJS and browser extensions have it beside the message.
        note = texts.get((value.path[0] if message_key else f"@{value.path[0]}", "description"), "")
        context = Context(key=".".join(value.path), note=note)
        writer = catalog.add(value.text, value.span.start, count, Syntax(context=context))
        return lambda translations: (
            value.span.of(text)
            if (written := writer(translations)) == json.loads(value.span.of(text))
            else json.dumps(written, ensure_ascii=is_ascii)
        )

    for value in values:
        if value.path == ("@@locale",):
            require_language("locale", value.text, source.source_language, source.target_language)
            catalog.replace(value.span, json.dumps(posix_tag(source.target_language)))
        if value.path[0].startswith("@") or value.path[0] == "$schema" or _is_identifier(value):
            continue
        if message_key and value.path[1:] != (message_key,):
            continue
        plural = _PLURAL_KEY.fullmatch(value.path[-1])
        present = {
            form for form in CATEGORIES if plural and (*value.path[:-1], f"{plural['stem']}_{form}") in paths
        }
        shows_count = bool(re.search(r"\{\{\s*count\b", value.text))
        category = plural["category"] if plural and "other" in present else None
        if plural and category == "one" and catalog.is_singular_wide:
            several = texts[(*value.path[:-1], f"{plural['stem']}_other")]
            value = value._replace(text=several) if hides_count(value.text, several) else value
        catalog.replace(value.span, add(value, category))
        if plural and category == "other":
            # The forms that only the target language has are put before this one, and translated from it.
            here = Span(value.key_span.start, value.key_span.start)
            colon = text[value.key_span.end : value.span.start]
            for missing in catalog.missing_forms(present, shows_count=shows_count):
                catalog.replace(
                    here, json.dumps(f"{plural['stem']}_{missing}", ensure_ascii=is_ascii) + colon
                )
                catalog.replace(here, add(value, missing))
                catalog.replace(here, "," + catalog.space_before(here.start))
    return catalog.document(lambda written: file.encode(written, errors="backslashreplace"))


def _is_identifier(value: _Value) -> bool:
    """Whether a value is for a program to read, judging by its shape and by its key."""
    is_under_technical_key = _TECHNICAL_KEY.fullmatch(value.path[-1]) and re.fullmatch(
        r"[a-z][\w./:-]*", value.text
    )
    return bool(is_under_technical_key or _IDENTIFIER.fullmatch(value.text))


def _check(text: str) -> None:
    try:
        root = json.loads(text, parse_int=float)  # Python refuses an integer with thousands of digits
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        raise InputError(
            f"It is not valid JSON, at line {error.lineno}, column {error.colno}: {cause}."
        ) from None
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    if not isinstance(root, dict | list):
        raise InputError("It is not a file of strings: it has neither an object nor an array.")


def _values(text: str) -> Iterator[_Value]:
    """The strings of a valid JSON text that are not keys, in order."""
    path: list[str] = []
    key_span = Span(0, 0)
    for token in _TOKEN.finditer(text):
        if token["colon"]:
            path[-1] = json.loads(token["string"])
            key_span = Span(*token.span("string"))
        elif token["string"]:
            yield _Value(tuple(path), key_span, Span(*token.span()), json.loads(token[0]))
        elif token[0] in "}]":
            path.pop()
        elif len(path) < _MAX_DEPTH:
            path.append("")
        else:
            raise InputError(_TOO_DEEP)


def _message_key(paths: set[tuple[str, ...]]) -> str | None:
    """Browser extensions and FormatJS give each string an object, in which the rest is for its translator."""
    notes = {"description", "placeholders", "id", "meaning", "file"}
    for key in ("message", "defaultMessage"):
        if all(path[1:] and path[1] in {key, *notes} and (path[0], key) in paths for path in paths):
            return key
    return None
