"""A page or a fragment of HTML or XML as segments, and back.

A file, a line of text and a request to the server are all read here, so they get the same translation.
"""

import html
import itertools
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from nmtkit.languages import is_right_to_left, is_same_language, is_same_variety, parse_language
from nmtkit.text.markup import LETTER, Paragraph, Piece, find_partners, has_words, printable
from nmtkit.text.placeholders import TEMPLATE, find_protected
from nmtkit.text.segment import Context, Markup, Segment, Span
from nmtkit.text.tags import BLOCKS, TAG_NAME, serialize

_CODE = {
    "html": {"code", "kbd", "math", "pre", "samp", "script", "style", "svg", "textarea", "tt", "var"},
    "xml": {"code"},
}
_INSIDE_PARAGRAPHS = set("audio button canvas label object rp rt select template textarea video".split())
_END_TAG_IS_OPTIONAL = {"dd", "dt", "li", "option", "p", "td", "th", "tr"}
_MAX_EXCEPTIONS = 5  # how often translate="yes" may be nested in translate="no"
_TEXT_ATTRIBUTES = {"alt", "aria-description", "aria-label", "label", "placeholder", "summary", "title"}
_TEXT_META = re.compile(r"(?:og:|twitter:)?(?:description|title|image:alt)|keywords", re.IGNORECASE)
_OPTION_WITHOUT_VALUE = re.compile(r"<option(?![^>]*\s[:\[]?value\b)(?:\s[^>]*)?>", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""([^\s/>=]++)(?:\s*+=\s*+("[^"]*+"|'[^']*+'|[^\s>]*+))?""")


class MarkupRules(NamedTuple):
    """How a text's elements are read. Only DeepL's clients change the defaults."""

    markup: Markup = "html"
    ignored: Collection[str] = ()
    """The elements that are not translated."""
    splitting: Collection[str] = ()
    non_splitting: Collection[str] = ()
    """The elements that always end a sentence, and those that never do."""
    detects_outline: bool = False
    """Whether the children of an element with no text of its own are separate sentences."""


class Attribute(NamedTuple):
    """Some text inside a piece of markup."""

    piece: Piece
    span: Span
    """Where it is in the piece's raw form."""
    text: str
    serialize: Callable[[str], str]
    """Makes what replaces that span, from a translation."""


def _quoted(value: str) -> str:
    return '"' + html.escape(value, quote=False).replace('"', "&quot;") + '"'


def _attributes(piece: Piece) -> dict[str, Attribute]:
    tag = TAG_NAME.match(piece.raw) if piece.name and piece.kind in ("opening", "empty") else None
    attributes: dict[str, Attribute] = {}
    for found in _ATTRIBUTE.finditer(piece.raw, tag.end()) if tag else ():
        if value := found[2]:
            text = " ".join(html.unescape(value[1:-1] if value[0] in "\"'" else value).split())
            attributes.setdefault(found[1].lower(), Attribute(piece, Span(*found.span(2)), text, _quoted))
    return attributes


def text_attributes(piece: Piece) -> list[Attribute]:
    attributes = _attributes(piece)
    values = {name: attribute.text.lower() for name, attribute in attributes.items()}
    names = set(_TEXT_ATTRIBUTES)
    # The value of a button that has a name is sent to the server.
    if piece.name == "input" and values.get("type") in ("button", "reset", "submit") and "name" not in values:
        names.add("value")
    if piece.name == "meta" and _TEXT_META.fullmatch(values.get("name") or values.get("property", "")):
        names.add("content")
    if piece.name == "link":
        names.remove("title")  # it groups style sheets
    return [
        attribute
        for name, attribute in attributes.items()
        if name in names and not re.search(TEMPLATE, attribute.text)
    ]


def _is_untranslated(piece: Piece, rules: MarkupRules, language: str) -> bool:
    if piece.kind not in ("opening", "empty") or not piece.name or piece.name in ("html", "body"):
        return False  # on a whole page, translate="no" is only meant to silence the browser's offer
    values = {name: attribute.text.lower() for name, attribute in _attributes(piece).items()}
    own_language = values.get("lang") if rules.markup == "html" and parse_language(language) else None
    return (
        piece.name in _CODE[rules.markup]
        or piece.name in rules.ignored
        or values.get("translate") == "no"
        or "notranslate" in values.get("class", "").split()
        or _is_icon(piece)
        or not is_same_language(own_language or language, language)
    )


def _is_icon(piece: Piece) -> bool:
    """An icon font shows a word such as `search` as a picture."""
    return bool(
        re.search(r"""class\s*=\s*["']?[^"'>]*\bmaterial-(?:icons|symbols)|^<mat-icon\b""", piece.raw)
    )


def _shows_address(pieces: Sequence[Piece], start: int) -> bool:
    """Whether a link's text is a web address that has tags inside it."""
    if (pieces[start].name, pieces[start].kind) != ("a", "opening"):
        return False
    inside = list(itertools.takewhile(lambda piece: piece.name != "a", pieces[start + 1 : start + 30]))
    text = "".join(piece.text for piece in inside)
    return any(piece.name for piece in inside) and find_protected(text, []) == [
        (Span(0, len(text)), "address", None)
    ]


def _around_exceptions(
    pieces: Sequence[Piece], rules: MarkupRules, language: str, depth: int
) -> Iterator[Piece]:
    """An untranslated element, in which those with `translate="yes"` are translated after all."""
    index = 0
    while index < len(pieces):
        end = index + 1
        if _asks_for_translation(pieces[index]):
            end = _end_of_element(pieces, index)
            yield from _with_untranslated_merged(pieces[index:end], rules, language, depth + 1)
        else:
            yield Piece("break", pieces[index].raw)
        index = end


def _asks_for_translation(piece: Piece) -> bool:
    return "translate" in piece.raw and piece.kind == "opening" and _value(piece, "translate") == "yes"


def _value(piece: Piece, name: str) -> str | None:
    attribute = _attributes(piece).get(name)
    return attribute.text.lower() if attribute else None


def _end_of_element(pieces: Sequence[Piece], start: int) -> int:
    """The index after an element's last piece. One without an end tag ends with its parent or a sibling."""
    name = pieces[start].name
    if pieces[start].kind == "empty":
        return start + 1
    may_be_unclosed = name in _END_TAG_IS_OPTIONAL or name not in BLOCKS["html"]
    inside: Counter[str] = Counter()
    for index in range(start + 1, len(pieces)):
        piece = pieces[index]
        if piece.kind == "opening":
            is_nested = any(inside[parent] for parent in ("dl", "ol", "table", "ul"))
            is_sibling = piece.name == name or (
                name == "p" and piece.name in BLOCKS["html"] - _INSIDE_PARAGRAPHS
            )
            if name in _END_TAG_IS_OPTIONAL and is_sibling and not is_nested:
                return index
            inside[piece.name] += 1
        elif piece.kind == "closing":
            if inside[piece.name]:
                inside[piece.name] -= 1
            elif piece.name == name:
                return index + 1
            elif may_be_unclosed and piece.name in BLOCKS["html"]:
                return index
    return len(pieces)


def _with_untranslated_merged(
    pieces: Sequence[Piece], rules: MarkupRules, language: str, depth: int = 0
) -> Iterator[Piece]:
    """The pieces, with a single one for each element that is not to be translated."""
    partners = find_partners(pieces) if rules.markup == "xml" else {}
    index = 0
    while index < len(pieces):
        piece = pieces[index]
        end = index + 1
        if _is_untranslated(piece, rules, language) or _shows_address(pieces, index):
            if rules.markup == "html":
                end = _end_of_element(pieces, index)
            elif piece in partners:
                end = pieces.index(partners[piece], index) + 1
            raw = "".join(part.raw for part in pieces[index:end])
            may_have_exceptions = piece.name not in _CODE[rules.markup] and depth < _MAX_EXCEPTIONS
            if may_have_exceptions and any(map(_asks_for_translation, pieces[index + 1 : end])):
                yield Piece("break", piece.raw)
                yield from _around_exceptions(pieces[index + 1 : end], rules, language, depth)
                piece = Piece("break")
            elif piece.name == "textarea" and _value(piece, "translate") != "no":  # its attributes are shown
                yield Piece("empty", piece.raw, name=piece.name)
                piece = Piece("break", raw.removeprefix(piece.raw), name=piece.name)
            elif piece.name in BLOCKS[rules.markup]:
                piece = Piece("break", raw, name=piece.name)
            elif piece.name == "svg" or _is_icon(piece) or end == index + 1:
                piece = Piece("empty", raw)  # without its name, its attributes are left alone
            else:
                piece = Piece("verbatim", raw, raw, name=piece.name)
        yield piece
        index = end


def _outline(pieces: Sequence[Piece], partners: dict[Piece, Piece]) -> Iterator[Piece]:
    """The elements that are structure: they have siblings, and not even a single space lies between them."""
    children: list[list[Piece]] = [[]]
    for piece in [*pieces, None]:
        if piece is None or (piece.kind == "closing" and piece in partners):
            siblings = children.pop()
            if len(siblings) > 1 and all(child.name or child.kind == "empty" for child in siblings):
                yield from siblings
        elif piece.raw == " " or piece.raw.strip():
            children[-1].append(piece)
            if piece in partners:
                children.append([])


def _mark_blocks(pieces: Sequence[Piece], rules: MarkupRules, partners: dict[Piece, Piece]) -> None:
    outline = set(_outline(pieces, partners)) if rules.detects_outline else set()
    for piece in pieces:
        if piece.name in rules.splitting:
            piece.is_block = True
        elif piece.name not in rules.non_splitting:
            piece.is_block = (
                piece.name in BLOCKS[rules.markup] or piece in outline or partners.get(piece) in outline
            )
        elif piece.kind == "break":
            piece.kind = "empty"


def _split_menu(pieces: list[Piece]) -> list[list[Piece]]:
    """Links with no words between them are no sentence, so each becomes a paragraph."""
    parts: list[list[Piece]] = [[]]
    is_in_link = False
    for piece in pieces:
        if piece.name == "a":
            is_in_link = piece.kind == "opening"
            parts += [[piece], []]
        elif not is_in_link and has_words([piece]):
            return [pieces]
        else:
            parts[-1].append(piece)
    return parts


def _paragraphs(pieces: list[Piece], rules: MarkupRules) -> Iterator[list[Piece]]:
    """All the pieces, divided at block elements. A tag whose partner is in another part does not move."""
    partners = find_partners(pieces)
    _mark_blocks(pieces, rules, partners)
    for is_block, group in itertools.groupby(pieces, lambda piece: piece.is_block):
        run = list(group)
        for part in _split_menu(run) if rules.markup == "html" and not is_block else [run]:
            inside = set(part)
            for piece in part:
                if partners.get(piece, piece) not in inside:
                    piece.kind = "break"
            yield part


class Page:
    """The segments of some HTML or XML, or of Markdown, which may contain HTML."""

    def __init__(
        self,
        pieces: Sequence[Piece],
        languages: tuple[str, str],
        rules: MarkupRules | None = None,
        *,
        first_line: int | None = None,
        serialize: Callable[[list[Piece], Sequence[Piece]], str] = serialize,
        attributes: Sequence[Attribute] = (),
    ) -> None:
        """A page has a `first_line` if it is in a file. The `attributes` are those outside HTML tags."""
        rules = rules or MarkupRules()
        self._serialize = serialize
        merged = list(_with_untranslated_merged(pieces, rules, languages[0]))
        ends = itertools.accumulate(len(piece.raw) for piece in merged)
        span_of = {piece: Span(end - len(piece.raw), end) for piece, end in zip(merged, ends, strict=True)}
        attributes = list(attributes)
        for piece in merged if rules.markup == "html" else ():
            _update_language(piece, languages)
            attributes += text_attributes(piece)
        # They are replaced from right to left, so that the other spans of a tag stay right.
        self._attributes = [attribute for attribute in reversed(attributes) if LETTER.search(attribute.text)]

        lines = itertools.accumulate((piece.raw.count("\n") for piece in merged), initial=first_line or 0)
        line_of = dict(zip(merged, lines, strict=False))

        def context(piece: Piece) -> Context:
            return Context(f"line {line_of.get(piece, first_line)}" if first_line else "")

        self.parts: list[Paragraph | list[Piece]] = []
        """The paragraphs, and the pieces between them."""
        self.spans = [span_of.get(attribute.piece, Span(0, 0)) for attribute in self._attributes]
        """Where each segment is, in the text that the pieces make."""
        for part in _paragraphs(merged, rules):
            if has_words(part):
                words = [piece for piece in part if piece.kind == "text"]
                self.parts.append(Paragraph(part, context(words[0]), strict=bool(first_line)))
                self.spans.append(Span(span_of[words[0]].start, span_of[words[-1]].end))
            else:
                self.parts.append(part)
        self.segments = [
            Segment(attribute.text, context=context(attribute.piece)) for attribute in self._attributes
        ]
        self.attribute_count = len(self.segments)
        """The segments of the attributes come first."""
        self.segments += [part.segment for part in self.parts if isinstance(part, Paragraph)]

    def write(self, translations: Iterator[Segment]) -> str:
        """The page with its translations, of which it takes as many as it has segments."""
        originals = {attribute.piece: attribute.piece.raw for attribute in self._attributes}
        for attribute in self._attributes:
            text = printable(next(translations).text).strip()
            if text and text != attribute.text:
                _replace(attribute, text)
        written: list[str] = []
        for part in self.parts:
            pieces = part.translated(next(translations)) if isinstance(part, Paragraph) else part
            if isinstance(part, Paragraph) and pieces is not part.pieces:
                if written and _OPTION_WITHOUT_VALUE.fullmatch(written[-1]):  # a form would submit its text
                    value = " ".join("".join(piece.text for piece in part.pieces).split())
                    written[-1] = f"{written[-1][:-1]} value={_quoted(value)}>"
                written.append(self._serialize(pieces, part.pieces))
            else:
                written += [piece.raw for piece in pieces]
        for piece, raw in originals.items():  # an n-best list writes the page again
            piece.raw = raw
        return "".join(written)


def _replace(attribute: Attribute, text: str) -> None:
    piece, span, _, serialize = attribute
    piece.raw = piece.raw[: span.start] + serialize(text) + piece.raw[span.end :]


def _update_language(piece: Piece, languages: tuple[str, str]) -> None:
    """Give an element the target's language and direction, where it names the source's."""
    attributes = _attributes(piece)
    if not ({"lang", "xml:lang", "dir"} & attributes.keys() or piece.name == "html") or not parse_language(
        languages[1]
    ):
        return
    old, new = ("rtl" if is_right_to_left(language) else "ltr" for language in languages)
    if piece.name == "html" and piece.kind == "opening" and new == "rtl" and "dir" not in attributes:
        piece.raw = f'{piece.raw[:-1]} dir="rtl">'
    for name, attribute in reversed(attributes.items()):
        if name in ("lang", "xml:lang") and not is_same_variety(attribute.text, languages[1]):
            _replace(attribute, languages[1])
        elif name == "dir" and attribute.text.lower() == old != new:
            _replace(attribute, new)
