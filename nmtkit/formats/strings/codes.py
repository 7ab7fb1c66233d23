"""Reading an application's string as pieces: its words, placeholders, tags and entities."""

import dataclasses
import html
import re
from collections.abc import Iterator, Sequence

from nmtkit.formats.syntax.icu import QUOTED
from nmtkit.text.markup import MARKER, Piece
from nmtkit.text.placeholders import NAMED, NUMBERED, PRINTF, SURE_PRINTF
from nmtkit.text.tags import ENTITY

_COUNTS = r"(?:\{\d[\d, ]*+\}(?= )|[\[\]] ?(?:-?\d++|\*|-Inf) ?, ?(?:-?\d++|\*|\+?Inf) ?[\[\]])"
_BEFORE_PRINTF = [
    MARKER.pattern,
    rf"(?P<entity>{ENTITY}|%%|'')",
    r"<(?P<literal>code|kbd|samp|pre)\b[^<>]*+>[^<]*+</(?P=literal)>|<!--[^<>]*+>",
    r"<(?P<slash>/)?(?P<tag>\w[\w:.-]*+)(?:\s[^<>]*+)?/?>",  # a library's own may be a number, as in <0>
    # Vue, Laravel and Symfony put a bar between plural forms. Each may start with the counts that it serves.
    rf"(?P<bar>(?<! ) *+\| *+(?:{_COUNTS} *+)?|\A{_COUNTS} *+(?=[^|]*+\| *+{_COUNTS}))",
    QUOTED,
    NAMED,
    r"\{++|\}++",
]
CODE = re.compile("|".join([*_BEFORE_PRINTF, f"(?P<printf>{PRINTF})", NUMBERED]))
_PRINTF_CODE = re.compile("|".join([*_BEFORE_PRINTF, f"(?P<printf>{SURE_PRINTF})", NUMBERED]))
# These are fewer than HTML's. In a string, a name such as <link> or <button> is usually the library's own.
_BLOCK = re.compile(r"br|hr|p|div|[uod]l|li|d[dt]|h[1-6]|table|t[rdh]|blockquote|pre|title", re.IGNORECASE)
# &Open, _Save, win&dow and Pre_ferences, but neither R&D nor user_name.
_ACCESS_KEY = re.compile(
    r"(?<!\S)(?:[^\W\d_]++(?=&[a-z])|[A-Z][a-z]*+(?=_[a-z]))?(?P<mark>[&_])[^\W\d_]++(?!=)"
)


def is_block(element_name: str) -> bool:
    return bool(_BLOCK.fullmatch(element_name))


def is_printf(piece: Piece) -> bool:
    return piece.name == "printf"


def split_codes(text: str, elements: Sequence[Piece] = (), *, is_printf: bool = False) -> Iterator[Piece]:
    """The pieces of a string. Each of its markers stands for one of the `elements`.

    A tag that has a `text` becomes a placeholder if it has no partner, or nothing inside it.
    """
    offset = 0
    has_braces = "{" in text
    for found in (_PRINTF_CODE if is_printf else CODE).finditer(text):
        if found[0] == "''" and not has_braces:
            continue
        if found.start() > offset:
            yield words(text[offset : found.start()])
        number = found["element"]
        yield dataclasses.replace(elements[int(number)], raw=found[0]) if number else _piece(found)
        offset = found.end()
    if offset < len(text):
        yield words(text[offset:])


def with_access_key(pieces: list[Piece], marks: str) -> list[Piece]:
    """Make the mark of a label's access key a tag, which goes in front of its word's translation."""
    if sum(piece.raw.count(mark) for piece in filter(is_words, pieces) for mark in marks) != 1:
        return pieces
    adjusted: list[Piece] = []
    for piece in pieces:
        key = _ACCESS_KEY.search(piece.raw) if is_words(piece) else None
        if not key or key["mark"] not in marks or (adjusted and not key.start()):
            adjusted.append(piece)
            continue
        word = [Piece("opening", key["mark"]), words(key[0].replace(key["mark"], "")), Piece("closing", "")]
        adjusted += [words(piece.raw[: key.start()]), *word, words(piece.raw[key.end() :])]
    return adjusted


def joined_surrogates(text: str) -> str:
    """An emoji may be written as two escapes, which have given two halves of it."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def words(text: str) -> Piece:
    return Piece("text", text, text)


def is_words(piece: Piece) -> bool:
    """Whether a piece is text that reads as it is written, and not an entity."""
    return piece.kind == "text" and piece.raw == piece.text


def placeholders_of(text: str) -> set[str]:
    return {piece.text for piece in split_codes(text) if piece.kind == "verbatim"}


def _piece(found: re.Match[str]) -> Piece:
    raw = found[0]
    if found["bar"]:
        return Piece("break", raw)
    if found["entity"]:
        character = html.unescape(raw) if raw.startswith("&") else raw[0]
        if len(character) == 1:
            return Piece("text", raw, character)
    if name := found["tag"]:
        text = "" if is_block(name) else raw
        if not raw.endswith("/>"):
            return Piece(
                "closing" if found["slash"] else "opening", raw, text, name.lower(), is_block=not text
            )
        if not text:
            return Piece("break", raw)
    return Piece("verbatim", raw, raw, name="printf" if found["printf"] else "")
