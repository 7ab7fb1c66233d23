"""Parsing the `plural` and `select` arguments of an ICU message. Everything else stays text."""

import re
from typing import NamedTuple

from nmtkit.errors import InputError

_MAX_DEPTH = 20

QUOTED = r"'(?:\{[^{}']*+\}|[{}#][^'\s]*+|<)'"
"""Syntax that apostrophes have turned into text."""

_HEAD = re.compile(
    r"\{\s*+(?P<variable>[\w.]++)\s*+,\s*+(?P<kind>plural|selectordinal|select)\s*+,(?:\s*+offset:\s*+\d++)?"
)
_TOKEN = re.compile(rf"''|{QUOTED}|{_HEAD.pattern}|[{{}}]")
_SELECTOR = re.compile(r"(\s*+)([^\s{}][^{}]*+)\{")
_TAIL = re.compile(r"\s*+\}")


class Branch(NamedTuple):
    indentation: str
    selector: str
    """As it is written, with any space after it."""
    parts: list["str | Choice"]


class Choice(NamedTuple):
    head: str
    """Such as `{count, plural,`."""
    variable: str
    kind: str
    branches: list[Branch]
    tail: str


def parse_message(text: str) -> list[str | Choice]:
    """Text and choices in turn, with text at both ends."""
    return _parse_parts(text, 0, depth=0)[0] if _HEAD.search(text) else [text]


def count_branches(parts: list[str | Choice]) -> int:
    choices = (part for part in parts if isinstance(part, Choice))
    return sum(1 + count_branches(branch.parts) for choice in choices for branch in choice.branches)


def depth_of(parts: list[str | Choice]) -> int:
    choices = (part for part in parts if isinstance(part, Choice))
    return max((1 + depth_of(branch.parts) for choice in choices for branch in choice.branches), default=0)


def _parse_parts(text: str, start: int, depth: int) -> tuple[list[str | Choice], int]:
    """The parts of a message or of a branch, and the offset after it."""
    if depth > _MAX_DEPTH:
        raise InputError(f"an ICU message is nested over {_MAX_DEPTH} deep.")
    parts: list[str | Choice] = []
    open_braces = 0
    offset = start
    while token := _TOKEN.search(text, offset):
        offset = token.end()
        if token["kind"] and not open_braces:
            choice, offset = _parse_choice(text, token, depth)
            parts += [text[start : token.start()], choice]
            start = offset
        elif token[0].startswith("{"):
            open_braces += 1
        elif token[0] == "}" and open_braces:
            open_braces -= 1
        elif token[0] == "}" and depth:
            return [*parts, text[start : token.start()]], offset
    if depth:
        raise InputError("a branch of an ICU message lacks its closing brace.")
    return [*parts, text[start:]], len(text)


def _parse_choice(text: str, head: re.Match[str], depth: int) -> tuple[Choice, int]:
    branches = []
    offset = head.end()
    while selector := _SELECTOR.match(text, offset):
        parts, offset = _parse_parts(text, selector.end(), depth + 1)
        branches.append(Branch(selector[1], selector[2], parts))
    tail = _TAIL.match(text, offset)
    if not (tail and branches):
        raise InputError(f"the ICU argument {head['variable']!r:.40} lacks a branch or its closing brace.")
    return Choice(head[0], head["variable"], head["kind"], branches, tail[0]), tail.end()
