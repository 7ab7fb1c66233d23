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
_DATE_FIELD = r"(?:y{1,4}|Y{1,4}|M{1,5}|L{1,4}|d{1,4}|Do|D{1,3}|E{1,6}|[Hhms]{1,2}|[aAFjlNPiZz])\b"

# The public patterns are regular expressions, which the formats use too.
TEMPLATE = (
    r"\{\{\{?[^{}]*+\}\}\}?|\{%[^{}]*+\}|<%(?:(?!%>|<%)[\s\S])*+%>|<\?(?:php|=)(?:(?!\?>|<\?)[\s\S])*+\?>"
)
"""The expressions and statements of Liquid, Jinja, ERB, PHP and their like."""
NAMED = "|".join(
    [
        r"%(?:[A-Za-z]{2}|_)\w*+%(?![A-Za-z]\b)",  # Symfony's %price%, but not %dx%d
        r"""(?<![^\s("'\[|>]):[A-Za-z_]\w*+(?!:)""",  # Laravel's :days
        r"%[A-Z_]{2,}+%|%(?:\d\$)?#@\w++@|%arg\b|%L\d++",  # %PATH%, Apple's %#@files@, Qt's %L1
        TEMPLATE,
        r"[$%#]?\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\}){0,500}+\}",  # {count}, ${path}, {n, plural, one {a}}
        r"\$t\((?:[^()]|\([^()]*+\)){0,500}+\)",  # i18next's nested strings
        r"\$[1-9](?!\w|[.,]\d|\s(?:[mb]|tr)illion)",  # $1, but not $1.50
        r"\$[A-Za-z_]\w++\$?|\$\w\$|\$\(\w++\)",  # $HOME, $USER$, $(HOME)
        r"@(?:\.[a-z]++)?:\w++(?:\.\w++)*+",  # Vue's linked messages
    ]
)
"""The placeholders of all the common libraries, but for printf's. A text rarely says which will read it."""
NUMBERED = r"%\d++\b"
"""Qt's `%1`. It is tried after printf's, which may start in the same way."""
_CONVERSION = r"%(?:\d++\$|\([\w.-]++\)|<\w++>)?[-+#0,'{}]*+(?:\d++|\*)?(?:\.(?:\d++|\*))?(?:hh?|ll?|[zjtL])?"
PRINTF = rf"(?<!\d){_CONVERSION.format('')}[A-Za-z@]|{_CONVERSION.format('')}[sd](?![^\W\d])"
"""`%s`, `%1$d` and `%(name)s`, but nothing in `50%off` or `5 % discount`."""
SURE_PRINTF = rf"{_CONVERSION.format(' ')}(?:[A-Za-z@]|<PRI\w++>)"
"""The same in a string that is known to go to printf."""

# Where two patterns match at one offset, the earlier one wins.
_PATTERNS: dict[Kind, list[str]] = {
    "code": [
        r"``[^`].{0,500}?``",
        # After a letter, a backtick is an apostrophe. reStructuredText adds a role, or the mark of a link.
        rf"(?<!{_LETTER})(?::[\w:-]{{1,30}}:)?`[^`]{{1,500}}`_{{0,2}}",
        r"(?<![\w-])--[a-z][\w-]*+(?:=[\w./-]*\w)?|(?<![^\s(])-[A-Za-z](?![\w-])",  # --output-folder, -v
        rf"\A\W*+{_DATE_FIELD}(?:[^\w']{{1,3}}{_DATE_FIELD}){{1,12}}+\W*+\Z",  # MMM d, yyyy
        r"(?i:\b(?:yyyy|yy|mm|dd|hh)(?:[-/.:](?:yyyy|yy|mm|dd|ss)){1,2}\b)",  # the same in a sentence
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
        "%%",
        NAMED,
        PRINTF,
        NUMBERED,
        r"(?<![\w%$@])[A-Za-z][A-Za-z\d]*+(?:_++[A-Za-z\d]++)++",
    ],  # a_name
    "escape": [
        r"(?:\\[nrt])++",
        r"(?<!:)::(?=\s*+$)",
    ],  # in reStructuredText, two colons start a block of code
    "emoji": [
        rf"(?:[\d#*]\ufe0f?\u20e3|{_PICTOGRAPH}|[^\w\s]\ufe0f)"  # a keycap, a picture or a symbol
        rf"(?:{_PICTOGRAPH}|[\ufe0f\u200d\U000e0020-\U000e007f])*+"  # and whatever is joined to it
    ],
}
# Every pattern needs one of these, so text without them is not searched.
_HINT = re.compile(
    r"[`@/\\%{$\u20e3\u231a-\u2bff\ufe0f\U0001f000-\U0001faff]|\w\.\w|:\S|_|--|(?<!\S)-\w|\b(?:yy|YY|MM|mm|dd|EEE)|\A\w\W"
)
_UNNUMBERED = re.compile(r"%[^%({<$]*(?:[a-zEGX@]|<PRI\w+>)|\{(?:[:!][^{}]*)?\}")
_NUMERIC = re.compile(
    r"%.*[diuf]$|[%${\W]+(?:n|days|hours|minutes|seconds|num|number|min|max|total|(?:\w+_)?count(?:er)?|\w+Count(?:er)?)\b"
)


class Protected(NamedTuple):
    span: Span
    kind: Kind
    number: int | None = None
    """If it shows the count of a plural form: a number that the form serves."""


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
    """The protected strings of a text in order, with the spans that are already known to be `verbatim`."""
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
