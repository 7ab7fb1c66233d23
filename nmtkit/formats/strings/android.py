"""Android's string resources: <string>, <string-array> and <plurals>, escaped by the rules of aapt."""

import re
from collections import Counter
from collections.abc import Sequence

from nmtkit.errors import InputError
from nmtkit.formats.document import Document, Source
from nmtkit.formats.strings.catalog import Catalog, Syntax, Writer, hides_count, require_language
from nmtkit.formats.strings.codes import is_block, joined_surrogates
from nmtkit.formats.strings.plurals import CATEGORIES, example_of
from nmtkit.formats.syntax.xml_text import Element, XmlText, escape_text, name_of, unflatten, with_attributes
from nmtkit.text.markup import Piece
from nmtkit.text.segment import Context, Segment, Span

_LOCALE = "{http://schemas.android.com/tools}locale"
_SPACE = " \t\r\n"
_TOKEN = re.compile(r'\\u(?P<code>[0-9a-fA-F]{4})|\\(?P<escaped>[^\uffff])|"|[ \t\r\n]++')
_ESCAPES = {"\n": r"\n", "\t": r"\t", "\\": "\\\\", "'": r"\'", '"': r"\""}
_NEEDS_ESCAPE = re.compile(r"""[\0-\x1f\\'"\xa0]|(?<= ) """)


def outline(source: Source) -> Counter[object]:
    """The resources."""
    return Counter(
        (name_of(resource), resource.get("name")) for resource in XmlText(source).root.iterchildren("*")
    )


def read(source: Source) -> Document:
    xml = XmlText(source)
    if xml.root.tag != "resources":
        raise InputError(f"It is not Android's <resources>: its root element is <{name_of(xml.root):.40}>.")
    catalog = Catalog(xml.text, source)
    if locale := xml.root.get(_LOCALE):
        require_language("language", locale, source.source_language, source.target_language)
        tag = xml.start_tag(xml.root)
        catalog.replace(tag, with_attributes(tag.of(xml.text), {"tools:locale": source.target_language}))
    for resource in filter(_is_translatable, xml.root.iterchildren("*")):
        if resource.tag == "plurals":
            _add_plurals(catalog, xml, resource, source.target_language)
        elif resource.tag == "string-array":
            for item in filter(_is_translatable, resource.iterchildren("item")):
                catalog.replace(_content(xml, item), _add_string(catalog, xml, item))
                _end_unit(catalog, xml, item)
        elif resource.tag == "string" or (resource.tag == "item" and resource.get("type") == "string"):
            catalog.replace(_content(xml, resource), _add_string(catalog, xml, resource))
            _end_unit(catalog, xml, resource)
        else:
            _end_unit(catalog, xml, resource)  # a size or a switch, which may differ between languages
    return catalog.document(xml.encode)


def _is_translatable(element: Element) -> bool:
    return all(owner.get("translatable") != "false" for owner in (element, *element.iterancestors()))


def _content(xml: XmlText, element: Element) -> Span:
    """The span of its content, without the layout around it."""
    inner = xml.inner(element)
    written = inner.of(xml.text)
    start = inner.end - len(written.lstrip(_SPACE))
    content = written.strip(_SPACE)
    ends_in_escaped_space = (len(content) - len(content.rstrip("\\"))) % 2
    return Span(start, min(inner.end, start + len(content) + ends_in_escaped_space))


def _end_unit(catalog: Catalog, xml: XmlText, element: Element) -> None:
    if xml.end_tag(element).size:
        span = _content(xml, element)
        resource = element.getparent() if element.tag == "item" and not element.get("name") else element
        assert resource is not None
        key = f"{resource.tag!s}.{_context(element).key}"
        catalog.end_unit(key, span.of(xml.text), [span], shape=element.get("quantity", ""))


def _text(element: Element) -> str:
    return "".join(element.itertext())


def _add_plurals(catalog: Catalog, xml: XmlText, plurals: Element, language: str) -> None:
    items = {item.get("quantity", ""): item for item in plurals.iterchildren("item")}
    other = items.get("other")
    for quantity, item in items.items():
        original = item
        is_wide = quantity == "one" and catalog.is_singular_wide
        if is_wide and other is not None and hides_count(_text(item), _text(other)):
            original = other
        if _content(xml, item).size:
            catalog.replace(
                _content(xml, item), _add_string(catalog, xml, original, example_of(quantity, language))
            )
        _end_unit(catalog, xml, item)
    if other is None or not _content(xml, other).size:
        return
    # The forms that only the target language has are put before `other`, and translated from it.
    start = xml.outer(other).start
    here = Span(start, start)
    keys = {quantity: f"plurals.{plurals.get('name')}.{quantity}" for quantity in CATEGORIES}
    for quantity in catalog.missing_forms(set(items), shows_count="%" in _text(other), keys=keys):
        catalog.replace(here, with_attributes(xml.start_tag(other).of(xml.text), {"quantity": quantity}))
        catalog.replace(here, _add_string(catalog, xml, other, example_of(quantity, language)))
        catalog.replace(here, "</item>" + catalog.space_before(start))
        catalog.end_unit(keys[quantity], "", [], shape=quantity, source=_content(xml, other).of(xml.text))


def _add_string(catalog: Catalog, xml: XmlText, element: Element, count: int | None = None) -> Writer:
    span = _content(xml, element)
    original = span.of(xml.text)
    escaped, pieces = xml.flatten(element, _describe)
    if escaped.lstrip(_SPACE).startswith(("@", "?")):  # it refers to another resource
        return lambda _: original
    text = _unescape(escaped)
    writer = catalog.add(text, span.start, count, Syntax(pieces, context=_context(element)))
    is_cdata = original.startswith("<![CDATA[") and not pieces and xml.encoding.lower().startswith("utf")

    def write(translations: Sequence[Segment]) -> str:
        translation = writer(translations)
        if translation == text:
            return original
        translation = _escape(translation)
        if is_cdata:
            return "<![CDATA[" + translation.replace("]]>", "]]]]><![CDATA[>") + "]]>"
        return unflatten(translation, pieces, escape_text)

    return write


def _context(element: Element) -> Context:
    """A resource's name is its key, and the comment before it is its note."""
    resource = next((owner for owner in (element, *element.iterancestors()) if owner.get("name")), element)
    key = ".".join(filter(None, (resource.get("name"), element.get("quantity"))))
    previous = resource.getprevious()
    is_comment = previous is not None and not name_of(previous)
    return Context(key=key, note=(previous.text or "").strip() if previous is not None and is_comment else "")


def _describe(element: Element) -> Piece:
    name = name_of(element)
    if name == "g":  # <xliff:g> marks what is not translated
        return Piece("verbatim", "", _text(element).strip() or "{g}")
    if element.text or len(element):
        return Piece("text", "", is_block=is_block(name))
    return Piece("empty", "", is_block=is_block(name))


def _unescape(escaped: str) -> str:
    """The text that the application gets. Outside double quotes, white space collapses."""
    is_quoted = False

    def replace(found: re.Match[str]) -> str:
        nonlocal is_quoted
        if found["code"]:
            return chr(int(found["code"], 16)).replace("\uffff", "\ufffd")
        if found["escaped"]:
            return {"n": "\n", "t": "\t"}.get(found["escaped"], found["escaped"])
        if found[0] == '"':
            is_quoted = not is_quoted
            return ""
        if is_quoted:
            return found[0]
        return "" if found.start() == 0 or found.end() == len(escaped) else " "

    return joined_surrogates(_TOKEN.sub(replace, escaped))


def _escape(text: str) -> str:
    escaped = _NEEDS_ESCAPE.sub(lambda found: _ESCAPES.get(found[0], f"\\u{ord(found[0]):04X}"), text)
    escaped = re.sub(r"^ | \Z", r"\\u0020", escaped)
    return "\\" + escaped if escaped.startswith(("@", "?")) else escaped
