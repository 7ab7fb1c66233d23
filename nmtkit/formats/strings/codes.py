"""Recognizing what is not words in an application's string: placeholders, tags and entities.

A file rarely says which library will read it, so the syntax of all the common ones is recognized.
"""

import html
import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from nmtkit.formats.syntax.icu import QUOTED

MARKER = re.compile(r"\uffff(?P<element>\d++)\uffff")
"""It stands in a string for one of the file's own elements. XML cannot contain its delimiter."""

_PRINTF = r"(?:\d++\$|\([\w.-]++\)|<\w++>)?[-+#0,'{}]*+(?:\d++|\*)?(?:\.(?:\d++|\*))?(?:hh?|ll?|[zjtL])?"
_PLACEHOLDERS = [
    r"<(?P<literal>code|kbd|samp|pre)\b[^<>]*+>[^<]*+</(?P=literal)>",
    r"<!--[^<>]*+>",
    QUOTED,
    r"\{\{\{?[^{}]*+\}\}\}?|\{%[^{}]*+\}|[$%#]?\{[^{}]*+\}",  # {{user}}, {% if a %}, {count}, ${path}
    r"\{++|\}++",
    r"\$t\((?:[^()]|\([^()]*+\))*+\)",  # i18next's nested strings
    r"\$\w++\$|\$[1-9](?!\w|[.,]\d)",  # browser extensions: $USER$, $1
    r"@(?:\.[a-z]++)?:\w++(?:\.\w++)*+",  # Vue's linked messages
    r"%#@\w++@|%[A-Z_]{2,}+%|%L?\d++(?![\w$.])|%L?\d(?=\.(?!\d))",  # Apple's %#@files@, %PATH%, Qt's %1
]
_OTHERS = [
    MARKER.pattern,
    f"(?P<placeholder>{'|'.join(_PLACEHOLDERS)})",
    r"<(?P<slash>/)?(?P<tag>\w[\w:.-]*+)(?:\s[^<>]*+)?/?>",
    r"(?P<entity>&(?:\w++|#\d{1,7}|#[xX][0-9a-fA-F]{1,6});|%%|'')",
    r"(?P<bar>(?<= )\|(?= ))",  # between Vue's plural forms
]
# Unless a string is known to go to printf, "50%off" and "5 % discount" are text.
CODE = re.compile("|".join([*_OTHERS, rf"(?P<printf>(?<!\d)%{_PRINTF.format('')}[A-Za-z@]|%[sd]\b)"]))
_PRINTF_CODE = re.compile("|".join([*_OTHERS, rf"(?P<printf>%{_PRINTF.format(' ')}(?:[A-Za-z@]|<PRI\w++>))"]))
_BLOCK = re.compile(r"br|hr|p|div|[uod]l|li|d[dt]|h[1-6]|table|t[rdh]|blockquote|pre|title", re.IGNORECASE)


class Piece(NamedTuple):
    kind: Literal["text", "entity", "placeholder", "opening", "closing", "empty"]
    written: str
    shown: str = ""
    """What the segment has for it: an entity's character, or a placeholder's name.

    A tag that has this becomes a placeholder if it has no partner, or nothing inside it.
    """
    pair: str = ""
    """What an opening tag and its closing tag have in common."""
    is_block: bool = False
    """Whether no sentence goes across it."""
    is_printf: bool = False


def marker(index: int) -> str:
    return f"\uffff{index}\uffff"


def is_block(element_name: str) -> bool:
    return bool(_BLOCK.fullmatch(element_name))


def split_codes(text: str, elements: Sequence[Piece] = (), *, is_printf: bool = False) -> Iterator[Piece]:
    """The pieces of a string. Each of its markers stands for one of the `elements`."""
    offset = 0
    has_braces = "{" in text
    for found in (_PRINTF_CODE if is_printf else CODE).finditer(text):
        if found[0] == "''" and not has_braces:
            continue
        if found.start() > offset:
            yield Piece("text", text[offset : found.start()])
        yield (
            elements[int(found["element"])]._replace(written=found[0]) if found["element"] else _piece(found)
        )
        offset = found.end()
    if offset < len(text):
        yield Piece("text", text[offset:])


def placeholders_of(text: str) -> set[str]:
    return {piece.shown for piece in split_codes(text) if piece.kind == "placeholder"}


def _piece(found: re.Match[str]) -> Piece:
    written = found[0]
    if found["bar"]:
        return Piece("empty", written, is_block=True)
    if found["entity"]:
        character = html.unescape(written) if written.startswith("&") else written[0]
        if len(character) == 1:
            return Piece("entity", written, character)
    if name := found["tag"]:
        shown = "" if is_block(name) else written
        if not written.endswith("/>"):
            return Piece("closing" if found["slash"] else "opening", written, shown, name.lower(), not shown)
        if not shown:
            return Piece("empty", written, is_block=True)
    return Piece("placeholder", written, written, is_printf=bool(found["printf"]))
