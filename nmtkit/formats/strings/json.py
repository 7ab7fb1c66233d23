"""JSON string files, and Flutter's ARB. Only values that are strings change."""

import functools
import json
import re
from collections import Counter
from collections.abc import Iterator

from nmtkit.errors import InputError
from nmtkit.formats.document import Document, Source
from nmtkit.formats.strings.catalog import Catalog, require_language
from nmtkit.formats.strings.plurals import CATEGORIES
from nmtkit.formats.strings.tree import Tree, Value
from nmtkit.formats.syntax.json import Node, parse_json
from nmtkit.languages import posix_tag


class _JsonTree(Tree):
    plural_key = re.compile(rf"(?P<stem>.*_)(?P<category>{'|'.join(CATEGORIES)})")  # i18next's

    @functools.cached_property
    def _is_escaped(self) -> bool:
        """Whether the file writes all that is not ASCII as escapes."""
        return self.catalog.text.isascii() and bool(re.search(r"\\u(?!00[0-7])", self.catalog.text))

    def written(self, value: Value, text: str) -> str:
        return json.dumps(text, ensure_ascii=self._is_escaped)

    def around_sibling(self, value: Value, key: str) -> tuple[str, str]:
        colon = self.catalog.text[value.key_span.end : value.span.start]
        return self.written(value, key) + colon, "," + self.catalog.space_before(value.key_span.start)


def outline(source: Source) -> Counter[object]:
    return _JsonTree.outline(_values(source.decode("utf-8").text))


def read(source: Source) -> Document:
    file = source.decode("utf-8")
    values = _values(file.text)
    catalog = Catalog(file.text, source)
    tree = _JsonTree(catalog, values)
    message_key = _message_key(set(tree.texts))
    for value in values:
        first = value.path[0]
        if value.path == ("@@locale",):
            require_language("locale", value.text, source.source_language, source.target_language)
            catalog.replace(value.span, json.dumps(posix_tag(source.target_language)))
        if first.startswith("@") or first == "$schema" or (message_key and value.path[1:] != (message_key,)):
            continue
        if value.is_prose:
            # ARB has the description under @key. FormatJS and browser extensions have it beside the message.
            tree.translate(value, tree.texts.get((first if message_key else f"@{first}", "description"), ""))
        else:
            tree.copy(value)
    return catalog.document(lambda written: file.encode(written, errors="backslashreplace"))


def _values(text: str) -> list[Value]:
    def visit(parent: Node, path: tuple[str, ...]) -> Iterator[Value]:
        for node in parent.children or ():
            if node.children is not None:
                yield from visit(node, (*path, node.key))
                continue
            raw = node.span.of(text)
            is_string = raw.startswith('"')
            yield Value(
                (*path, node.key), node.key_span, node.span, json.loads(raw) if is_string else raw, is_string
            )

    root = parse_json(text)
    if root.children is None:
        raise InputError("It is not a file of strings: it has neither an object nor an array.")
    return list(visit(root, ()))


def _message_key(paths: set[tuple[str, ...]]) -> str | None:
    """Browser extensions and FormatJS give each string an object, in which the rest is for its translator."""
    notes = {"description", "placeholders", "id", "meaning", "file"}
    for key in ("message", "defaultMessage"):
        if all(path[1:] and path[1] in {key, *notes} and (path[0], key) in paths for path in paths):
            return key
    return None
