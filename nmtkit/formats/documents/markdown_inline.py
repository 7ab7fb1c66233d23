"""The inline syntax of a Markdown block as pieces, and back."""

import bisect
import functools
import itertools
import re
from collections.abc import Callable, Sequence
from typing import Any

from markdown_it import MarkdownIt, rules_inline
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from nmtkit.formats.documents.markdown_dialects import EXPRESSION, JSX_TAG, attribute_labels
from nmtkit.text.html import Attribute
from nmtkit.text.markup import LINE_END, Piece, find_partners, text_pieces
from nmtkit.text.placeholders import TEMPLATE
from nmtkit.text.segment import Span
from nmtkit.text.tags import tag_piece, template_piece

MAX_NESTING = 40
"""The most lists and quotations inside each other."""

# The syntax that common dialects add to CommonMark.
_EXTENSION = re.compile(
    rf"""
    (?P<template>{TEMPLATE})
    | (?P<attributes>\{{[ ]?(?:[:\#.]|[\w-]++=)[^{{}}]*+\}})
    | (?P<break>
        ^\[\^[^][\s]++\]: | ^\[![A-Za-z]++\][+-]? | \A\[[ xX]\](?=\s)  # a footnote's text, an alert, a task
        | ^(?::::|!!!).* | ^:(?=\s) | \$\$[^$]++\$\$  # a container, a definition, a displayed formula
    )
    | (?P<empty>\[\^[^][\s]++\])  # a reference to a footnote
    | (?P<verbatim>
        \[\[[^][]++\]\] | (?<!\w):[a-z][\w+-]*+:(?!\w)  # a wiki link, an emoji
        | \+\+[\w+-]+\+\+  # keys
        | (?<!\w)\$(?![\s\d])[^$`\n]++(?<!\s)\$(?!\w)  # a formula
    )
    """,
    re.VERBOSE | re.MULTILINE,
)
_JAVASCRIPT = re.compile(
    rf"(?P<attributes>\{{(?:#|/\*)[^{{}}]*+\}})|(?P<verbatim>{EXPRESSION})|(?P<component>{JSX_TAG})"
)
_ADDRESS = re.compile(r"""(\b(?:https?://|www\.)[^\s<>]*(?<![.,;:!?)"']))""")
_LINK_TITLE = re.compile(r'\s"([^"\\&{]++)"\s*+\)$')

_SPECIAL = re.compile(r"[\\`*_[\]<~$]|&(?=#?\w+;)|(?<=\{)[{%:#.]|!$|(?<!\S)#(?=#*+\s*+$)")
_STARTS_BLOCK = re.compile(
    r"\d{1,9}(?=[.)](?!\S))|(?=[>=:|]|[-+*](?![^\s*-])|#++(?!\S)|\[[^]]*+\]:|~~~|```|___|<)"
)
_ENTITIES = {"<": "&lt;", "&": "&amp;"}  # not every dialect knows a backslash before these
_EMPHASIS = {"*": "em", "_": "em", "**": "strong", "__": "strong", "~~": "s"}

Rule = Callable[[StateInline, bool], bool]


def _noting_end(rule: Rule) -> Rule:
    """The same rule, which also notes where its last token ends. The parser keeps no inline offsets."""

    def noting(state: StateInline, silent: bool) -> bool:
        count = len(state.tokens)
        has_matched = rule(state, silent)
        if len(state.tokens) > count:
            state.tokens[-1].meta["end"] = state.pos
        return has_matched

    return noting


def _extension(state: StateInline, silent: bool) -> bool:
    found = _EXTENSION.match(state.src, state.pos, state.posMax)
    # While it looks for the end of a link's text, the parser takes any token in brackets for another link.
    if not found or (found[0].startswith("[") and (silent or state.src.startswith("(", found.end()))):
        return False
    return _take(found, state, silent)


def _javascript(state: StateInline, silent: bool) -> bool:
    found = _JAVASCRIPT.match(state.src, state.pos, state.posMax)
    return found is not None and _take(found, state, silent)


def _take(found: re.Match[str], state: StateInline, silent: bool) -> bool:
    """Make a token of a match. Its group says what it is."""
    if not silent:
        token = state.push("html_inline", "", 0)
        token.content = found[0]
        token.info = found.lastgroup or ""
    state.pos = found.end()
    return True


class Parser(MarkdownIt):
    def __init__(self, *, is_mdx: bool) -> None:
        # A list's item takes two levels, and a table's cell five.
        super().__init__("commonmark", {"maxNesting": 2 * MAX_NESTING + 10})
        self.is_mdx = is_mdx
        self.enable(["table", "strikethrough"]).disable(["inline", "text_join"])
        self.inline.ruler.before("link", "extension", _extension)
        if is_mdx:
            self.disable(["code", "html_block", "html_inline"])
            self.inline.ruler.before("extension", "javascript", _javascript)
        self.inline.ruler.at("backticks", _noting_end(rules_inline.backtick))
        for name in ("newline", "escape", "link", "image", "autolink", "entity"):
            self.inline.ruler.at(name, _noting_end(getattr(rules_inline, name)))

    def validateLink(self, url: str) -> bool:
        return True  # links are copied, and never followed

    def inline_tokens(self, text: str, references: dict[str, Any]) -> list[Token]:
        # A template is expanded before Markdown is read, so its spaces do not end a link's target.
        masked = re.sub(TEMPLATE, lambda found: re.sub(r"\s", "x", found[0]), text)
        return self.inline.parse(masked, self, references, [])

    def reading(self, text: str, references: dict[str, Any]) -> str:
        """The HTML that some inline Markdown makes."""
        tokens = self.inline_tokens(text, references)
        for token in tokens:
            if token.type == "text_special":
                token.type = "text"
        return str(self.renderer.render([Token("inline", "", 0, children=tokens)], self.options, references))


@functools.cache
def parser_for(*, is_mdx: bool) -> Parser:
    return Parser(is_mdx=is_mdx)


def _escape(text: str, bare: str = "") -> str:
    """Escape each character that could be markup, except those that may stay `bare`."""

    def escaped(found: re.Match[str]) -> str:
        if found[0] in bare:
            return found[0]
        return _ENTITIES.get(found[0], f"\\{found[0]}")

    return _SPECIAL.sub(escaped, text)


class Block:
    """A paragraph, a heading, a table's cell or a block of HTML, and where its lines are in the file."""

    def __init__(
        self, parser: Parser, text: str, lines: Sequence[Span], kind: str, references: dict[str, Any]
    ) -> None:
        self._parser = parser
        self.span = Span(lines[0].start, lines[-1].end)
        self.content = "\n".join(line.of(text) for line in lines)
        self.attributes: list[Attribute] = []
        self._text = text
        self._lines = lines
        self._starts = list(itertools.accumulate((line.size + 1 for line in lines), initial=0))
        self._kind = kind
        self._references = references
        self._bare = ""
        """The special characters that its text has without an escape."""
        self._labelled: dict[Piece, str] = {}
        """The closings of links whose text is their label, in the form that lets the text change."""

    def _raw(self, start: int, end: int) -> str:
        """A span of the content as the file has it, with the prefixes of its lines."""

        def in_file(offset: int) -> int:
            line = bisect.bisect_right(self._starts, offset) - 1
            return self._lines[line].start + offset - self._starts[line]

        return self._text[in_file(start) : in_file(end)]

    def with_prefixes(self, pieces: list[Piece], start: int = 0) -> list[Piece]:
        """Give the pieces, which were read from the content at `start`, their raw form in the file."""
        for piece in pieces:
            end = start + len(piece.raw)
            piece.raw = self._raw(start, end)
            start = end
        return pieces

    def inline_pieces(self) -> list[Piece]:
        pieces: list[Piece] = []
        start = 0
        link_text = 0
        is_on_title = self.content.startswith("[!")  # an alert's title is the rest of its first line
        tokens = iter(self._parser.inline_tokens(self.content, self._references))
        for token in tokens:
            if token.markup == "autolink":
                next(tokens)
                token = Token("autolink", "", 0, meta=next(tokens).meta)
            if token.type == "link_open":
                token.markup = "["
                link_text = start + 1
            end = token.meta.get("end", start + len(token.content or token.markup))
            raw = self._raw(start, end)
            if token.type == "text":
                pieces += self.with_prefixes(self._text_pieces(self.content[start:end]), start)
            elif token.type == "link_close":
                pieces.append(self._link_closing(raw, self.content[link_text:start]))
            elif token.type == "image":
                pieces.append(self._image(raw, self._raw(start + 2, start + 2 + len(token.content)), token))
            elif (
                token.info == "attributes" and pieces and pieces[-1].kind in ("closing", "verbatim", "empty")
            ):
                pieces[-1].raw += raw
            else:
                pieces.append(_piece(token, raw))
                if token.type == "softbreak" and is_on_title:
                    pieces[-1].kind = "break"
                    is_on_title = False
                elif raw.startswith(("{{<", "{{%", "{%")):
                    self.attributes += [Attribute(pieces[-1], *label) for label in attribute_labels(raw)]
            start = end
        self._bare = "".join(set(self._bare) - set("{%:#."))
        return pieces

    def _text_pieces(self, text: str) -> list[Piece]:
        pieces = []
        for index, part in enumerate(_ADDRESS.split(text)):
            pieces += [Piece("verbatim", part, part)] if index % 2 else text_pieces(part)
        self._bare = "".join({*self._bare, *_SPECIAL.findall(text)})
        return pieces

    def _link_closing(self, raw: str, text: str) -> Piece:
        piece = Piece("closing", raw, name="[")
        if raw in ("]", "][]"):
            self._labelled[piece] = f"][{' '.join(text.split())}]"
        self._add_title(piece)
        return piece

    def _image(self, raw: str, alt: str, token: Token) -> Piece:
        piece = Piece("empty", raw)
        span = Span(2, 2 + len(alt))
        label = ""
        if raw[span.end :] in ("]", "][]"):
            span = Span(2, len(raw) - 1)
            label = f"][{alt}"
        if not re.search(TEMPLATE, alt):
            text = "".join(" " if child.tag == "br" else child.content for child in token.children or ())
            text = " ".join(text.split())
            self.attributes.append(Attribute(piece, span, text, lambda new: self._escaped(new) + label))
        self._add_title(piece)
        return piece

    def _add_title(self, piece: Piece) -> None:
        def serialize(title: str) -> str:
            return self._escaped(title).replace('"', '\\"')

        if title := _LINK_TITLE.search(piece.raw):
            self.attributes.append(
                Attribute(piece, Span(*title.span(1)), " ".join(title[1].split()), serialize)
            )

    def _escaped(self, text: str, bare: str = "") -> str:
        text = _escape(text, bare.replace("<", "") if self._parser.is_mdx else bare)
        if self._parser.is_mdx:
            text = re.sub(r"[{}]", r"\\\g<0>", text)
        return text.replace("|", "\\|") if self._kind == "cell" else text

    def serialize(self, pieces: list[Piece], source: Sequence[Piece]) -> str:
        """The plainest way to write a translation that reads the same as the safest way."""
        safest = self._serialized(pieces, "", lambda marker, slash: f"<{slash}{_EMPHASIS[marker]}>")
        for text in (
            self._serialized(pieces, self._bare, lambda marker, _: marker),
            self._serialized(pieces, "", lambda marker, _: marker),
            self._serialized(pieces, "", lambda marker, _: marker.replace("_", "*")),
        ):
            if text == safest or self._reading(text) == self._reading(safest):
                return text
        return safest

    def _reading(self, text: str) -> str:
        return self._parser.reading(re.sub(r"(?<=[\r\n])[ \t>]++", "", text), self._references)

    def _serialized(self, pieces: list[Piece], bare: str, emphasis: Callable[[str, str], str]) -> str:
        written = []
        starts_line = True
        partners = find_partners(pieces)
        for piece in _without_empty_emphasis(pieces):
            if piece.kind == "translation":
                text = self._escaped(piece.text.lstrip() if starts_line else piece.text, bare)
                if starts_line and self._kind == "paragraph" and (found := _STARTS_BLOCK.match(text)):
                    text = f"{found[0]}\\{text[found.end() :]}"
            elif piece.name in _EMPHASIS and piece in partners:
                text = emphasis(piece.name, "/" if piece.kind == "closing" else "")
                text += piece.raw.removeprefix(piece.name)
            elif piece in self._labelled:
                text = self._labelled[piece] + piece.raw.removeprefix("]").removeprefix("[]")
            else:
                text = piece.raw
            written.append(text)
            if text:
                starts_line = piece.kind in ("space", "break") and bool(LINE_END.search(text))
        return "".join(written)


def _without_empty_emphasis(pieces: list[Piece]) -> list[Piece]:
    kept: list[Piece] = []
    for piece in pieces:
        is_end = piece.kind == "closing" and piece.raw in _EMPHASIS
        if is_end and kept and kept[-1].kind == "opening" and kept[-1].name == piece.name:
            kept.pop()
        else:
            kept.append(piece)
    return kept


def _piece(token: Token, raw: str) -> Piece:
    if token.nesting:
        return Piece("opening" if token.nesting > 0 else "closing", raw, name=token.markup)
    if token.type == "text_special":
        return Piece("text", raw, token.content)
    if token.type == "softbreak":
        return Piece("space", raw, " ")
    if token.type == "hardbreak" or token.info in ("break", "attributes"):
        return Piece("break", raw)
    if token.info == "template":
        return template_piece(raw)
    if token.info == "empty":
        return Piece("empty", raw)
    if token.info == "component":  # its name may be that of an HTML element, but for the capital
        return tag_piece(raw, "html" if raw.lstrip("</")[:1].islower() else "xml")
    if token.type == "html_inline" and not token.info:
        return tag_piece(raw)
    return Piece("verbatim", raw, raw)
