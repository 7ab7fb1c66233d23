"""The normal form in which text is stored, scored and given to a model."""

import re
import unicodedata

UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
"""For a regular expression: the characters of Chinese and Japanese, which put no spaces between words."""
UNSPACED_ALPHABETS = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
"""The same for Thai, Lao, Burmese and Khmer, whose characters are letters."""
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0970-\u0dff\u0e31-\u0e4e"  # which \w lacks
WORD_OR_SYMBOL = rf"(?:[^\W{UNSPACED}]|[{_MARKS}])++|\S"
"""A regular expression. Each Chinese or Japanese character counts as a word."""

PLAIN_FORMS = {
    **dict.fromkeys("\u00a0\u202f\u2007", " "),  # no-break spaces
    "\u2011": "-",  # the no-break hyphen
    **dict.fromkeys("\u00ad\u200b\u2060\ufeff", ""),  # marks that allow or forbid a line break
    **dict.fromkeys("\u200c\u200d", ""),  # joiners
    **dict.fromkeys(
        "\u061c\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069", ""
    ),  # direction
}
"""The characters that a reader cannot see, or cannot tell from a plain one, each with what it looks like."""

_MAX_COMBINING_MARKS = 500
_BREAKING_SPACES = re.compile(r"[^\S\u00a0\u202f\u2007]+")


def normalize(line: str) -> str:
    """Convert a line to NFC, trim it, and turn each run of white space into one space.

    No-break spaces inside the line are kept.
    """
    if len(line) > _MAX_COMBINING_MARKS and not line.isascii():
        line = "".join(unicodedata.normalize("NFC", part) for part in _split_long_mark_runs(line))
    else:
        line = unicodedata.normalize("NFC", line)
    if has_no_break_space(line):
        return _BREAKING_SPACES.sub(" ", line.strip())
    return " ".join(line.split())


def normalize_given(line: str) -> str:
    """Normalize a caller's string, which unlike decoded text may hold half of a surrogate pair."""
    return normalize(line.encode(errors="replace").decode())


def has_no_break_space(text: str) -> bool:
    return "\u00a0" in text or "\u202f" in text or "\u2007" in text


def fold_no_break_spaces(line: str) -> str:
    """Turn the no-break spaces of a normalized line into plain spaces."""
    return " ".join(line.split()) if has_no_break_space(line) else line


def split_words(line: str) -> list[str]:
    """Split a normalized line at its spaces. Unlike `str.split`, this does not split at no-break spaces."""
    if has_no_break_space(line):
        return [word for word in line.split(" ") if word]
    return line.split()


def is_blank(line: str) -> bool:
    """Whether a line shows nothing: it has only white space and invisible marks, such as U+200B."""
    return all(character.isspace() or unicodedata.category(character) == "Cf" for character in line)


def _split_long_mark_runs(line: str) -> list[str]:
    """Split very long runs of combining marks, because NFC takes quadratic time to sort one."""
    import regex

    return regex.split(rf"(\p{{M}}{{{_MAX_COMBINING_MARKS}}})", line)
