"""The cues of an SRT or WebVTT file: their times, and where their lines are."""

import itertools
import re
from typing import NamedTuple

from nmtkit.errors import InputError
from nmtkit.text.markup import LINE_END
from nmtkit.text.segment import Span

_TIME = r"(?:(\d{1,4}):)?(\d{1,2}):(\d{1,2})(?:[,.:](\d{1,6}))?"
_TIMING = re.compile(rf"[\s\ufeff]*+-?{_TIME}\s*+(?:[-–—]{{1,3}} ?>|→)\s*+-?(?P<end>{_TIME})(?!\S)")
_LIKE_TIMING = re.compile(r"\s*+\d++:\w++:[\w,.]*+\s*+(?:[-–—=>]|$)|\s*+\d[\w:,.]*+\s*+-->")


class Cue(NamedTuple):
    start: float
    end: float
    lines: list[Span]
    end_time: Span
    """Where the file gives its end."""
    timing: Span
    first: int
    """The offset of its number or its name, or else of its timing."""


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> float:
    return int(hours or 0) * 3600 + int(minutes) * 60 + float(f"{seconds}.{fraction or 0}")


def single_spaced(text: str) -> tuple[str, bool]:
    """The text without the blank line that some files have after every line, and whether it is WebVTT."""
    is_vtt = text.lstrip("\ufeff \t\r\n").startswith("WEBVTT")
    is_double_spaced = not re.search(r"[^\r\n]\r?\n[^\r\n]", text)
    return re.sub(r"(\r?\n)\r?\n", r"\1", text) if is_double_spaced else text, is_vtt


def read_cues(text: str, is_vtt: bool) -> list[Cue]:
    edges = [0, *(edge for found in LINE_END.finditer(text) for edge in found.span()), len(text)]
    cues: list[Cue] = []
    is_in_cue = False
    follows_number = False
    previous = Span(0, 0)
    for number, span in enumerate(map(Span, edges[::2], edges[1::2]), 1):
        line = span.of(text)
        if timing := _TIMING.match(line):
            if follows_number and is_in_cue:
                cues[-1].lines.pop()
            cues.append(
                Cue(
                    _seconds(*timing.groups()[:4]),
                    _seconds(*timing.groups()[5:]),
                    [],
                    Span(*timing.span("end")).shifted(span.start),
                    span,
                    previous.start
                    if follows_number or (is_vtt and not is_in_cue and previous.start and previous.size)
                    else span.start,
                )
            )
            is_in_cue = True
        elif _LIKE_TIMING.match(line) and ("-->" in line or follows_number):
            raise InputError(f"Line {number} has a damaged timing: {line[:60]!r}.")
        elif is_in_cue and line.strip():
            cues[-1].lines.append(span)
        elif is_vtt and not line:
            is_in_cue = False  # in SRT, there are files whose cues have blank lines
        follows_number = line.strip("\ufeff \t").isdigit()
        previous = span
    if not (cues or is_vtt) and text.strip("\ufeff \t\r\n"):
        raise InputError("It has no cue with a timing such as 00:00:01,000 --> 00:00:02,500.")
    return cues


def renumbered(text: str) -> str:
    numbers = itertools.count(1)
    return re.sub(r"(?m)^\d++(?=[ \t\r]*+\n[^\n]*-->)", lambda _: str(next(numbers)), text)
