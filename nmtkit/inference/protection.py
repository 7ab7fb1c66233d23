"""Recognizing the strings that a translation has to copy: placeholders, addresses, code and emoji."""

import functools
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from nmtkit.documents.segment import Span

Kind = Literal["address", "code", "placeholder", "escape", "emoji"]

_PICTOGRAPH = "[\U0001f000-\U0001faff\u2600-\u27bf\u2b00-\u2bff\u231a\u231b\u23e9-\u23fa]"
_PATTERNS: dict[Kind, str] = {
    "code": r"``[^`].{0,500}?``|`[^`]{1,500}`",
    "address": r"""
        \b(?:[a-z][a-z0-9+]{1,15}://|www\.|mailto:)[^\s<>"“”«»\u3000-\u303f\uff00-\uffef]++
        | (?<![\w.+-])[\w.+-]++@[\w-]++(?:\.[\w-]++)++
        | (?<![\w./@-])(?:[a-z0-9-]++\.){1,5}(?:com|org|net|gov|edu|io)\b(?:/[^\s<>"]*+)?
        | (?<![\w/.~<])(?:~|\.{1,2})/[\w./+-]++ | (?<![\w/.~<)])/[\w.+-]++/[\w./+-]*+   # paths from a root
        | (?<![\w/.-])(?:[\w.-]++/){1,20}[\w-]++\.[a-z]\w{0,4}\b(?:\.[a-z]\w{0,4}\b)?   # and to a file
        | (?:\b[A-Za-z]:|(?<!\S)\\(?=\\\w))\\[\w.\\$-]*+
    """,
    "placeholder": r"""
        %% | %[A-Z_]{2,}% | %\{\w+\}
        | (?<!\d)%(?:\d+\$|\(\w+\))?[-+#0]*(?:\d+|\*)?(?:\.(?:\d+|\*))?(?:hh?|ll?|[zjt])?[sdifuxXcegoprb@]
        | %\d+\b
        | \{\{\{?[^{}]{1,200}\}\}\}? | \{%.{1,200}?%\}
        | [$#]?\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\}){0,500}+\}
        | \$[1-9](?![\w]|[.,]\d|\s(?:[mb]illion|trillion)) | \$[A-Za-z_]\w++\$?
    """,
    "escape": r"(?:\\[nrt])++",
    "emoji": rf"(?:[\d\#*]\ufe0f?\u20e3|{_PICTOGRAPH}|[^\w\s]\ufe0f)"
    rf"(?:{_PICTOGRAPH}|[\ufe0f\u200d\U000e0020-\U000e007f])*+",
}
# Text that has none of these needs no closer look.
_HINT = re.compile(r"[`@/\\%{$\u20e3\u231a-\u2bff\ufe0f\U0001f000-\U0001faff]|\w\.\w")
_UNNUMBERED = re.compile(r"%[^%({$]*[a-zX@]|\{(?:[:!][^{}]*)?\}")
_NUMERIC = re.compile(r"%.*[diuf]$|.*(?:\b(?:n|num|min|max|total)\b|[cC]ount|[nN]umber)")


class Protected(NamedTuple):
    span: Span
    kind: Kind


@functools.cache
def _pattern() -> re.Pattern[str]:
    return re.compile("|".join(f"(?P<{kind}>{pattern}\n)" for kind, pattern in _PATTERNS.items()), re.VERBOSE)


def _without_punctuation(address: str) -> str:
    """An address without the sentence's punctuation, or a bracket that it did not open."""
    unopened = {")": address.count(")") - address.count("("), "]": address.count("]") - address.count("[")}
    end = len(address)
    while end > 1 and (address[end - 1] in ".,;:!?'’" or unopened.get(address[end - 1], 0) > 0):
        end -= 1
        unopened[address[end]] = unopened.get(address[end], 0) - 1
    return address[:end]


def find_protected(text: str, verbatim: Sequence[Span]) -> list[Protected]:
    """The protected strings of a text in order, with the spans that are already known to be `verbatim`."""
    found = []
    start = 0
    for given in (*verbatim, Span(len(text), len(text))):
        if _HINT.search(text, start, given.start):
            for match in _pattern().finditer(text, start, given.start):
                kind = next(kind for kind in _PATTERNS if match[kind])
                size = len(_without_punctuation(match[0]) if kind == "address" else match[0])
                found.append(Protected(Span(match.start(), match.start() + size), kind))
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
