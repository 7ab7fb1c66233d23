"""Parsing XML that anyone may have written."""

from lxml import etree

from nmtkit.errors import InputError


def parse_xml(content: bytes, encoding: str | None = None) -> etree._Element:
    """The root element. No other file is read, and a declared entity stays a reference.

    libxml2 refuses elements that are nested over 256 deep, and entities that would grow without bound.
    """
    parser = etree.XMLParser(
        encoding=encoding, no_network=True, load_dtd=False, resolve_entities=False, strip_cdata=False
    )
    try:
        return etree.fromstring(content, parser)
    except etree.XMLSyntaxError as error:
        # A limit's message ends with the name of a C option, which is of no use to the reader.
        cause = str(error.msg).partition(", line ")[0].partition(", use XML_")[0].strip().rstrip(".")
        raise InputError(f"It is not well-formed XML, at line {error.lineno or 1}: {cause}.") from None
