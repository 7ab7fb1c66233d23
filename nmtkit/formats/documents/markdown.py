"""Markdown with tables, front matter, templates and the common dialects. A paragraph becomes one line."""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from markdown_it.token import Token

from nmtkit.errors import InputError
from nmtkit.formats.document import Document, Source
from nmtkit.formats.documents.markdown_dialects import (
    FRONT_MATTER,
    Anchors,
    Label,
    as_commonmark,
    front_matter_labels,
)
from nmtkit.formats.documents.markdown_inline import MAX_NESTING, Block, parser_for
from nmtkit.formats.layout import Layout, Unit, block, block_layout
from nmtkit.text.html import Attribute, Page
from nmtkit.text.markup import LINE_END, Piece
from nmtkit.text.offsets import Edit, apply_edits, line_finder
from nmtkit.text.segment import Segment, Span
from nmtkit.text.tags import tokenize

_UNDERLINE = re.compile(r"\r?\n(?:=++|--++)[ \t]*+(?![^\r\n])")  # of a heading
_HAS_ID = re.compile(r"\{(?::? ?|/\* ?)#[^{}]+\}|<a\s[^<>]*\b(?:id|name)=")


class _Part(NamedTuple):
    span: Span
    page: Page
    heading: str | None = None
    """The words of a heading that has no id of its own."""


class _Markdown:
    def __init__(self, text: str, languages: tuple[str, str], *, is_mdx: bool) -> None:
        self._text = text
        self._languages = languages
        self._parser = parser_for(is_mdx=is_mdx)
        self._line_of = line_finder(text)
        front_matter = FRONT_MATTER.match(text)
        self.body_start = front_matter.end() if front_matter else 0
        body, self._labels = as_commonmark(text, self.body_start, is_mdx=is_mdx)
        self._labels += front_matter_labels(text, Span(0, self.body_start))
        self._references: dict[str, Any] = {}
        self.tokens = self._parser.parse(body, self._references)

    def parts(self) -> list[_Part]:
        return sorted([*map(self._label, self._labels), *self._blocks()], key=lambda part: part.span)

    def _label(self, label: Label) -> _Part:
        piece = Piece("empty", label.span.of(self._text))
        attribute = Attribute(piece, Span(0, label.span.size), label.text, label.serialize)
        line = self._line_of(label.span.start)
        return _Part(label.span, Page([piece], self._languages, first_line=line, attributes=[attribute]))

    def _blocks(self) -> Iterator[_Part]:
        text = self._text
        ends = (edge for found in LINE_END.finditer(text, self.body_start) for edge in found.span())
        edges = [self.body_start, *ends, len(text)]
        lines = list(map(Span, edges[::2], edges[1::2]))
        cursor = depth = 0
        for parent, token in itertools.pairwise([Token("", "", 0), *self.tokens]):
            first = token.map[0] if token.map else 0
            depth += token.nesting if token.tag in ("li", "blockquote") else 0
            if depth > MAX_NESTING:
                line = self._line_of(lines[first].start)
                raise InputError(f"Line {line} is nested deeper than the limit of {MAX_NESTING} levels.")
            if token.type not in ("inline", "html_block") or not token.content:
                continue
            kind = "heading" if parent.markup.startswith("#") else "paragraph"
            if parent.type in ("th_open", "td_open"):
                kind = "cell"
                cell = token.content.replace("|", "\\|")
                offset = text.index(cell, max(cursor, lines[first].start))
                cursor = offset + len(cell)
                spans = [Span(offset, cursor)]
            else:
                contents = [content.lstrip(" \t") for content in token.content.rstrip("\n").split("\n")]
                spans = [_last(text, content, lines[first + index]) for index, content in enumerate(contents)]
            block = Block(self._parser, text, spans, kind, self._references)
            page = functools.partial(
                Page, languages=self._languages, first_line=self._line_of(block.span.start)
            )
            if token.type == "html_block":
                yield _Part(block.span, page(block.with_prefixes(_html_pieces(block.content))))
                continue
            pieces = block.inline_pieces()
            needs_id = parent.type == "heading_open" and not _HAS_ID.search(block.content)
            heading = "".join(piece.text for piece in pieces) if needs_id else None
            yield _Part(
                block.span, page(pieces, serialize=block.serialize, attributes=block.attributes), heading
            )


def _last(text: str, content: str, line: Span) -> Span:
    """Where a line ends with some content of a block. If it was partly blanked, that is the whole line."""
    start = text.rfind(content, *line)
    return Span(start, start + len(content)) if start >= 0 else line


def _html_pieces(content: str) -> list[Piece]:
    try:
        return tokenize(content, strict=True)
    except InputError:
        return [Piece("break", content)]  # a blank line may end the block in the middle of a tag


def outline(source: Source, *, is_mdx: bool = False) -> Counter[object]:
    """The blocks, with their depth and any code."""
    tokens = _Markdown(source.decode().text, source.languages, is_mdx=is_mdx).tokens
    return Counter((token.tag, token.level, token.content if token.tag == "code" else "") for token in tokens)


def read(source: Source, *, is_mdx: bool = False) -> Document:
    file = source.decode()
    markdown = _Markdown(file.text, source.languages, is_mdx=is_mdx)
    parts = markdown.parts()

    def write(translations: Sequence[Segment]) -> bytes:
        remaining = iter(translations)
        old_anchors, new_anchors = Anchors(), Anchors()
        edits = []
        for span, page, heading in parts:
            own = list(itertools.islice(remaining, len(page.segments)))
            written = page.write(iter(own))
            if heading is not None and own:
                # A link to the heading, from any file, is made of the old words.
                new = new_anchors.of(heading if written == span.of(file.text) else own[-1].text)
                lost = [anchor for anchor in old_anchors.of(heading) if anchor not in new]
                written = "".join(f'<a id="{anchor}"></a>' for anchor in lost) + written
            edits.append(Edit(span, written))
        return file.encode(apply_edits(file.text, edits).text)

    def layout() -> Layout:
        spans = [part.span for part in parts for _ in part.page.segments]
        blocks = _framed(file.text, [part.span for part in parts], markdown.body_start)
        return block_layout(file.text, blocks, spans, file.encode)

    return Document([segment for part in parts for segment in part.page.segments], write, layout)


def _framed(text: str, spans: Sequence[Span], body_start: int) -> list[Unit]:
    """Each span, with the rest of its lines as its frame. Each other line of the front matter is a block."""
    blocks = []
    end = 0
    for span, following in itertools.pairwise([*spans, Span(len(text), len(text))]):
        start = max(end, text.rfind("\n", end, span.start) + 1)
        line_end = LINE_END.search(text, span.end, following.start)
        end = line_end.start() if line_end else len(text) if following.start == len(text) else span.end
        if start >= body_start and (underline := _UNDERLINE.match(text, end, following.start)):
            end = underline.end()
        blocks.append(block(text, span, Span(start, end)))
    settings = [unit.frame for unit in blocks if unit.frame.start < body_start]
    lines = (Span(*line.span()) for line in re.finditer(r"[^\r\n]*\S[^\r\n]*", text[:body_start]))
    blocks += [block(text, line) for line in lines if not any(map(line.overlaps, settings))]
    return sorted(blocks, key=lambda unit: unit.frame)
