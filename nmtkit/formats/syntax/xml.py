"""Parsing XML that anyone may have written."""

from typing import cast

from lxml import etree

from nmtkit.errors import InputError

MAX_DEPTH = 100


def parse_xml(content: bytes, encoding: str | None = None) -> etree._Element:
    """The root element. No other file is read, and a declared entity stays a reference.

    libxml2 refuses entities that would grow without bound.
    """
    parser = etree.XMLParser(
        encoding=encoding, no_network=True, load_dtd=False, resolve_entities=False, strip_cdata=False
    )
    try:
        root = etree.fromstring(content, parser)
    except etree.XMLSyntaxError as error:
        # A limit's message ends with the name of a C option, which is of no use to the reader.
        cause = str(error.msg).partition(", line ")[0].partition(", use XML_")[0].strip().rstrip(".")
        raise InputError(f"It is not well-formed XML, at line {error.lineno or 1}: {cause}.") from None
    if too_deep := root.xpath("/*" * (MAX_DEPTH + 1)):
        line = cast(list[etree._Element], too_deep)[0].sourceline
        raise InputError(
            f"At line {line}, its elements are nested deeper than the limit of {MAX_DEPTH} levels."
        )
    return root
