"""Word documents: the parts that show text. The other members of the archive are copied."""

import functools
import re
from collections import Counter
from collections.abc import Iterator

from lxml import etree
from lxml.etree import _Element as Element

from nmtkit.formats.archives.archive import Archive
from nmtkit.formats.archives.docx_fields import copied_paragraphs, update_properties
from nmtkit.formats.archives.docx_runs import WordParagraph, renumber_format_changes
from nmtkit.formats.archives.office import (
    DRAWING_TYPES,
    Text,
    count_elements,
    document_of,
    drawing_texts,
    text_parts,
)
from nmtkit.formats.archives.runs import Marking
from nmtkit.formats.document import Document, Source

_MAIN_TYPES = (
    "wordprocessingml.document.main+xml",
    "wordprocessingml.template.main+xml",
    "ms-word.document.macroEnabled.main+xml",
)
_PARTS = ("header", "footer", "footnotes", "endnotes", "comments")
_OTHER_TYPES = (*(f"wordprocessingml.{name}+xml" for name in _PARTS), *DRAWING_TYPES)
_PROPERTY_STORE = re.compile(r"docProps/core\.xml|customXml/item\d+\.xml")


def _open(source: Source) -> tuple[Archive, dict[str, Element]]:
    archive = Archive(source.content, "Word document")
    return archive, text_parts(archive, _MAIN_TYPES, _OTHER_TYPES)


def outline(source: Source) -> Counter[object]:
    """The paragraphs, tables, links and pictures of each part."""
    return count_elements(_open(source)[1], "p", "tc", "hyperlink", "drawing", "fldChar", "sectPr")


def _paragraphs(root: Element, marking: Marking) -> Iterator[Text]:
    copied = copied_paragraphs(root)
    for element in root.iter(etree.QName(etree.QName(root).namespace, "p").text):
        if element not in copied and (paragraph := WordParagraph(element)).segment:
            yield Text(paragraph.segment, functools.partial(paragraph.replace, language=marking))


def read(source: Source) -> Document:
    archive, parts = _open(source)
    marking = Marking.of(source.languages)

    def finish() -> dict[str, Element]:
        renumber_format_changes(parts.values())
        if all(root.find(".//{*}dataBinding") is None for root in parts.values()):
            return {}
        stores = archive.parsed(filter(_PROPERTY_STORE.fullmatch, archive.names))
        updated = list(update_properties(parts.values(), stores.values()))
        return {name: store for name, store in stores.items() if store in updated}

    found = (
        (name, text)
        for find in (_paragraphs, drawing_texts)
        for name, root in parts.items()
        for text in find(root, marking)
    )
    texts = ((name, f"paragraph {number}", text) for number, (name, text) in enumerate(found, 1))
    return document_of(archive, parts, texts, finish)
