"""Java's `.properties` files. A string with an argument such as `{0}` follows MessageFormat."""

import functools
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from nmtkit.formats.document import Document, Source
from nmtkit.formats.strings.catalog import Catalog, Syntax, Writer
from nmtkit.formats.strings.codes import joined_surrogates
from nmtkit.text.segment import Context, Segment, Span

_ESCAPE = r"\\(?:\r?\n[ \t\f]*+|.|\Z)"
_LINE = re.compile(
    rf"""[ \t\f\r\n]*+(?:[#!](?P<comment>[^\r\n]*+)
    | (?=.)(?P<key>(?:[^\\=:\s]|{_ESCAPE})*+)[ \t\f]*+[=:]?[ \t\f]*+(?P<value>(?:[^\\\r\n]|{_ESCAPE})*+))""",
    re.VERBOSE | re.ASCII,
)
_ESCAPED = re.compile(rf"\\u(?P<code>[0-9a-fA-F]{{4}})|{_ESCAPE}")
_CHARACTERS = {"t": "\t", "n": "\n", "r": "\r", "f": "\f"}
_WRITTEN = {"\\": "\\\\"} | {character: f"\\{letter}" for letter, character in _CHARACTERS.items()}
_ARGUMENT = re.compile(r"\{\d++[,}]")


def _entries(text: str) -> Iterator[tuple[str, Span, str]]:
    """Each key, with the span of its value, and the comment on the line above."""
    note = ""
    for line in _LINE.finditer(text):
        if line["comment"] is None:
            is_adjacent = text.count("\n", line.start(), line.start("key")) == 1
            yield _unescape(line["key"]), Span(*line.span("value")), note if is_adjacent else ""
        note = (line["comment"] or "").strip()


def outline(source: Source) -> Counter[object]:
    """The keys."""
    return Counter(key for key, _, _ in _entries(source.decode().text))


def read(source: Source) -> Document:
    file = source.decode()
    catalog = Catalog(file.text, source)
    # Java reads a file as UTF-8 or as Latin-1, depending on the class and the version. Escapes suit both.
    is_escaped = file.text.isascii() or not file.encoding.lower().startswith("utf")

    def write(writer: Writer, span: Span, translations: Sequence[Segment]) -> str:
        translation = writer(translations)
        raw = span.of(file.text)
        return raw if translation == _unescape(raw) else _escape(translation, is_escaped)

    for key, span, note in _entries(file.text):
        text = _unescape(span.of(file.text))
        entities = {"'": "''"} if _ARGUMENT.search(text) else {}
        writer = catalog.add(
            text, span.start, None, Syntax(entities=entities, context=Context("", key, note))
        )
        catalog.replace(span, functools.partial(write, writer, span))
        catalog.end_unit(key, text, [span])
    return catalog.document(lambda text: file.encode(text, file.encoding, "backslashreplace"))


def _unescape(raw: str) -> str:
    def replace(found: re.Match[str]) -> str:
        if found["code"]:
            return chr(int(found["code"], 16))
        character = found[0][1:2]
        return "" if character in "\r\n" else _CHARACTERS.get(character, character)

    return joined_surrogates(_ESCAPED.sub(replace, raw))


def _escape(text: str, is_escaped: bool) -> str:
    def written(character: str) -> str:
        if character in _WRITTEN or character.isascii() or not is_escaped:
            return _WRITTEN.get(character, character)
        digits = character.encode("utf-16-be").hex()
        return "".join(f"\\u{digits[start : start + 4]}" for start in range(0, len(digits), 4))

    return ("\\" if text.startswith((" ", "=", ":")) else "") + "".join(map(written, text))
