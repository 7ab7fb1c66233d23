"""What Word, PowerPoint and Excel files have in common: their parts, drawings and charts."""

import functools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from lxml.etree import _Element as Element

from nmtkit.errors import InputError
from nmtkit.formats.archives.archive import Archive
from nmtkit.formats.archives.runs import Marking, Runs
from nmtkit.formats.document import Document
from nmtkit.formats.syntax.xml_text import name_of
from nmtkit.text.markup import LETTER, printable
from nmtkit.text.segment import Context, Segment

DRAWING_TYPES = tuple(f"drawingml.{name}+xml" for name in ("chart", "diagramData", "diagramDrawing"))
_DRAWING = "{http://schemas.openxmlformats.org/drawingml/2006/main}"


class Text(NamedTuple):
    """Something to translate in a part."""

    segment: Segment
    replace: Callable[[Segment], bool]
    """Puts a translation in its place, and returns whether that differs."""


def text_parts(
    archive: Archive, main_types: tuple[str, ...], other_types: tuple[str, ...]
) -> dict[str, Element]:
    """The parts whose content types have these endings. There has to be one of the `main_types`."""
    names: dict[str, str] = {}
    for root in archive.parsed(["[Content_Types].xml"]).values():
        for entry in root.iter("{*}Override"):
            names[entry.get("PartName", "").lstrip("/")] = entry.get("ContentType", "")
        for entry in root.iter("{*}Default"):
            if entry.get("ContentType", "").endswith(main_types):
                usual = ("word/document.xml", "ppt/presentation.xml", "xl/workbook.xml")
                names |= dict.fromkeys(usual, entry.get("ContentType", ""))
    if not archive.contents(name for name, kind in names.items() if kind.endswith(main_types)):
        raise archive.wrong_kind()
    parts = archive.parsed(name for name, kind in names.items() if kind.endswith(main_types + other_types))
    for name, root in parts.items():
        if root.getroottree().docinfo.doctype:
            raise InputError(f"Its member {name} has a DOCTYPE, which Office does not allow.")
    return parts


def count_elements(parts: Mapping[str, Element], *names: str) -> Counter[object]:
    wanted = [f"{{*}}{name}" for name in names]
    return Counter((name, name_of(element)) for name, root in parts.items() for element in root.iter(*wanted))


def plain_text(text: str, write: Callable[[str], None]) -> Iterator[Text]:
    """Text with no formatting inside it. There is nothing to yield if it has no words."""

    def replace(translation: Segment) -> bool:
        differs = bool(translation.text.strip()) and translation.text != printable(text)
        if differs:
            write(printable(translation.text))
        return differs

    if LETTER.search(text):
        yield Text(Segment(printable(text)), replace)


def element_text(element: Element) -> Iterator[Text]:
    return plain_text(element.text or "", functools.partial(setattr, element, "text"))


def formatted_text(element: Element, marking: Marking | None = None) -> Iterator[Text]:
    runs = Runs(element, marking)
    if runs.segment:
        yield Text(runs.segment, runs.replace)


def drawing_texts(root: Element, marking: Marking) -> Iterator[Text]:
    """Alt text, the paragraphs of shapes and tables, and the names of a chart's series and categories."""
    has_own_description = root.find(".//{*}docPr") is not None  # Word shows this one, and not the picture's
    for picture in root.iter("{*}docPr" if has_own_description else "{*}cNvPr"):
        for name in ("descr", "title"):
            if not re.fullmatch(r"\S+\.\w{3,4}", picture.get(name, "")):  # the name of its file
                yield from plain_text(picture.get(name, ""), functools.partial(picture.set, name))
    for paragraph in root.iter(f"{_DRAWING}p"):
        yield from formatted_text(paragraph, marking)
    for value in root.iterfind(".//{*}strCache/{*}pt/{*}v"):
        yield from element_text(value)


def document_of(
    archive: Archive,
    parts: Mapping[str, Element],
    texts: Iterable[tuple[str, str, Text]],
    finish: Callable[[], Mapping[str, Element]] = dict,
) -> Document:
    """Each text comes after its part's name and its location. `finish` returns any other changed parts."""
    listed = list(texts)

    def write(translations: Sequence[Segment]) -> bytes:
        changed = {
            name: parts[name]
            for (name, _, text), translation in zip(listed, translations, strict=True)
            if text.replace(translation)
        }
        return archive.packed({**changed, **finish()} if changed else {})

    return Document([text.segment._replace(context=Context(location)) for _, location, text in listed], write)
