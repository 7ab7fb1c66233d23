"""One string of an application as a segment, and back."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from nmtkit.formats.strings.codes import CODE, is_printf, is_words, words
from nmtkit.text.markup import Paragraph, Piece, find_partners
from nmtkit.text.placeholders import is_numeric
from nmtkit.text.segment import Context, Segment

_CONTROL = re.compile("([\x00-\x08\n-\x1f]+)")
_SPECIAL = "%{}<$&@#|"
_LOOK_AHEAD = 100  # characters
_FULL_WIDTH = 0xFEE0  # from an ASCII character to its full-width form, which no library takes for syntax


class Count(NamedTuple):
    """The number that chose a plural form."""

    example: int
    variable: str = ""
    """Its name, in an ICU message."""


def _showing_count(pieces: Sequence[Piece], count: Count) -> list[Piece]:
    """The placeholders that show the count. There are none if it is unclear which do."""
    placeholders = [piece for piece in pieces if piece.kind == "verbatim"]
    named = re.compile(rf"#$|\{{+\s*{re.escape(count.variable)}\s*[,}}]")
    if count.variable and (found := [piece for piece in placeholders if named.match(piece.text)]):
        return found
    numeric = [piece for piece in placeholders if is_numeric(piece.text)]
    is_anonymous = count.variable.startswith("VAR_PLURAL") or all(map(is_printf, placeholders))
    for candidates in (numeric, placeholders if is_anonymous else []):
        if len({piece.text for piece in candidates}) == 1:
            return candidates
    return []


def _with_breaks(pieces: Sequence[Piece]) -> Iterator[Piece]:
    """The pieces, with breaks at line ends and around blocks. A tag around nothing is a placeholder."""
    partners = find_partners(pieces)
    for previous, piece, following in zip([None, *pieces], pieces, [*pieces[1:], None], strict=False):
        partner = partners.get(piece)
        if is_words(piece):
            for index, part in enumerate(_CONTROL.split(piece.raw)):
                yield Piece("break", part) if index % 2 else words(part)
        elif piece.kind not in ("opening", "closing", "empty"):
            yield piece
        elif piece.text and (partner is None or partner in (previous, following)):
            if partner is None or piece.kind == "opening":
                yield Piece("verbatim", piece.raw + (partner.raw if partner else ""), piece.text)
        elif partner is None:
            # A closing tag without a partner must not move in front of whatever it closes.
            yield Piece("break" if piece.is_block or piece.kind == "closing" else "empty", piece.raw)
        else:
            tag = Piece(piece.kind, piece.raw, name=piece.name)
            outside = [Piece("break")] if piece.is_block else []
            yield from [*outside, tag] if piece.kind == "opening" else [tag, *outside]


class Message:
    """A string's `segment`, and what is needed to write a translation of it in the same syntax."""

    def __init__(
        self,
        pieces: Sequence[Piece],
        count: Count | None,
        context: Context,
        *,
        for_printf: bool,
        entities: Mapping[str, str] | None = None,
    ) -> None:
        self._count = count
        self._entities = {
            piece.text: piece.raw for piece in pieces if piece.kind == "text" and not is_words(piece)
        }
        self._entities |= entities or {}
        has_bare_percent = any("%" in piece.raw for piece in filter(is_words, pieces))
        if (for_printf or any(map(is_printf, pieces))) and not has_bare_percent:
            self._entities.setdefault("%", "%%")
        pieces = [piece for piece in _with_breaks(pieces) if piece.raw or piece.kind != "text"]
        if count:
            for piece in _showing_count(pieces, count):
                piece.count = count.example
        self._paragraph = Paragraph(pieces, context, strict=False)
        self.segment = self._paragraph.segment

    @property
    def markup(self) -> list[str]:
        return self._paragraph.markup

    def write(self, translation: Segment) -> str:
        pieces = self._paragraph.translated(translation)
        following = "}" if self._count else ""  # it decides how the character before it has to be written
        parts = []
        for piece in reversed(pieces):
            parts.append(self._escaped(piece.text, following) if piece.kind == "translation" else piece.raw)
            following = (parts[-1] + following)[:_LOOK_AHEAD]
        return "".join(reversed(parts))

    def _escaped(self, text: str, following: str) -> str:
        """A translator's text, with a look-alike for each character that would start any markup."""
        with_following = text + following
        characters = []
        for offset, character in enumerate(text):
            is_number_sign = character == "#" and self._count and self._count.variable
            if character in self._entities:
                character = self._entities[character]
            elif character in _SPECIAL and (is_number_sign or CODE.match(with_following, offset)):
                character = chr(ord(character) + _FULL_WIDTH)
            characters.append(character)
        # In ICU, the apostrophe of "l'{name}" or "l'<b>" would turn what follows into text.
        if characters[-1:] == ["'"] and re.match(r"\{(?!\{)|[}#<]", following):
            characters[-1] = "’"
        return "".join(characters)
