"""Word documents: the parts that show text. The other members of the archive are copied."""

import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Sequence

from lxml import etree

from nmtkit.errors import InputError
from nmtkit.formats.document import Document, Source
from nmtkit.formats.documents.docx_extras import copied_paragraphs, plain_texts, update_properties
from nmtkit.formats.documents.docx_runs import Marking, WordParagraph, renumber_format_changes
from nmtkit.formats.syntax.xml import parse_xml
from nmtkit.formats.syntax.xml_text import name_of
from nmtkit.languages import is_right_to_left, with_region
from nmtkit.text.markup import printable
from nmtkit.text.segment import Context, Segment

_MAX_MEMBERS = 10_000
_MAX_UNPACKED_BYTES = 500 << 20
_MAX_XML_BYTES = 50 << 20

_CONTENT_TYPES = "[Content_Types].xml"
_MAIN_TYPES = (
    "wordprocessingml.document.main+xml",
    "wordprocessingml.template.main+xml",
    "ms-word.document.macroEnabled.main+xml",
)
_OTHER_TYPES = (
    *(f"wordprocessingml.{name}+xml" for name in ("header", "footer", "footnotes", "endnotes", "comments")),
    *(f"drawingml.{name}+xml" for name in ("chart", "diagramData", "diagramDrawing")),
)
_PROPERTY_STORE = re.compile(r"docProps/core\.xml|customXml/item\d+\.xml")
_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"


def _unpack(content: bytes) -> dict[zipfile.ZipInfo, bytes]:
    if content.startswith(_OLE_SIGNATURE):
        raise InputError("It has a password, or is in the old .doc format. Save it as a plain .docx in Word.")
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = archive.infolist()
            if len(members) > _MAX_MEMBERS:
                raise InputError(f"It has over {_MAX_MEMBERS:,} members, which is the limit.")
            if sum(member.file_size for member in members) > _MAX_UNPACKED_BYTES:
                raise InputError(f"It unpacks to over {_MAX_UNPACKED_BYTES >> 20} MiB, which is the limit.")
            if any(
                member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members
            ):
                raise InputError("It is compressed in a way that Word documents never are.")
            # Asking for the declared size bounds the memory, even if that size is a lie.
            return {member: archive.open(member).read(member.file_size) for member in members}
    except (zipfile.BadZipFile, zlib.error, EOFError, OverflowError, RuntimeError, ValueError) as error:
        raise InputError(
            f"It is not a Word document, or it is damaged: {str(error) or 'it is cut short'}."
        ) from None


def _parse(name: str, content: bytes) -> etree._Element:
    try:
        root = parse_xml(content)
    except InputError as error:
        raise InputError(f"Its member {name} is damaged. {error}") from None
    if root.getroottree().docinfo.doctype:
        raise InputError(f"Its member {name} has a DOCTYPE, which Word does not allow.")
    return root


def _text_parts(members: dict[zipfile.ZipInfo, bytes]) -> dict[zipfile.ZipInfo, etree._Element]:
    """The members that have text to translate, parsed."""
    by_name = {member.filename.lower(): member for member in members}

    def parse_all(names: Sequence[str]) -> dict[zipfile.ZipInfo, etree._Element]:
        found = [by_name[name.lower()] for name in dict.fromkeys(names) if name.lower() in by_name]
        if sum(member.file_size for member in found) > _MAX_XML_BYTES:
            raise InputError(
                f"Its text unpacks to over {_MAX_XML_BYTES >> 20} MiB of XML, which is the limit."
            )
        return {member: _parse(member.filename, members[member]) for member in found}

    types = {
        entry.get("PartName", "word/document.xml").lstrip("/").lower(): entry.get("ContentType", "")
        for root in parse_all([_CONTENT_TYPES]).values()
        for entry in root.iter("{*}Override", "{*}Default")
        if entry.get("ContentType", "").endswith(_MAIN_TYPES + _OTHER_TYPES)
    }
    if not any(name in by_name and kind.endswith(_MAIN_TYPES) for name, kind in types.items()):
        raise InputError("It is a zip archive, but there is no Word document in it.")
    return parse_all(list(types))


def outline(source: Source) -> Counter[object]:
    """The paragraphs, tables, links and pictures of each part."""
    kept = [f"{{*}}{name}" for name in ("p", "tc", "hyperlink", "drawing", "fldChar", "sectPr")]
    parts = _text_parts(_unpack(source.content)).items()
    return Counter(
        (member.filename, name_of(element)) for member, root in parts for element in root.iter(*kept)
    )


def read(source: Source) -> Document:
    members = _unpack(source.content)
    parts = _text_parts(members)
    paragraphs = []
    for member, root in parts.items():
        copied = copied_paragraphs(root)
        elements = root.iter(etree.QName(etree.QName(root).namespace, "p").text)
        read_ones = (WordParagraph(element) for element in elements if element not in copied)
        paragraphs += [(member, paragraph) for paragraph in read_ones if paragraph.segment]
    extras = [(member, text) for member, root in parts.items() for text in plain_texts(root)]

    def write(translations: Sequence[Segment]) -> bytes:
        was_reversed, is_reversed = map(is_right_to_left, source.languages)
        language = Marking(
            with_region(source.target_language), None if was_reversed == is_reversed else is_reversed
        )
        changed = {
            member
            for (member, paragraph), translation in zip(paragraphs, translations, strict=False)
            if paragraph.replace(translation, language)
        }
        for (member, text), translation in zip(extras, translations[len(paragraphs) :], strict=True):
            if translation.text.strip() and translation.text != text.text:
                text.replace(printable(translation.text))
                changed.add(member)
        if not changed:
            return source.content
        renumber_format_changes(parts.values())
        if any(root.find(".//{*}dataBinding") is not None for root in parts.values()):
            names = (member for member in members if _PROPERTY_STORE.fullmatch(member.filename))
            stores = {_parse(member.filename, members[member]): member for member in names}
            for store in list(update_properties(parts.values(), stores)):
                parts[stores[store]] = store
                changed.add(stores[store])
        for member in changed:
            tree = parts[member].getroottree()
            members[member] = etree.tostring(tree, encoding="UTF-8", xml_declaration=True, standalone=True)
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            for member, content in members.items():
                archive.writestr(member, content)
        return packed.getvalue()

    segments = [paragraph.segment for _, paragraph in paragraphs if paragraph.segment]
    numbered = enumerate([*segments, *(Segment(text.text) for _, text in extras)], 1)
    return Document(
        [segment._replace(context=Context(f"paragraph {number}")) for number, segment in numbered], write
    )
