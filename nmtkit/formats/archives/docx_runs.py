"""A Word paragraph as pieces, and back. Its commonest formatting is the base, and each other one is a tag."""

import copy
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from lxml import etree
from lxml.etree import _Element as Element

from nmtkit.formats.archives.docx_fields import is_bound_to_data
from nmtkit.formats.archives.runs import XML_SPACE, Marking
from nmtkit.formats.syntax.xml_text import name_of
from nmtkit.languages import is_right_to_left
from nmtkit.text.markup import Paragraph, Piece, has_words
from nmtkit.text.segment import Segment

_CONTAINERS = {"bdo", "customXml", "dir", "hyperlink", "ins", "moveTo", "smartTag"}
_PROPERTIES = {"customXmlPr", "pPr", "rPr", "smartTagPr"}
_BREAKS = {"br", "cr", "ptab", "tab"}
_DROPPED = {"lastRenderedPageBreak", "proofErr", "softHyphen"}  # they describe words that are gone
_LIKE_WORDS = {"fldSimple", "oMath", "sym"}
_INVISIBLE_PROPERTIES = {"lang", "noProof"}
# The schema fixes the order of properties.
_AFTER_LANGUAGE = {"eastAsianLayout", "specVanish", "oMath", "rPrChange"}
_AFTER_RTL = {"cs", "em", "lang", *_AFTER_LANGUAGE}
_AFTER_BIDI = set(
    """adjustRightInd snapToGrid spacing ind contextualSpacing mirrorIndents suppressOverlap jc textDirection
    textAlignment textboxTightWrap outlineLvl divId cnfStyle rPr sectPr pPrChange""".split()
)
_NO_BREAK_HYPHEN = "\u2011"


@dataclass(eq=False)
class _Node(Piece):
    """A piece with its XML. An opening named `format` has only `properties`."""

    contents: list[tuple[Element, Element | None]] = field(default_factory=list)
    """The elements that it writes, each with the run that it was in, if any."""
    container: Element | None = None
    """For an opening, the element that takes what follows."""
    properties: Element | None = None
    """The formatting of text. For an opening, that of the text in it."""


def _attribute(element: Element, name: str) -> str | None:
    return element.get(etree.QName(etree.QName(element).namespace, name).text)


def _children(element: Element) -> list[Element]:
    return [child for child in element if name_of(child) not in _PROPERTIES]


def _look(properties: Element | None) -> str:
    """A key that is equal for two runs that look the same."""
    parts = []
    for child in () if properties is None else properties:
        if name_of(child) == "rFonts" and all(key.endswith("}hint") for key in map(str, child.attrib)):
            continue
        if name_of(child) not in _INVISIBLE_PROPERTIES:
            parts += [(name_of(node), sorted(node.attrib.items())) for node in child.iter(etree.Element)]
    return repr(parts)


def _leaves(parent: Element) -> Iterator[tuple[Element, Element | None]]:
    """The children, with each run replaced by its own. Each comes with its run."""
    for child in _children(parent):
        if name_of(child) == "r":
            yield from ((leaf, child) for leaf in _children(child))
        else:
            yield child, None


def _field_ends(leaves: Sequence[tuple[Element, Element | None]]) -> dict[int, tuple[int | None, int]]:
    """For the index where a field begins, those of its separator and its end, if it ends among the leaves."""
    ends = {}
    unclosed: list[int] = []
    separators = {}
    for index, (leaf, _) in enumerate(leaves):
        kind = _attribute(leaf, "fldCharType") if name_of(leaf) == "fldChar" else None
        if kind == "begin":
            unclosed.append(index)
        elif kind == "separate" and unclosed:
            separators[unclosed[-1]] = index
        elif kind == "end" and unclosed:
            begin = unclosed.pop()
            ends[begin] = separators.get(begin), index
    return ends


class WordParagraph:
    """A `w:p` element. It has no `segment` if it has no words."""

    def __init__(self, element: Element) -> None:
        self._element = element
        self._numbers = itertools.count(1)
        self._pieces: list[Piece] = []
        self._base = self._read(element)
        self._paragraph = Paragraph(self._pieces) if has_words(self._pieces) else None
        self.segment = self._paragraph.segment if self._paragraph else None

    def _read(self, parent: Element) -> Element | None:
        """Add the pieces of an element's content, and return its base formatting."""
        return self._read_leaves(list(_leaves(parent)), in_field=False)

    def _read_leaves(self, leaves: list[tuple[Element, Element | None]], *, in_field: bool) -> Element | None:
        nodes = list(self._nodes(leaves, in_field=in_field))
        texts = [node for node in nodes if node.kind == "text"]
        looks = {node: _look(node.properties) for node in texts}
        sizes: Counter[str] = Counter()
        for node in texts:
            sizes[looks[node]] += len(node.text.strip())
        base = max(sizes, key=sizes.__getitem__, default="")
        current = base
        after_text = len(self._pieces)
        for node in nodes:
            look = current if node.text == " " else looks.get(node, current)
            if node.kind == "opening":
                look = base
            if look != current:
                if current != base:
                    self._pieces.insert(after_text, _Node("closing", name="format"))
                if look != base:
                    self._pieces.append(_Node("opening", name="format", properties=node.properties))
                current = look
            self._pieces.append(node)
            if node.kind == "opening":
                self._read_inside(node)
            elif node.kind == "text" and node.text != " ":
                after_text = len(self._pieces)
        if current != base:
            self._pieces.insert(after_text, _Node("closing", name="format"))
        return next((node.properties for node in texts if looks[node] == base), None)

    def _read_inside(self, opening: _Node) -> None:
        closing = _Node("closing", name=opening.name)
        if opening.container is not None:
            opening.properties = self._read(opening.container)
        else:
            # The opening of a link's field comes with all of the field.
            leaves = opening.contents
            separator = _field_ends(leaves)[0][0] or 0
            opening.contents = leaves[: separator + 1]
            opening.properties = self._read_leaves(leaves[separator + 1 : -1], in_field=True)
            closing.contents = leaves[-1:]
        self._pieces.append(closing)

    def _nodes(self, leaves: list[tuple[Element, Element | None]], *, in_field: bool) -> Iterator[_Node]:
        fields = _field_ends(leaves)
        index = 0
        while index < len(leaves):
            if index in fields:
                separator, end = fields[index]
                yield self._field(leaves[index : end + 1], is_shown=separator is not None, in_field=in_field)
                index = end
            elif name_of(leaves[index][0]) not in _DROPPED:
                yield self._node(*leaves[index])
            index += 1

    def _field(
        self, leaves: list[tuple[Element, Element | None]], *, is_shown: bool, in_field: bool
    ) -> _Node:
        """Word computes a field's text again, unless it is a link's."""
        code = "".join(leaf.text or "" for leaf, _ in leaves if name_of(leaf) == "instrText").upper().split()
        if code[:1] == ["HYPERLINK"] and is_shown and not in_field:
            return _Node("opening", name="field", contents=leaves)
        if code[:1] in (["XE"], ["TC"], ["TA"]):
            return _Node("empty", contents=leaves)  # a hidden entry of an index
        return self._like_word(leaves)

    def _like_word(self, contents: list[tuple[Element, Element | None]]) -> _Node:
        return _Node("verbatim", text=f"{{{next(self._numbers)}}}", contents=contents)

    def _node(self, leaf: Element, run: Element | None) -> _Node:
        name = name_of(leaf)
        contents = [(leaf, run)]
        if run is not None and name in ("t", "noBreakHyphen"):
            text = (leaf.text or "") if name == "t" else _NO_BREAK_HYPHEN
            return _Node("text", text=text, properties=run.find("{*}rPr"))
        if name in _CONTAINERS:
            return _Node("opening", name=name, contents=contents, container=leaf)
        if name == "sdt" and (inside := leaf.find("{*}sdtContent")) is not None:
            if is_bound_to_data(leaf):
                return self._like_word(contents)
            return _Node("opening", name=name, contents=contents, container=inside)
        if name in _LIKE_WORDS:
            return self._like_word(contents)
        # A field that goes on in another paragraph, such as a table of contents, must not move.
        return _Node(
            "break" if name in _BREAKS or name in ("fldChar", "instrText") else "empty", contents=contents
        )

    def replace(self, translation: Segment, language: Marking) -> bool:
        """Put a translation in the element, marked with its language. Return whether it differs."""
        assert self._paragraph
        pieces = self._paragraph.translated(translation)
        if pieces is self._pieces:
            return False
        _clear(self._element)
        if language.is_right_to_left is not None:
            if self._element.find("{*}pPr") is None:
                _add(self._element, "pPr")
            _set_property(self._element[0], "bidi", _AFTER_BIDI, val=str(int(language.is_right_to_left)))
        stack = [(self._element, self._base)]
        for piece in _with_ranges_in_order(pieces):
            parent, properties = stack[-1]
            if not isinstance(piece, _Node):
                _add_text(parent, piece.text, properties, language)
                continue
            _add_contents(parent, piece.contents)
            if piece.kind == "closing":
                stack.pop()
            elif piece.container is not None:
                _clear(piece.container)
                stack.append((piece.container, piece.properties))
            elif piece.kind == "opening":
                stack.append((parent, piece.properties))
        return True


def _clear(parent: Element) -> None:
    for child in _children(parent):
        parent.remove(child)


def _with_ranges_in_order(pieces: list[Piece]) -> list[Piece]:
    """Make each bookmark, or other range, start before it ends, wherever its two marks have moved."""
    ranges = defaultdict(list)
    for index, piece in enumerate(pieces):
        if isinstance(piece, _Node) and piece.kind == "empty":
            mark = piece.contents[0][0]
            name = name_of(mark)
            if name.endswith(("Start", "End")):
                key = name.removesuffix("Start").removesuffix("End"), _attribute(mark, "id")
                ranges[key].append((index, name))
    ordered = list(pieces)
    for (first, name), *_, (last, _) in (marks for marks in ranges.values() if len(marks) > 1):
        if name.endswith("End"):
            ordered[first], ordered[last] = pieces[last], pieces[first]
    return ordered


def _add(parent: Element, name: str) -> Element:
    return etree.SubElement(parent, etree.QName(etree.QName(parent).namespace, name))


def _add_contents(parent: Element, contents: list[tuple[Element, Element | None]]) -> None:
    for run, group in itertools.groupby(contents, lambda content: content[1]):
        target = parent
        if run is not None:
            target = etree.SubElement(parent, run.tag, dict(run.attrib))
            target.extend(map(copy.deepcopy, run.findall("{*}rPr")))
        target.extend([leaf for leaf, _ in group])


def _add_text(parent: Element, text: str, properties: Element | None, language: Marking) -> None:
    run = _add(parent, "r")
    if properties is not None:
        run.append(copy.deepcopy(properties))
    if language.tag:
        _mark(run[0] if len(run) else _add(run, "rPr"), language)
    for index, part in enumerate(text.split(_NO_BREAK_HYPHEN)):
        if index:
            _add(run, "noBreakHyphen")
        element = _add(run, "t")
        element.text = part
        element.set(XML_SPACE, "preserve")


def _mark(properties: Element, language: Marking) -> None:
    tag = str(language.tag)
    _set_property(properties, "lang", _AFTER_LANGUAGE, **{"bidi" if is_right_to_left(tag) else "val": tag})
    if language.is_right_to_left is not None:
        _set_property(properties, "rtl", _AFTER_RTL, val=str(int(language.is_right_to_left)))
        # Word keeps a second weight, slant and size for scripts that run from right to left.
        for style in list(properties):
            if name_of(style) in ("b", "i", "sz") and properties.find(f"{style.tag!s}Cs") is None:
                style.addnext(properties.makeelement(f"{style.tag!s}Cs", dict(style.attrib)))


def _set_property(properties: Element, name: str, followers: set[str], **values: str) -> None:
    namespace = etree.QName(properties).namespace
    etree.strip_elements(properties, f"{{{namespace}}}{name}")
    later = [
        child
        for child in properties.iterchildren(etree.Element)
        if name_of(child) in followers or etree.QName(child).namespace != namespace
    ]
    _add(properties, name).attrib.update({f"{{{namespace}}}{key}": value for key, value in values.items()})
    properties.extend(later)


def renumber_format_changes(roots: Iterable[Element]) -> None:
    """A tracked change of formatting is copied with its run, and each copy needs an id of its own."""
    unused = itertools.count(1 << 30)
    seen = set()
    for change in (change for root in roots for change in root.iter("{*}rPrChange")):
        key = etree.QName(etree.QName(change).namespace, "id").text
        if change.get(key) in seen:
            change.set(key, str(next(unused)))
        seen.add(change.get(key))
