"""XHTML. It is translated as HTML is, but has to be well-formed XML, before and after."""

from collections import Counter

from nmtkit.formats.document import Document, Source
from nmtkit.formats.documents import html
from nmtkit.formats.syntax.xml_text import XmlText, name_of


def outline(source: Source) -> Counter[object]:
    """The elements."""
    return Counter(map(name_of, XmlText(source).root.iter("{*}*")))


def read(source: Source) -> Document:
    XmlText(source)
    return html.read(source, default_encoding="utf-8")
