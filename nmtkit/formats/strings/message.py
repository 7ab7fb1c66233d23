"""One string of an application as a segment, and back."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nmtkit.formats.strings.codes import CODE, Piece
from nmtkit.text.html import MAX_DEPTH
from nmtkit.text.segment import Segment, Span, Tag

_POSITIONAL = re.compile(r"%[^%({<$]*[a-zA-Z@]|\{(?:[:!][^{}]*)?\}")
_NUMERIC = re.compile(r"%\S*[diu]$|\W*(?:n|num|number|total|\w*[cC]ount(?:er)?)\b")
_SPECIAL = re.compile("[%{}<$&@#'\ufffe\uffff]")
_FULL_WIDTH = 0xFEE0  # from an ASCII character to its full-width form, which no library takes for syntax


class Count(NamedTuple):
    """The number that chose a plural form."""

    example: int
    variable: str = ""
    """Its name, in an ICU message."""


def _counting_names(pieces: Sequence[Piece], count: Count) -> set[str]:
    """The placeholders that show the count. There are none if it is unclear which do."""
    placeholders = [piece for piece in pieces if piece.kind == "placeholder"]
    names = {piece.shown for piece in placeholders}
    named = re.compile(rf"#$|\{{+\s*{re.escape(count.variable)}\s*[,}}]")
    if count.variable and (found := set(filter(named.match, names))):
        return found
    if len(numeric := set(filter(_NUMERIC.match, names))) == 1:
        return numeric
    is_anonymous = count.variable.startswith("VAR_PLURAL") or all(piece.is_printf for piece in placeholders)
    return names if len(names) == 1 and is_anonymous else set()


def _pair_tags(pieces: Sequence[Piece]) -> dict[int, int]:
    """For each opening tag that is closed, the index of its closing tag."""
    partners = {}
    unclosed: list[int] = []
    for index, piece in enumerate(pieces):
        if piece.kind == "opening" and len(unclosed) < MAX_DEPTH:
            unclosed.append(index)
        elif piece.kind == "closing":
            depths = [depth for depth, one in enumerate(unclosed) if pieces[one].pair == piece.pair]
            if depths:
                partners[unclosed[depths[-1]]] = index
                del unclosed[depths[-1] :]
    return partners


def _in_order(tags: Sequence[Tag]) -> Iterator[tuple[int, str]]:
    for tag in tags:
        yield tag.span.start, tag.opening
        yield from _in_order(tag.children)
        yield tag.span.end, tag.closing


class Message:
    """A string's `segment`, and what is needed to write a translation of it in the same syntax."""

    def __init__(self, pieces: Sequence[Piece], count: Count | None, *, is_printf: bool) -> None:
        self._pieces = pieces
        self._partners = _pair_tags(pieces)
        self._count = count
        self._counting = _counting_names(pieces, count) if count else set()
        self._spellings = {piece.shown: piece.written for piece in pieces if piece.kind == "entity"}
        has_bare_percent = any("%" in piece.written for piece in pieces if piece.kind == "text")
        if (is_printf or any(piece.is_printf for piece in pieces)) and not has_bare_percent:
            self._spellings.setdefault("%", "%%")
        self._placeholders: list[tuple[str, Piece]] = []
        """Each with its text in the segment."""
        self._parts: list[str] = []
        self._length = 0
        self._verbatim: list[Span] = []
        self._breaks: list[int] = []
        tags = self._read(0, len(pieces))
        self.segment = Segment("".join(self._parts), tags, self._verbatim, self._breaks)

    def _add(self, text: str) -> Span:
        self._parts.append(text)
        self._length += len(text)
        return Span(self._length - len(text), self._length)

    def _add_placeholder(self, piece: Piece) -> None:
        text = piece.shown
        if self._count and text in self._counting:
            text += f" (={self._count.example})"  # the pipeline shows the model that number
        self._placeholders.append((text, piece))
        self._verbatim.append(self._add(text))

    def _read(self, index: int, stop: int) -> list[Tag]:
        """Read the pieces from `index` up to `stop`. Return their elements."""
        tags = []
        while index < stop:
            piece = self._pieces[index]
            last = self._partners.get(index, index)
            closing = self._pieces[last].written if last > index else ""
            start = self._length
            if piece.kind == "text":
                self._add(piece.written)
            elif piece.kind == "entity":
                self._add(piece.shown)
            elif piece.shown and last <= index + 1:
                self._add_placeholder(piece._replace(written=piece.written + closing))
            else:
                # A closing tag without a partner must not move in front of whatever it closes.
                is_block = piece.is_block or piece.kind == "closing"
                if is_block:
                    self._breaks.append(start)
                children = self._read(index + 1, last)
                tags.append(Tag(Span(start, self._length), piece.written, closing, children))
                if is_block:
                    self._breaks.append(self._length)
            index = last + 1
        return tags

    def write(self, translation: Segment) -> str:
        text = translation.text
        written = [self._spellings.get(character, character) for character in text]
        for found in _SPECIAL.finditer(text):
            if found[0] not in self._spellings:
                written[found.start()] = self._as_text(text, found.start())
        for span, placeholder in self._written_placeholders(translation):
            written[span.start : span.end] = [placeholder, *[""] * (span.size - 1)]
        before = [""] * (len(text) + 1)
        for offset, markup in _in_order(translation.tags):
            before[offset] += markup
        parts = [part for pair in zip(before, [*written, ""], strict=True) for part in pair if part]
        # In ICU, the apostrophe of "l'{name}" would turn the placeholder into text.
        for index, following in enumerate([*parts[1:], "}" if self._count else ""]):
            if parts[index : index + 1] == ["'"] and re.match(r"\{(?!\{)|[}#]", following):
                parts[index] = "’"
        return "".join(parts)

    def _as_text(self, text: str, offset: int) -> str:
        """A character of the model's, or its look-alike if it would start a placeholder or a tag."""
        character = text[offset]
        if not character.isascii():
            return ""
        is_number_sign = character == "#" and self._count and self._count.variable
        if not (is_number_sign or CODE.match(text, offset)) or character == "'":
            return character
        return chr(ord(character) + _FULL_WIDTH)

    def _written_placeholders(self, translation: Segment) -> Iterator[tuple[Span, str]]:
        """Those that take their values by position come back in the source's order."""
        queues: dict[str, deque[str]] = defaultdict(deque)
        keys = {
            text: "" if _POSITIONAL.fullmatch(piece.shown) else text for text, piece in self._placeholders
        }
        for text, piece in self._placeholders:
            queues[keys[text]].append(piece.written)
        for span in translation.verbatim:
            yield span, queues[keys[span.of(translation.text)]].popleft()
