"""HTML pages and fragments. Only text and a few attributes are replaced, and the rest is copied."""

import contextlib
import html
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from html.parser import HTMLParser
from typing import NamedTuple

import webencodings
from markdown_it.common.html_blocks import block_names

from nmtkit.errors import InputError
from nmtkit.formats.document import Document, Source
from nmtkit.text.markup import (
    LETTER,
    Paragraph,
    Piece,
    has_words,
    line_number,
    printable,
    same_language,
    text_pieces,
)
from nmtkit.text.segment import Segment, Span

TEMPLATE = r"\{\{\{?[^{}]*+\}\}\}?|\{%[^{}]*+\}"
"""A regular expression for the expressions and statements of Liquid, Jinja and their like."""

_BLOCKS = {*block_names, "audio", "button", "canvas", "hgroup", "label", "meta", "noscript", "object", "pre"}
_BLOCKS |= {"rp", "rt", "script", "select", "style", "template", "textarea", "video"}
_VOID = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "track", "wbr"}
_CODE = {"code", "kbd", "math", "pre", "samp", "script", "style", "svg", "textarea", "tt", "var"}
_END_TAG_IS_OPTIONAL = {"dd", "dt", "li", "option", "p", "td", "th", "tr"}
_TEXT_ATTRIBUTES = {"alt", "aria-description", "aria-label", "label", "placeholder", "summary", "title"}
_TEXT_META = re.compile(r"(?:og:|twitter:)?(?:description|title|image:alt)|keywords", re.IGNORECASE)

_TAG_NAME = re.compile(r"<(/?)([a-zA-Z][^\s/>]*+)")
_ATTRIBUTE = re.compile(r"""([^\s/>=]++)(?:\s*+=\s*+("[^"]*+"|'[^']*+'|[^\s>]*+))?""")
_CHARSET = re.compile(
    rb"""<!--.*?(?:-->|\Z)|<(?:meta\s[^<>]*?charset|\?xml\s[^<>]*?encoding)\s*=\s*["']?([\w:.-]+)""",
    re.IGNORECASE | re.DOTALL,
)
_CHARSET_WITHIN = 8192  # bytes


class _Tokenizer(HTMLParser):
    """Notes the line and column at which each token starts, and whether it is text."""

    def __init__(self) -> None:
        super().__init__()
        self.starts: list[tuple[int, int, bool]] = []

    def handle_data(self, data: str) -> None:
        if not (self.starts and self.starts[-1][2]):
            self.starts.append((*self.getpos(), True))

    def _handle_markup(self, *_: object, **__: object) -> None:
        self.starts.append((*self.getpos(), False))

    handle_starttag = handle_startendtag = handle_endtag = _handle_markup
    handle_comment = handle_decl = handle_pi = unknown_decl = _handle_markup


def markup_piece(raw: str) -> Piece:
    """The piece for a tag, a comment or a declaration."""
    tag = _TAG_NAME.match(raw)
    if not tag:
        return Piece("empty", raw)
    name = tag[2].lower()
    if name == "br":
        return Piece("break", raw)
    if tag[1]:
        return Piece("closing", raw, name=name)
    return Piece("empty" if name in _VOID or raw.endswith("/>") else "opening", raw, name=name)


def template_piece(raw: str) -> Piece:
    """A statement may divide alternatives, so no words move across it. An expression stands for a word."""
    return Piece("break", raw) if raw.startswith(("{%", "{{<", "{{%")) else Piece("verbatim", raw, raw)


def tokenize(text: str, first_line: int = 1) -> list[Piece]:
    """The pieces of some HTML. Joined, they make the same text."""
    tokenizer = _Tokenizer()
    # The parser stops at what it cannot finish. Its `close` would take quadratic time to go on from there.
    with contextlib.suppress(AssertionError, ValueError):
        tokenizer.feed(f"{text}<end>")
    lines = [0, *(found.end() for found in re.finditer("\n", text))]
    starts = [(lines[line - 1] + column, is_text) for line, column, is_text in tokenizer.starts]
    if not starts or starts[-1][0] != len(text):
        line, column = tokenizer.getpos()
        offset = min(lines[line - 1] + column, starts[-1][0] if tokenizer.rawdata == "" else len(text))
        line = first_line - 1 + line_number(text, offset)
        raise InputError(f"Line {line} has markup that is damaged or never closed: {text[offset:][:30]!r}.")
    pieces = [Piece("empty", text[: starts[0][0]])] if starts[0][0] else []  # the parser skips `</>`
    for (start, is_text), (end, _) in itertools.pairwise(starts):
        if not is_text:
            pieces.append(markup_piece(text[start:end]))
            continue
        for index, part in enumerate(re.split(f"({TEMPLATE})", text[start:end])):
            pieces += [template_piece(part)] if index % 2 else text_pieces(part, html.unescape)
    return pieces


class Attribute(NamedTuple):
    """Some text inside a piece of markup."""

    piece: Piece
    span: Span
    """Where it is in the piece's raw form."""
    text: str
    spell: Callable[[str], str]
    """Makes what replaces that span, from a translation."""


def _quoted(value: str) -> str:
    return '"' + html.escape(value, quote=False).replace('"', "&quot;") + '"'


def _attributes(piece: Piece) -> dict[str, Attribute]:
    tag = _TAG_NAME.match(piece.raw) if piece.name and piece.kind in ("opening", "empty") else None
    attributes: dict[str, Attribute] = {}
    for found in _ATTRIBUTE.finditer(piece.raw, tag.end()) if tag else ():
        if value := found[2]:
            text = " ".join(html.unescape(value[1:-1] if value[0] in "\"'" else value).split())
            attributes.setdefault(found[1].lower(), Attribute(piece, Span(*found.span(2)), text, _quoted))
    return attributes


def _text_attributes(piece: Piece) -> list[Attribute]:
    attributes = _attributes(piece)
    values = {name: one.text.lower() for name, one in attributes.items()}
    names = set(_TEXT_ATTRIBUTES)
    # The value of a button that has a name is sent to the server.
    if piece.name == "input" and values.get("type") in ("button", "reset", "submit") and "name" not in values:
        names.add("value")
    if piece.name == "meta" and _TEXT_META.fullmatch(values.get("name") or values.get("property", "")):
        names.add("content")
    if piece.name == "link":
        names.remove("title")  # it groups style sheets
    return [one for name, one in attributes.items() if name in names and not re.search(TEMPLATE, one.text)]


def _is_untranslated(piece: Piece, language: str) -> bool:
    if piece.kind not in ("opening", "empty") or piece.name in ("html", "body"):
        return False  # on a whole page, translate="no" is only meant to silence the browser's offer
    values = {name: one.text.lower() for name, one in _attributes(piece).items()}
    return (
        piece.name in _CODE
        or values.get("translate") == "no"
        or "notranslate" in values.get("class", "").split()
        or not same_language(values.get("lang") or language, language)
    )


def _end_of_element(pieces: Sequence[Piece], start: int) -> int:
    """The index after an element's last piece. One without an end tag ends with its parent or a sibling."""
    name = pieces[start].name
    if pieces[start].kind == "empty":
        return start + 1
    may_be_unclosed = name in _END_TAG_IS_OPTIONAL or name not in _BLOCKS
    inside: Counter[str] = Counter()
    for index in range(start + 1, len(pieces)):
        piece = pieces[index]
        if piece.kind == "opening":
            is_nested = any(inside[parent] for parent in ("dl", "ol", "table", "ul"))
            is_sibling = piece.name == name or (name == "p" and piece.name in block_names)
            if name in _END_TAG_IS_OPTIONAL and is_sibling and not is_nested:
                return index
            inside[piece.name] += 1
        elif piece.kind == "closing":
            if inside[piece.name]:
                inside[piece.name] -= 1
            elif piece.name == name:
                return index + 1
            elif may_be_unclosed and piece.name in _BLOCKS:
                return index
    return len(pieces)


def _with_untranslated_merged(pieces: Sequence[Piece], language: str) -> Iterator[Piece]:
    """The pieces, with a single one for each element that is not to be translated."""
    index = 0
    while index < len(pieces):
        piece = pieces[index]
        end = index + 1
        if _is_untranslated(piece, language):
            end = _end_of_element(pieces, index)
            raw = "".join(one.raw for one in pieces[index:end])
            if piece.name in _BLOCKS:
                piece = Piece("break", raw, name=piece.name)
            elif piece.name == "svg" or piece.kind == "empty":
                piece = Piece("empty", raw)
            else:
                piece = Piece("verbatim", raw, raw)
        yield piece
        index = end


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


def _spell(pieces: list[Piece]) -> str:
    def escaped(text: str) -> str:
        text = html.escape(text, quote=False).replace("\xa0", "&nbsp;")
        return re.sub(r"\{(?=[{%])", "&#123;", text)

    return "".join(escaped(piece.text) if piece.kind == "translation" else piece.raw for piece in pieces)


class Page:
    """The segments of some HTML, or of Markdown, which may contain it."""

    def __init__(
        self,
        pieces: Sequence[Piece],
        source: Source,
        spell: Callable[[list[Piece]], str] = _spell,
        attributes: Sequence[Attribute] = (),
    ) -> None:
        """`spell` writes a translated paragraph. The `attributes` are those outside HTML tags."""
        self._spell = spell
        merged = list(_with_untranslated_merged(pieces, source.source_language))
        for piece in merged:
            _update_language(piece, source)
        found = [*attributes, *(one for piece in merged for one in _text_attributes(piece))]
        # They are replaced from right to left, so that the other spans of a tag stay right.
        self._attributes = [one for one in reversed(found) if LETTER.search(one.text)]
        self._parts = [
            Paragraph(part) if has_words(part) else part
            for _, group in itertools.groupby(merged, lambda piece: piece.name in _BLOCKS)
            for part in _split_menu(list(group))
        ]
        self.segments = [Segment(one.text) for one in self._attributes]
        self.segments += [part.segment for part in self._parts if isinstance(part, Paragraph)]

    def write(self, translations: Iterator[Segment]) -> str:
        """Takes as many translations as there are segments."""
        for attribute in self._attributes:
            text = printable(next(translations).text).strip()
            if text and text != attribute.text:
                _replace(attribute, text)
        written = []
        for part in self._parts:
            pieces = part.translated(next(translations)) if isinstance(part, Paragraph) else part
            if isinstance(part, Paragraph) and pieces is not part.pieces:
                written.append(self._spell(pieces))
            else:
                written += [piece.raw for piece in pieces]
        return "".join(written)


def _replace(attribute: Attribute, text: str) -> None:
    piece, span, _, spell = attribute
    piece.raw = piece.raw[: span.start] + spell(text) + piece.raw[span.end :]


def _update_language(piece: Piece, source: Source) -> None:
    for name, attribute in reversed(_attributes(piece).items()):
        if name in ("lang", "xml:lang") and not same_language(attribute.text, source.target_language):
            _replace(attribute, source.target_language.replace("_", "-"))


def _declared_encoding(content: bytes) -> str | None:
    """The page's character set as a browser takes it, which reads Latin-1 as Windows-1252, for example."""
    label = next(filter(None, _CHARSET.findall(content[:_CHARSET_WITHIN])), b"").decode()
    known = webencodings.lookup(label)
    return known.codec_info.name if known else label or None


def read(source: Source) -> Document:
    declared = _declared_encoding(source.content)
    file = source.decode(declared)
    encoding = file.encoding
    # A browser may read a page that declares nothing in any encoding, so one that is ASCII stays so.
    is_open = not (declared or source.encoding or file.has_mark)
    if is_open and file.text.isascii() and re.search(r"(?i)<!doctype\s|<html[\s>]", file.text):
        encoding = "ascii"
    page = Page(tokenize(file.text), source)

    def write(translations: Sequence[Segment]) -> bytes:
        return file.encode(page.write(iter(translations)), encoding, "xmlcharrefreplace")

    return Document(page.segments, write)
