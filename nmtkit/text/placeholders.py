"""Recognizing the strings that a translation has to copy: placeholders, addresses, code and emoji."""

import functools
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from nmtkit.system.unicode import UNSPACED
from nmtkit.text.segment import Span

Kind = Literal["address", "code", "placeholder", "escape", "emoji"]

_PICTOGRAPH = "[\U0001f000-\U0001faff\u2600-\u27bf\u2b00-\u2bff\u231a\u231b\u23e9-\u23fa]"
_LETTER = rf"[^\W{UNSPACED}]"  # Chinese and Japanese text may touch an address without being part of it
_IN_EMAIL = rf"(?:{_LETTER}|[.+-])"
_IN_URL = rf'[^\s<>"`\\—“”«»{UNSPACED}\u3000-\u303f\uff00-\uffef]'
_DOMAIN = "(?:com|org|net|gov|edu|io|eu|de|fr|uk|ch|nl|jp|cn|ru)"
_PRINTF = r"%(?:\d++\$|\(\w++\)|<\w++>)?[-+#0]*+(?:\d++|\*)?(?:\.(?:\d++|\*))?(?:hh?|ll?|[zjt])?"

# Where two patterns match at one offset, the earlier one wins.
_PATTERNS: dict[Kind, list[str]] = {
    "code": [
        r"``[^`].{0,500}?``",
        rf"(?<!{_LETTER})`[^`]{{1,500}}`",  # after a letter, a backtick is an apostrophe
    ],
    "address": [
        rf"(?:https?://|(?<![A-Za-z])(?:[a-z][a-z0-9+]{{1,15}}://|www\.|mailto:)){_IN_URL}++",
        rf"(?<!{_IN_EMAIL}){_IN_EMAIL}++@[A-Za-z0-9-]++(?:\.[A-Za-z0-9-]++)++",  # help@example.org
        # example.org/help
        rf"(?<!{_IN_EMAIL})(?:[A-Za-z0-9-]{{2,}}+\.){{1,5}}{_DOMAIN}(?:\.[a-z]{{2}})?\b(?:/{_IN_URL}*+)?",
        r"(?<![\w/.~<])(?:~|\.{1,2})/[\w./+-]++",  # ~/notes.txt
        r"(?<![\w/.~<)])/[\w.+-]++/[\w./+-]*+",  # /usr/bin
        r"(?<![\w/.-])(?:[\w.-]++/){1,20}[\w-]++(?:\.[a-z]\w{0,4}\b){1,2}",  # src/main.py
        r"(?:\b[A-Za-z]:|(?<!\S)\\)\\(?:[\w.$-]++(?: [\w()]++){0,3}\\)*+[\w.$-]*+",  # C:\Program Files\a.txt
    ],
    "placeholder": [
        r"%%|%[A-Z_]{2,}+%|%\{\w++\}|%L\d++",  # %%, %PATH%, %{name}, %L1
        rf"(?<!\d){_PRINTF}[A-Za-z@]",  # %s, %1$d, %(name)s, %.2f
        rf"{_PRINTF}[sd](?![^\W\d])",  # the %s in 5%s, but nothing in 5%discount
        r"%\d++\b",  # %1
        r"\{\{\{?[^{}]{1,200}+\}\}\}?|\{%.{1,200}?%\}",  # {{user}}, {% if a %}
        r"[$#]?\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\}){0,500}+\}",  # {count}, ${path}, {n, plural, one {a}}
        r"\$[1-9](?!\w|[.,]\d|\s(?:[mb]|tr)illion)",  # $1, but not $1.50
        r"\$[A-Za-z_]\w++\$?|\$\(\w++\)",  # $HOME, $(HOME)
    ],
    "escape": [r"(?:\\[nrt])++"],
    "emoji": [
        rf"(?:[\d#*]\ufe0f?\u20e3|{_PICTOGRAPH}|[^\w\s]\ufe0f)"  # a keycap, a picture or a symbol
        rf"(?:{_PICTOGRAPH}|[\ufe0f\u200d\U000e0020-\U000e007f])*+"  # and whatever is joined to it
    ],
}
# Every pattern needs one of these, so text without them is not searched.
_HINT = re.compile(r"[`@/\\%{$\u20e3\u231a-\u2bff\ufe0f\U0001f000-\U0001faff]|\w\.\w|:\S")
_UNNUMBERED = re.compile(r"%[^%({<$]*[a-zX@]|\{(?:[:!][^{}]*)?\}")
_NUMERIC = re.compile(r"%.*[diuf]$|[%${\W]+(?:n|num|number|min|max|total|(?:\w+_)?count|\w+Count)\b")
_EXAMPLE = re.compile(r" \(=(\d+)\)\Z")


class Protected(NamedTuple):
    span: Span
    kind: Kind


@functools.cache
def _pattern() -> re.Pattern[str]:
    return re.compile("|".join(f"(?P<{kind}>{'|'.join(patterns)})" for kind, patterns in _PATTERNS.items()))


def _without_punctuation(address: str) -> str:
    """An address without the sentence's punctuation, or a bracket that it did not open."""
    unopened = {")": address.count(")") - address.count("("), "]": address.count("]") - address.count("[")}
    end = len(address)
    while end > 1 and (address[end - 1] in ".,;:!?'’" or unopened.get(address[end - 1], 0) > 0):
        end -= 1
        unopened[address[end]] = unopened.get(address[end], 0) - 1
    return address[:end]


def find_protected(text: str, verbatim: Sequence[Span]) -> list[Protected]:
    """The protected strings of a text in order, with the spans that are already known to be `verbatim`.

    No other string goes across one of those, even if it is empty.
    """
    found = []
    start = 0
    for given in (*verbatim, Span(len(text), len(text))):
        part = text[start : given.start]
        if _HINT.search(part):
            for match in _pattern().finditer(part):
                kind = next(kind for kind in _PATTERNS if match[kind])
                size = len(_without_punctuation(match[0]) if kind == "address" else match[0])
                found.append(Protected(Span(0, size).shifted(start + match.start()), kind))
        if given.size:
            found.append(Protected(given, "code"))
        start = given.end
    return found


def is_unnumbered(placeholder: str) -> bool:
    """Whether it takes its value by position, so that it cannot change places with another such one."""
    return bool(_UNNUMBERED.fullmatch(placeholder))


def is_numeric(placeholder: str) -> bool:
    """Whether it probably stands for a number."""
    return bool(_NUMERIC.match(placeholder))


def example_number(placeholder: str) -> str | None:
    """The number that a document gives for the count of a plural form. It writes `%d (=1)` in a singular."""
    found = _EXAMPLE.search(placeholder)
    return found[1] if found else None
