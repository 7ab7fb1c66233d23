"""Reading the entries of a gettext catalog with their positions, and writing their strings."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from nmtkit.errors import InputError

CHARSET = re.compile(
    rb'(?<![^\r\n])(?:msgstr )?"[^\r\n]{0,500}?Content-Type:[^\r\n]{0,50}?'
    rb"charset=(?!(?i:CHARSET|ASCII)\b)([\w.:-]++)"
)
"""Finds the encoding that a header declares. A template has a placeholder there."""
PLURAL_FORMS = re.compile(r"nplurals\s*=\s*([1-9])\s*;\s*plural\s*=([^;]+)")
NOT_MESSAGES = ("translator-credits", "translator_credits")  # a translator puts their name there

_WIDTH = 79  # as gettext's tools wrap lines
_STRING = re.compile(r'"((?:[^"\\\n]++|\\.)*+)"')
_TOKEN = re.compile(
    r"[\s\ufeff]*+(?:(?P<comment>#[^\r\n]*+)"
    r"|(?P<field>(?P<keyword>msgctxt|msgid_plural|msgid|msgstr(?:\[\d{1,2}\])?)"
    rf"(?P<strings>(?:\s*+{_STRING.pattern})++))|(?P<other>[^\r\n]++)|\Z)"
)
_ORDER = re.compile(r"(?:msgctxt )?msgid (?:msgstr|msgid_plural(?: msgstr\[\d+\])+)")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "a": "\a", "b": "\b", "f": "\f", "v": "\v", '"': '"', "\\": "\\"}
_ESCAPED = str.maketrans({"\0": ""} | {character: f"\\{letter}" for letter, character in _ESCAPES.items()})
_ESCAPE = re.compile(r"(?P<bytes>(?:\\[0-7]{1,3}|\\x[0-9a-fA-F]{1,2})++)|\\(.)")


class Field(NamedTuple):
    start: int
    end: int
    """It runs from its keyword to its last quotation mark."""
    text: str


class Entry(NamedTuple):
    comments: list[Field]
    fields: dict[str, Field]
    """By keyword, in order."""

    @property
    def translations(self) -> list[Field]:
        return [field for keyword, field in self.fields.items() if keyword.startswith("msgstr")]

    @property
    def flags(self) -> list[str]:
        lines = (comment.text[2:] for comment in self.comments if comment.text.startswith("#,"))
        return [flag.strip() for line in lines for flag in line.split(",")]


def read_entries(catalog: str, encoding: str) -> Iterator[Entry]:
    """Obsolete entries are comments, and are left out."""
    entry = Entry([], {})
    for token in _TOKEN.finditer(catalog):
        keyword = token["keyword"] or ""
        if token["other"]:
            cause = f"{token['other']!r:.60} is neither a comment nor a keyword with a whole quoted string."
            raise _error(catalog, token.start("other"), cause)
        if entry.fields and (not keyword or (entry.translations and not keyword.startswith("msgstr"))):
            _check_order(catalog, entry)
            yield entry
            entry = Entry([], {})
        if keyword in entry.fields:
            raise _error(catalog, token.start("field"), f"an entry has a second {keyword}.")
        if keyword:
            text = _unescape("".join(_STRING.findall(token["strings"])), encoding)
            entry.fields[keyword] = Field(*token.span("field"), text)
        elif token["comment"] and token["comment"].startswith("#~"):
            entry.comments.clear()
        elif token["comment"]:
            entry.comments.append(Field(*token.span("comment"), token["comment"]))


def find_header(entries: list[Entry]) -> Entry | None:
    return next(
        (entry for entry in entries if not entry.fields["msgid"].text and "msgctxt" not in entry.fields), None
    )


def header_value(lines: str, name: str) -> str:
    found = re.search(rf"^{name}:(.*)", lines, re.MULTILINE | re.IGNORECASE)
    return found[1].strip() if found else ""


def _error(catalog: str, offset: int, cause: str) -> InputError:
    line = catalog.count("\n", 0, offset) + 1
    return InputError(f"At line {line}, {cause}")


def _check_order(catalog: str, entry: Entry) -> None:
    if not _ORDER.fullmatch(" ".join(entry.fields)):
        raise _error(
            catalog,
            next(iter(entry.fields.values())).start,
            f"an entry has {', '.join(entry.fields)}. "
            "It needs msgid and msgstr, or msgid, msgid_plural and msgstr[0].",
        )


def _unescape(text: str, encoding: str) -> str:
    def replace(found: re.Match[str]) -> str:
        if not found["bytes"]:
            return _ESCAPES.get(found[2], found[2])
        numbers = found[0].split("\\")[1:]
        values = (int(number[1:], 16) if number[0] == "x" else int(number, 8) for number in numbers)
        return bytes(value % 256 for value in values).decode(encoding, "replace")

    return _ESCAPE.sub(replace, text)


def write_field(keyword: str, text: str, newline: str, *, wrap: bool = True) -> str:
    lines = []
    for paragraph in re.findall(r"[^\n]*+\n|[^\n]++", text):
        lines.append("")
        for word in re.findall(r"[^ ]*+ |[^ ]++", paragraph.translate(_ESCAPED)):
            if wrap and lines[-1] and len(f'"{lines[-1]}{word}"') > _WIDTH:
                lines.append("")
            lines[-1] += word
    single = f'{keyword} "{"".join(lines)}"'
    if len(lines) <= 1 and (len(single) <= _WIDTH or not wrap):
        return single
    return newline.join([f'{keyword} ""', *(f'"{line}"' for line in lines)])
