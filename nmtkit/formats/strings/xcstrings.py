"""Xcode's string catalogs. Each string that lacks the target language gains it, marked for review."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from nmtkit.errors import InputError
from nmtkit.formats.document import Document, Source
from nmtkit.formats.strings.catalog import Catalog, Syntax, hides_count, require_language
from nmtkit.formats.strings.plurals import example_of
from nmtkit.formats.syntax.json import Node, parse_json
from nmtkit.languages import web_tag
from nmtkit.text.segment import Context, Segment, Span

_INDENT = "  "
_NOT_A_CATALOG = (
    'It is not a string catalog: it needs "sourceLanguage", and "strings" with an object for each.'
)


def _strings(text: str) -> tuple[str, list[Node]]:
    """The source language, and the entries."""
    root = parse_json(text)
    language, strings = root.get("sourceLanguage"), root.get("strings")
    if not (language and strings and text[language.span.start] == '"' and _is_object(text, strings)):
        raise InputError(_NOT_A_CATALOG)
    for entry in strings.children or ():
        if not (_is_object(text, entry) and _is_object(text, entry.get("localizations") or entry)):
            raise InputError(_NOT_A_CATALOG)
    return json.loads(language.span.of(text)), strings.children or []


def _is_object(text: str, node: Node) -> bool:
    return text[node.span.start] == "{"


def outline(source: Source) -> Counter[object]:
    """The keys."""
    return Counter(entry.key for entry in _strings(source.decode("utf-8").text)[1])


def read(source: Source) -> Document:
    file = source.decode("utf-8")
    language, entries = _strings(file.text)
    require_language("source language", language, source.source_language)
    catalog = Catalog(file.text, source)
    for entry in entries:
        _add_entry(catalog, entry, language, web_tag(source.target_language))
    return catalog.document(lambda written: file.encode(written, errors="backslashreplace"))


def _texts(value: object) -> Iterator[str]:
    """All the strings of a localization."""
    for key, child in value.items() if isinstance(value, dict) else ():
        if key == "value" and isinstance(child, str):
            yield child
        elif key == "values" and isinstance(child, list):
            yield from map(str, child)
        else:
            yield from _texts(child)


def _add_entry(catalog: Catalog, entry: Node, source: str, target: str) -> None:
    fields = json.loads(entry.span.of(catalog.text))
    if fields.get("shouldTranslate") is False or not entry.key:
        return
    known = fields.get("localizations", {})
    original = known.get(source) or {"stringUnit": {"state": "new", "value": entry.key}}
    localizations = entry.get("localizations")
    existing = localizations and localizations.get(target)
    text = "\n".join(_texts(known.get(target)))
    if not text.strip():
        context = Context(key=entry.key, note=str(fields.get("comment", "")))
        translated = _with_writers(catalog, original, entry.span.start, Syntax(context=context), None)
        if existing:
            _write(catalog, existing.span, translated, depth=4)
        elif localizations:
            _add_member(catalog, localizations, target, translated, depth=4)
        else:
            _add_member(catalog, entry, "localizations", {target: translated}, depth=3)
    catalog.end_unit(
        entry.key,
        text,
        [existing.span] if existing else [],
        shape="" if original == {"stringUnit": original.get("stringUnit")} else "other",
        source="\n".join(_texts(original)),
    )


def _with_writers(catalog: Catalog, value: Any, offset: int, syntax: Syntax, count: int | None) -> Any:
    """A copy of a localization, with the target's plural forms, and with a writer for each string."""
    if not isinstance(value, dict):
        return value
    copy: dict[str, Any] = {}
    for key, child in value.items():
        if key == "state":
            copy[key] = "needs_review"
        elif key == "value" and isinstance(child, str):
            copy[key] = catalog.add(child, offset, count, syntax)
        elif key == "values" and isinstance(child, list):
            copy[key] = [catalog.add(str(text), offset, count, syntax) for text in child]
        elif key == "plural" and isinstance(child, dict) and "other" in child:
            copy[key] = {
                form: _with_writers(catalog, variant, offset, syntax, example_of(form, catalog.language))
                for form, variant in sorted(_all_forms(catalog, child).items())
            }
        else:
            copy[key] = _with_writers(catalog, child, offset, syntax, count)
    return copy


def _all_forms(catalog: Catalog, forms: dict[str, Any]) -> dict[str, Any]:
    singular, several = ("".join(_texts(forms.get(form))) for form in ("one", "other"))
    missing = catalog.missing_forms(set(forms), shows_count="%" in several)
    if singular and catalog.is_singular_wide and hides_count(singular, several):
        missing.append("one")
    return forms | dict.fromkeys(missing, forms["other"])


def _add_member(catalog: Catalog, parent: Node, key: str, value: object, depth: int) -> None:
    """Xcode sorts the members of an object, and would move one that is out of place."""
    line = catalog.newline + _INDENT * depth
    members = parent.children or []
    following = next((member for member in members if member.key > key), None)
    if following:
        offset, before, after = following.key_span.start, "", "," + line
    elif members:
        offset, before, after = members[-1].span.end, "," + line, ""
    else:
        offset, before, after = parent.span.end - 1, line, line.removesuffix(_INDENT)
        catalog.replace(Span(parent.span.start + 1, offset), "")
    here = Span(offset, offset)
    catalog.replace(here, f"{before}{json.dumps(key)} : ")
    _write(catalog, here, value, depth)
    catalog.replace(here, after)


def _write(catalog: Catalog, span: Span, value: object, depth: int) -> None:
    def write(translations: Sequence[Segment]) -> str:
        written = json.dumps(
            value,
            ensure_ascii=False,
            indent=_INDENT,
            separators=(",", " : "),
            default=lambda writer: writer(translations),
        )
        return written.replace("\n", catalog.newline + _INDENT * depth)

    catalog.replace(span, write)
