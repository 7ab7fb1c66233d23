"""Apple's `.strings` files: lines such as `"key" = "value";`, with comments."""

import functools
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from nmtkit.errors import InputError
from nmtkit.formats.document import Document, Source
from nmtkit.formats.strings.catalog import Catalog, Syntax, Writer
from nmtkit.formats.strings.codes import joined_surrogates
from nmtkit.text.offsets import line_finder
from nmtkit.text.segment import Context, Segment, Span

_GAP = r"(?:\s++|/\*(?:[^*]++|\*(?!/))*+\*/|//[^\n]*+)*+"
_STRING = r'(?:"(?:[^"\\]++|\\.)*+"|[\w.$:/-]++)'
_ENTRY = re.compile(rf"(?P<key>{_STRING})(?:{_GAP}={_GAP}(?P<value>{_STRING}))?{_GAP};", re.DOTALL)
_ESCAPED = re.compile(r"\\(?:[Uu](?P<code>[0-9a-fA-F]{4})|(?P<character>.))", re.DOTALL)
_CHARACTERS = {"n": "\n", "t": "\t", "r": "\r"}
_WRITTEN = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\t": "\\t", "\r": "\\r"})


def _entries(text: str) -> Iterator[tuple[re.Match[str], str]]:
    """Each entry, with the comment before it."""
    offset = 0
    while (gap := re.compile(_GAP).match(text, offset)) and gap.end() < len(text):
        entry = _ENTRY.match(text, gap.end())
        if not entry:
            line = line_finder(text)(gap.end())
            raise InputError(
                f'At line {line}, there should be a comment or an entry such as "key" = "value";'
            )
        comment = gap[0].strip().rpartition("\n\n")[2]
        yield entry, " ".join(re.sub(r"/\*|\*/|(?m:^\s*//)", "", comment).split())
        offset = entry.end()


def outline(source: Source) -> Counter[object]:
    """The keys."""
    return Counter(entry["key"] for entry, _ in _entries(source.decode().text))


def read(source: Source) -> Document:
    file = source.decode()
    catalog = Catalog(file.text, source)

    def write(writer: Writer, raw: str, translations: Sequence[Segment]) -> str:
        translation = writer(translations)
        return raw if translation == _unescape(raw) else f'"{translation.translate(_WRITTEN)}"'

    for entry, note in _entries(file.text):
        key = _unescape(entry["key"])
        raw = entry["value"] or entry["key"]  # a key that stands alone is its own value
        span = Span(*entry.span("value")) if entry["value"] else Span(entry.end("key"), entry.end("key"))
        if not entry["value"]:
            catalog.replace(span, " = ")
        text = _unescape(raw)
        writer = catalog.add(text, span.start, None, Syntax(context=Context(key=key, note=note)))
        catalog.replace(span, functools.partial(write, writer, raw))
        catalog.end_unit(key, text, [span] if entry["value"] else [])
    return catalog.document(lambda text: file.encode(text, file.encoding))


def _unescape(raw: str) -> str:
    def replace(found: re.Match[str]) -> str:
        if found["code"]:
            return chr(int(found["code"], 16))
        return _CHARACTERS.get(found["character"], found["character"])

    return joined_surrogates(_ESCAPED.sub(replace, raw[1:-1] if raw.startswith('"') else raw))
