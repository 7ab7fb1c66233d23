"""PowerPoint presentations: slides with their tables, charts and diagrams, speaker notes and layouts."""

import re
from collections import Counter
from collections.abc import Iterator

from lxml.etree import _Element as Element

from nmtkit.formats.archives.archive import Archive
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

_MAIN_TYPES = tuple(f"presentationml.{name}.main+xml" for name in ("presentation", "slideshow", "template"))
_PARTS = ("slide", "notesSlide", "slideLayout", "slideMaster")
_OTHER_TYPES = (*(f"presentationml.{name}+xml" for name in _PARTS), *DRAWING_TYPES)
_SHOWN_PLACEHOLDERS = ("ftr", "hdr")


def _open(source: Source) -> tuple[Archive, dict[str, Element]]:
    archive = Archive(source.content, "PowerPoint presentation")
    return archive, text_parts(archive, _MAIN_TYPES, _OTHER_TYPES)


def outline(source: Source) -> Counter[object]:
    """The shapes, paragraphs, cells, fields and pictures of each part."""
    return count_elements(_open(source)[1], "sp", "p", "tc", "fld", "pic")


def _texts(name: str, root: Element, marking: Marking) -> Iterator[Text]:
    if not re.search("slide(?:Layout|Master)s/", name):
        yield from drawing_texts(root, marking)
        return
    # A layout's placeholders only prompt the author. Its other shapes show on the slides.
    for shape in root.iter("{*}sp"):
        placeholder = shape.find(".//{*}ph")
        if placeholder is None or placeholder.get("type") in _SHOWN_PLACEHOLDERS:
            yield from drawing_texts(shape, marking)


def _location(name: str) -> tuple[str, int]:
    """Such as `slide` and 3. PowerPoint numbers the parts in the order of the slides."""
    found = re.search(r"([A-Za-z]+)(\d{0,9})\.xml$", name)
    kind, number = found.groups() if found else (name, "")
    return re.sub("[A-Z]", r" \g<0>", kind).lower(), int(number or 1)


def read(source: Source) -> Document:
    archive, parts = _open(source)
    marking = Marking.of(source.languages)
    texts = (
        (name, "{} {}".format(*_location(name)), text)
        for name in sorted(parts, key=_location)
        for text in _texts(name, parts[name], marking)
    )
    return document_of(archive, parts, texts)
