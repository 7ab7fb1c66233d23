"""EPUB books: their pages, both kinds of table of contents, and the title and language of the book."""

import contextlib
import itertools
import posixpath
from collections import Counter
from collections.abc import Iterator, Sequence
from urllib.parse import unquote

from lxml.etree import _Element as Element

from nmtkit.errors import InputError
from nmtkit.formats.archives.archive import Archive
from nmtkit.formats.archives.office import element_text
from nmtkit.formats.document import Document, Source
from nmtkit.formats.documents import xhtml
from nmtkit.languages import web_tag
from nmtkit.text.segment import Context, Segment

_XML_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
_SHOWN = (
    "{*}metadata/{*}title",
    "{*}metadata/{*}description",
    ".//{*}navLabel/{*}text",
    "{*}docTitle/{*}text",
)


class _Book:
    def __init__(self, source: Source) -> None:
        self.archive = Archive(source.content, "EPUB book")
        containers = self.archive.parsed(["META-INF/container.xml"]).values()
        packages = self.archive.parsed(
            entry.get("full-path", "") for root in containers for entry in root.iter("{*}rootfile")
        )
        if not packages:
            raise self.archive.wrong_kind()
        kinds = {
            posixpath.normpath(
                posixpath.join(posixpath.dirname(name), unquote(item.get("href", "")))
            ): item.get("media-type")
            for name, root in packages.items()
            for item in root.iter("{*}item")
        }
        pages = self.archive.contents(name for name, kind in kinds.items() if kind == "application/xhtml+xml")
        for root in self.archive.parsed(["META-INF/encryption.xml"]).values():
            if any(unquote(entry.get("URI", "")) in pages for entry in root.iter("{*}CipherReference")):
                raise InputError("Its pages are encrypted. Translate a copy without DRM.")
        self.pages = {name: Source(content, *source.languages) for name, content in pages.items()}
        contents = (name for name, kind in kinds.items() if kind == "application/x-dtbncx+xml")
        self.indexes = packages | self.archive.parsed(contents)


@contextlib.contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"Its member {name} is damaged. {error}") from None


def outline(source: Source) -> Counter[object]:
    """The elements of each page."""
    counts = Counter[object]()
    for name, page in _Book(source).pages.items():
        with _reading(name):
            counts.update({(name, element): count for element, count in xhtml.outline(page).items()})
    return counts


def read(source: Source) -> Document:
    book = _Book(source)
    pages = {}
    for name, page in book.pages.items():
        with _reading(name):
            pages[name] = xhtml.read(page)
    labels = [
        text
        for root in book.indexes.values()
        for path in _SHOWN
        for element in root.iterfind(path)
        if "<" not in (element.text or "")  # a description may be HTML
        for text in element_text(element)
    ]

    def write(translations: Sequence[Segment]) -> bytes:
        if [new.text for new in translations] == [old.text for old in segments]:
            return source.content
        remaining = iter(translations)
        changed: dict[str, bytes | Element] = dict(book.indexes)
        for name, page in pages.items():
            changed[name] = page.write(list(itertools.islice(remaining, len(page.segments))))
        for label, translation in zip(labels, remaining, strict=True):
            label.replace(translation)
        for root in book.indexes.values():
            _set_language(root, web_tag(source.target_language))
        return book.archive.packed(changed)

    segments = [
        segment._replace(context=Context(f"{name}, {segment.context.location}"))
        for name, page in pages.items()
        for segment in page.segments
    ]
    segments += [label.segment._replace(context=Context("the table of contents")) for label in labels]
    return Document(segments, write)


def _set_language(root: Element, tag: str) -> None:
    if root.get(_XML_LANGUAGE):
        root.set(_XML_LANGUAGE, tag)
    if (language := root.find("{*}metadata/{*}language")) is not None:
        language.text = tag
