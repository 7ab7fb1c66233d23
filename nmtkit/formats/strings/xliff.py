"""XLIFF 1.2 and 2.0. Each unit without a translation gets a target, in a state that asks for review."""

import re
from collections import Counter
from collections.abc import Sequence

from lxml import etree

from nmtkit.errors import InputError
from nmtkit.formats.corpus.xliff import needs_translation
from nmtkit.formats.document import Document, Source
from nmtkit.formats.strings.catalog import Catalog, Syntax, require_language
from nmtkit.formats.strings.codes import is_block, is_words, words
from nmtkit.formats.syntax.xml_text import Element, XmlText, escape_text, name_of, unflatten, with_attributes
from nmtkit.languages import is_same_variety, web_tag
from nmtkit.text.markup import MARKER, Piece, marker
from nmtkit.text.segment import Context, Segment, Span

_XML = "{http://www.w3.org/XML/1998/namespace}"
_TARGET_STATE = {"state": "needs-review-translation", "state-qualifier": "mt-suggestion"}  # in 1.2
_SEGMENT_STATE = {"state": "translated", "subState": "nmtkit:needs-review"}  # in 2.0, "reviewed" comes next
_NUMERIC = re.compile("count|amount|length|total|number|index|size", re.IGNORECASE)
_STATE_ATTRIBUTES = re.compile(r"""(?:\s++(?:state|subState|approved)\s*+=\s*+(?:"[^"]*+"|'[^']*+'))++""")
_INDENTED_LINE = re.compile(r"(?<![\s.!?:])[ \t]*+\n[ \t]\s*+")


def outline(source: Source) -> Counter[object]:
    """The elements outside the targets."""
    root = XmlText(source).root
    etree.strip_elements(root, "{*}target")
    return Counter((name_of(element), element.get("id")) for element in root.iter())


def read(source: Source) -> Document:
    xml = XmlText(source)
    if name_of(xml.root) != "xliff":
        raise InputError(f"It is not XLIFF: its root element is <{name_of(xml.root):.40}>.")
    version = xml.root.get("version", "1.2")
    if not version.startswith(("1.", "2.")):
        raise InputError(f"It is XLIFF {version:.20}. Versions 1.2 and 2.0 can be translated.")
    catalog = Catalog(xml.text, source)
    if version.startswith("1."):
        scopes = xml.root.findall("{*}file")
        source_key, target_key, unit_name = "source-language", "target-language", "trans-unit"
    else:
        scopes = [xml.root]
        source_key, target_key, unit_name = "srcLang", "trgLang", "segment"
    for scope in scopes:
        language = scope.get(target_key, "")
        require_language("target language", language, source.target_language, source.source_language)
        require_language("source language", scope.get(source_key, ""), source.source_language)
        has_source_as_target = False
        if not is_same_variety(language, source.target_language):
            has_source_as_target = is_same_variety(language, source.source_language)
            language = web_tag(source.target_language)
            tag = xml.start_tag(scope)
            catalog.replace(tag, with_attributes(tag.of(xml.text), {target_key: language}))
        unit_tag = etree.QName(etree.QName(scope).namespace, unit_name)
        for unit in scope.iter(unit_tag):
            # A unit inside another would be translated twice.
            if next(unit.iterancestors(unit_tag), None) is None and _inherited(unit, "translate") != "no":
                _add_unit(catalog, xml, unit, language, has_source_as_target)
                _end_unit(catalog, xml, unit, has_source_as_target)
    return catalog.document(xml.encode)


def _inherited(element: Element, attribute: str) -> str | None:
    return next(filter(None, (part.get(attribute) for part in (element, *element.iterancestors()))), None)


def _words(element: Element | None) -> list[str]:
    return [] if element is None else "".join(element.itertext()).split()


def _add_unit(
    catalog: Catalog, xml: XmlText, unit: Element, language: str, has_source_as_target: bool
) -> None:
    """`unit` is a <trans-unit> or a <segment>."""
    source = unit.find("{*}source")
    target = unit.find("{*}target")
    if source is None:
        raise catalog.error(xml.start_tag(unit).start, f"a <{name_of(unit)}> has no <source>.")
    source = next(unit.iterfind("{*}seg-source"), source)
    original = source
    if target is not None and _words(target):
        state = target.get("state") or unit.get("state")
        if has_source_as_target:
            original = target
        elif not needs_translation(state, is_copy=_words(target) == _words(source)):
            return
    if not xml.inner(original).size:
        return

    text, pieces = xml.flatten(original, _describe)
    text = _hide_untranslatable(text, pieces)
    keeps_lines = _inherited(original, f"{_XML}space") == "preserve" or any(
        part.get("ctype") == "x-html-pre" for part in original.iterfind(".//*")
    )
    syntax = Syntax(
        pieces,
        may_repeat=not pieces or "{VAR_" in text,
        adjust=list if keeps_lines else _join_lines,
        context=_context(unit),
    )
    writer = catalog.add(text, xml.start_tag(original).start, syntax=syntax)

    if target is None:
        name = f"{source.prefix}:target" if source.prefix else "target"
        start_tag = f"<{name}>"
        span = Span(xml.outer(source).end, xml.outer(source).end)
        indentation = catalog.space_before(xml.outer(source).start)
    else:
        name = f"{target.prefix}:target" if target.prefix else "target"
        start_tag = re.sub(r"(?<!\s)\s*+/>$", ">", xml.start_tag(target).of(xml.text))
        span = xml.outer(target)
        indentation = ""
    attributes = {"xml:lang": language} if "xml:lang" in start_tag else {}
    if space := source.get(f"{_XML}space"):
        attributes["xml:space"] = space
    unit_tag = xml.start_tag(unit)
    if name_of(unit) == "segment":
        catalog.replace(unit_tag, with_attributes(unit_tag.of(xml.text), _SEGMENT_STATE))
    else:
        attributes |= _TARGET_STATE
        if unit.get("approved") == "yes":
            catalog.replace(unit_tag, with_attributes(unit_tag.of(xml.text), {"approved": "no"}))

    def write(translations: Sequence[Segment]) -> str:
        content = unflatten(writer(translations), pieces, lambda part: _escape(part, catalog.newline))
        return f"{indentation}{with_attributes(start_tag, attributes)}{content}</{name}>"

    catalog.replace(span, write)


def _end_unit(catalog: Catalog, xml: XmlText, unit: Element, has_source_as_target: bool) -> None:
    """An update keeps the target, and the attributes that give the unit's state."""

    def shown(side: Element | None) -> str:
        text, pieces = ("", []) if side is None else xml.flatten(side, _describe)
        return MARKER.sub(lambda found: pieces[int(found[1])].text or "<>", text)

    source, target = unit.find("{*}source"), unit.find("{*}target")
    if source is None or not xml.inner(source).size:
        return
    spans = [] if target is None else [xml.outer(target)]
    state = unit.get("state") if target is None else target.get("state") or unit.get("state")
    is_filler = needs_translation(state, is_copy=_words(target) == _words(source))
    original = target if has_source_as_target and _words(target) else source
    text = "" if is_filler or has_source_as_target else shown(target)
    tag = xml.start_tag(unit)
    found = _STATE_ATTRIBUTES.search(xml.text, *tag)
    end = len(tag.of(xml.text)[:-1].rstrip()) + tag.start
    spans += [Span(*found.span()) if found else Span(end, end)] if spans else []
    catalog.end_unit(_context(unit).key, text, spans, source=shown(original))


def _context(unit: Element) -> Context:
    """In XLIFF 2.0, the id and the notes are those of the <unit> around the <segment>."""
    parent = unit.getparent()
    owner = parent if name_of(unit) == "segment" and parent is not None else unit
    notes = " ".join(word for note in owner.iter("{*}note") for word in _words(note))
    return Context(key=owner.get("id", ""), note=notes, target=" ".join(_words(unit.find("{*}target"))))


def _escape(text: str, newline: str) -> str:
    return escape_text(text).replace("\n", newline)


def _join_lines(pieces: list[Piece]) -> list[Piece]:
    """An indented line that goes on with a sentence is only the file's layout."""
    return [words(_INDENTED_LINE.sub(" ", piece.raw)) if is_words(piece) else piece for piece in pieces]


def _describe(element: Element) -> Piece:
    """What an inline element is to the sentence around it."""
    name = name_of(element)
    key = element.get("startRef") or element.get("rid") or element.get("id", "")
    native = element.get("ctype", "").removeprefix("x-").removeprefix("html-")
    label = element.get("equiv") or element.get("id", name)
    is_numeric = _NUMERIC.search(element.get("equiv-text") or element.get("disp") or "")
    shown = f"{{number {label}}}" if is_numeric else f"{{{label}}}"
    if name == "x" and (angular := re.fullmatch(r"(START|CLOSE)_(\w+?)(?:_\d+)?", label)):
        return Piece("opening" if angular[1] == "START" else "closing", "", "", angular[2], is_block(native))
    if native == "lb" or element.get("subType") == "xlf:lb" or label.startswith("LINE_BREAK"):
        return Piece("empty", "", is_block=True)
    if name in ("bx", "bpt", "sc", "sm") or element.get("pos") in ("open", "begin"):
        return Piece("opening", "", name=f"no {key}" if element.get("translate") == "no" else key)
    if name in ("ex", "ept", "ec", "em", "it"):
        return Piece("closing", "", name=key)
    is_protected = element.get("translate") == "no" or element.get("mtype") == "protected"
    if name in ("g", "pc", "mrk") and not is_protected:
        return Piece("text", "", is_block=element.get("mtype") == "seg" or is_block(native))
    return Piece("verbatim", "", shown)


def _hide_untranslatable(text: str, pieces: list[Piece]) -> str:
    """Make one placeholder of all that lies from an <sm translate="no"/> to its <em/>, or to the end."""
    parts = []
    offset = 0
    while found := MARKER.search(text, offset):
        end = found.end()
        written = found[0]
        if (pair := pieces[int(found[1])].name).startswith("no "):
            closing = (
                part.end()
                for part in MARKER.finditer(text, end)
                if pieces[int(part[1])].name == pair[len("no ") :]
            )
            end = next(closing, len(text))
            written = marker(len(pieces))
            content = unflatten(text[found.start() : end], pieces, escape_text)
            pieces.append(Piece("verbatim", content, f"{{{pair}}}"))
        parts += [text[offset : found.start()], written]
        offset = end
    return "".join(parts) + text[offset:]
