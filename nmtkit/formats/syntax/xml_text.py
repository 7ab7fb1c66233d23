"""An XML file as text, with the position of each element in it. A format can then leave the rest alone."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from xml.sax.saxutils import escape as escape_xml
from xml.sax.saxutils import quoteattr

from lxml import etree

from nmtkit.formats.document import Source
from nmtkit.formats.encodings import XML_DECLARATION, declared_encoding
from nmtkit.formats.syntax.xml import parse_xml
from nmtkit.text.markup import MARKER, Piece, marker
from nmtkit.text.segment import Span

Element = etree._Element

_MARKUP = re.compile(
    r"""<!--.*?--> | <!\[CDATA\[.*?\]\]> | <\?.*?\?> | <!(?:[^"'>\[]++|"[^"]*+"|'[^']*+')*+
    | (?P<tag><(?:[^"'>]++|"[^"]*+"|'[^']*+')*+>)""",
    re.VERBOSE | re.DOTALL,
)
_ATTRIBUTE = re.compile(r"""(?<=\s)([^\s=]++)\s*+=\s*+(?:"[^"]*+"|'[^']*+')""")
_FORBIDDEN = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def name_of(element: Element) -> str:
    """Its name without a namespace. A comment or an entity has none."""
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def escape_text(text: str) -> str:
    return escape_xml(_FORBIDDEN.sub("", text), {"\r": "&#13;"})


def with_attributes(tag: str, attributes: dict[str, str]) -> str:
    """A start tag in which these attributes are replaced, or added at the end."""
    written = {name: f"{name}={quoteattr(value)}" for name, value in attributes.items()}
    tag = _ATTRIBUTE.sub(lambda found: written.pop(found[1], found[0]), tag)
    end = len(tag.removesuffix(">").removesuffix("/").rstrip())
    return " ".join([tag[:end], *written.values()]) + tag[end:]


class XmlText:
    def __init__(self, source: Source) -> None:
        self._file = source.decode(declared_encoding(source.content, XML_DECLARATION) or "utf-8")
        self.text = self._file.text
        self.encoding = self._file.encoding
        self.root = parse_xml(self.text.encode(), encoding="utf-8")
        self._tags: dict[Element, tuple[Span, Span]] = {}
        # The text is well-formed, so its start tags are those of the tree's elements, in order.
        elements = self.root.iter(etree.Element)
        unclosed: list[tuple[Element, Span]] = []
        for found in _MARKUP.finditer(self.text):
            span = Span(*found.span())
            if not found["tag"]:
                continue
            if found[0].startswith("</"):
                element, start_tag = unclosed.pop()
                self._tags[element] = start_tag, span
            elif found[0].endswith("/>"):
                self._tags[next(elements)] = span, Span(span.end, span.end)
            else:
                unclosed.append((next(elements), span))

    def encode(self, text: str) -> bytes:
        return self._file.encode(text, self.encoding, "xmlcharrefreplace")

    def start_tag(self, element: Element) -> Span:
        return self._tags[element][0]

    def end_tag(self, element: Element) -> Span:
        """It is empty for an element such as `<br/>`."""
        return self._tags[element][1]

    def inner(self, element: Element) -> Span:
        return Span(self.start_tag(element).end, self.end_tag(element).start)

    def outer(self, element: Element) -> Span:
        return Span(self.start_tag(element).start, self.end_tag(element).end)

    def flatten(self, element: Element, describe: Callable[[Element], Piece]) -> tuple[str, list[Piece]]:
        """An element's text with a marker for each inline tag, and what the markers stand for.

        `describe` tells what an inline element is. Only one of the kind `text` has its content translated.
        """
        parts: list[str] = []
        pieces: list[Piece] = []

        def add(piece: Piece) -> None:
            parts.append(marker(len(pieces)))
            pieces.append(piece)

        def visit(parent: Element) -> None:
            parts.append(parent.text or "")
            for child in parent:
                if not name_of(child):
                    written = etree.tostring(child, encoding="unicode", with_tail=False)
                    is_entity = written.startswith("&")
                    add(Piece("verbatim", written, written) if is_entity else Piece("empty", written))
                elif (piece := describe(child)).kind == "text":
                    pair = marker(len(pieces))
                    add(replace(piece, kind="opening", raw=self.start_tag(child).of(self.text), name=pair))
                    visit(child)
                    add(replace(piece, kind="closing", raw=self.end_tag(child).of(self.text), name=pair))
                else:
                    add(replace(piece, raw=self.outer(child).of(self.text)))
                parts.append(child.tail or "")

        visit(element)
        return "".join(parts), pieces


def unflatten(text: str, pieces: Sequence[Piece], escape: Callable[[str], str]) -> str:
    """XML for a text with markers. `escape` writes the text between them."""
    parts = MARKER.split(text)
    return "".join(pieces[int(part)].raw if index % 2 else escape(part) for index, part in enumerate(parts))
