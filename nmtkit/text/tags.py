"""Reading HTML or XML as pieces, and writing pieces as HTML or XML. The text may be any fragment."""

import html
import re
from collections.abc import Iterator, Sequence

from nmtkit.errors import InputError
from nmtkit.text.markup import Piece, text_pieces
from nmtkit.text.offsets import line_finder
from nmtkit.text.placeholders import TEMPLATE
from nmtkit.text.segment import Markup

ENTITY = r"&(?:\w++|#\d{1,7}|#[xX][0-9a-fA-F]{1,6});"
TAG_NAME = re.compile(r"<(/?)([^\W\d][\w:.-]*+)")
BLOCKS: dict[Markup, set[str]] = {
    "html": set(
        """
        address article aside audio base blockquote body button canvas caption center col colgroup dd details
        dialog dir div dl dt fieldset figcaption figure footer form frame frameset h1 h2 h3 h4 h5 h6 head
        header hgroup hr html iframe label legend li link main menu meta nav noframes noscript object ol
        optgroup option p param pre rp rt script search section select style summary table tbody td template
        textarea tfoot th thead title tr track ul video
        """.split()
    ),
    "xml": {"li", "p", "td", "title"},  # nothing is known of XML's elements, but for these of XHTML and DITA
}
"""The elements that no sentence goes across."""

_VOID = set("area base br col embed hr img input link meta source track wbr".split())
# Each pattern matches whether or not its end is there, so no text is scanned twice.
_TOKEN = r"""
    <!--.*?(?:(?P<comment_end>-->)|\Z) | (?P<data_end><!\[CDATA\[|\]\]>)
    | <!DOCTYPE[^<>[]*+\[.*?(?:\]\s*+>|\Z)(?P<subset_end>) | <%(?:(?!%>|<%).)*+(?P<template_end>%>)?
    | <\?(?:php|=).*?(?:(?P<code_end>\?>)|\Z) | <(?:[!?]|/(?=>))[^<>]*+(?P<declaration_end>>)?
    | </?[^\W\d][\w:.-]*+(?![^\s/>])
      (?:[^<>=]++|=\s*+(?:"[^"]*+"?|'[^']*+'?)?|<[?%][^<>]*+>)*+(?P<tag_end>>)?
"""
_RAW_TEXT = r"<(?P<element>script|style)(?=[\s>])[^<>]*+(?<!/)>.*?(?:(?P<raw_end></(?P=element)\s*+>)|\Z) |"
_TOKENS = {"html": _RAW_TEXT + _TOKEN, "xml": _TOKEN}
_FLAGS = re.VERBOSE | re.DOTALL | re.IGNORECASE
_IN_TEXT = re.compile(rf"({TEMPLATE}|{ENTITY}|[ \t\r\n\f]{{2,}}+|[\t\r\n\f])")
_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "{": "&#123;"}
_STARTS_MARKUP = re.compile(rf"{ENTITY}|<(?![\s\d=])|\{{[{{%]")


def has_markup(line: str) -> bool:
    """Whether a line that was given as plain text surely has markup. A code span only quotes it."""
    if "<" not in line and "&" not in line:
        return False
    is_quoted = any(re.search(rf"<[^<>]*+>|{ENTITY}", code) for code in line.split("`")[1::2])
    return not is_quoted and bool(re.search(r"</\w++>|<br ?/?>|&(?:amp|nbsp|lt|gt|quot|#\d++);", line))


def tag_piece(raw: str, markup: Markup = "html") -> Piece:
    """The piece for a tag, a comment or a declaration."""
    tag = TAG_NAME.match(raw)
    if raw.startswith(("<%", "<?php", "<?=")):
        return template_piece(raw)
    if not tag:
        return Piece("break" if raw.startswith(("<![", "]]>")) else "empty", raw)
    name = tag[2].lower() if markup == "html" else tag[2]
    is_empty = raw.endswith("/>") or (markup == "html" and name in _VOID)
    if name == "br" and (is_empty or markup == "html"):
        return Piece("break", raw, name=name)
    if tag[1]:
        return Piece("closing", raw, name=name)
    return Piece("empty" if is_empty else "opening", raw, name=name)


def template_piece(raw: str) -> Piece:
    """A statement may divide alternatives, so no words move across it. An expression stands for a word."""
    is_expression = re.match(r"\{\{(?![<%])|<%[=-]|<\?(?:=|php\s+(?:echo|print|_e\(|the_))", raw)
    return Piece("verbatim", raw, raw) if is_expression else Piece("break", raw)


def tokenize(
    text: str, markup: Markup = "html", *, strict: bool = False, splits_lines: bool = False
) -> list[Piece]:
    """The pieces of a text. Joined, they make the same text.

    Markup that the text ends inside is refused if it is `strict`. A line end is a space, unless it
    `splits_lines`.
    """
    pieces: list[Piece] = []
    offset = 0
    for token in re.finditer(_TOKENS[markup], text, _FLAGS):
        is_closed = (token.lastgroup or "").endswith("_end")
        if strict and not is_closed and token.end() == len(text) and not token[0].startswith("<%"):
            line = line_finder(text)(token.start())
            raise InputError(f"Line {line} has markup that is damaged or never closed: {token[0][:30]!r}.")
        if is_closed or token[0].startswith("<!--") or token.lastgroup == "element":
            pieces += _text(text[offset : token.start()], splits_lines)
            element = token.groupdict().get("element")
            pieces.append(
                Piece("break", token[0], name=element.lower()) if element else tag_piece(token[0], markup)
            )
            offset = token.end()
    return [*pieces, *_text(text[offset:], splits_lines)]


def _text(text: str, splits_lines: bool) -> Iterator[Piece]:
    for index, part in enumerate(_IN_TEXT.split(text)):
        if index % 2 == 0:
            yield from text_pieces(part)
        elif part.startswith(("{", "<")):
            yield template_piece(part)
        elif part.startswith("&"):
            yield _entity(part)
        else:
            has_line_end = "\n" in part or "\r" in part
            # A tab that indents nothing may divide columns.
            is_break = splits_lines if has_line_end else "\t" in part
            yield Piece("break", part) if is_break else Piece("space", part, " ")


def _entity(raw: str) -> Piece:
    character = html.unescape(raw)
    if character.isspace():
        return Piece("hard_space", raw, " ")
    return Piece("text", raw, character) if len(character) == 1 else Piece("verbatim", raw, raw)


def serialize(translated: list[Piece], source: Sequence[Piece]) -> str:
    """Write a translation as its source is written: a character is an entity if it was one there."""
    words = [piece for piece in source if piece.kind == "text"]
    entities = {piece.text: piece.raw for piece in reversed(words) if piece.raw != piece.text}
    bare = {"{", *(character for piece in words if piece.raw == piece.text for character in piece.raw)}

    def escaped(text: str, offset: int) -> str:
        character = text[offset]
        if character in entities:
            return entities[character]
        if character in _ESCAPES and (character not in bare or _STARTS_MARKUP.match(text, offset)):
            return _ESCAPES[character]
        return character

    return "".join(
        "".join(escaped(piece.text, offset) for offset in range(len(piece.text)))
        if piece.kind == "translation"
        else piece.raw
        for piece in translated
    )
