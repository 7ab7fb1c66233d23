"""Cutting a sentence into clauses that can be translated apart, and joining their translations."""

import re
from collections.abc import Sequence

from nmtkit.text.segment import Span

_MIN_WORDS = 3  # in a clause
_LONGEST_UNCUT = 40  # words. A longer sentence is cut even if it has no punctuation
_CUT = re.compile(r"(?P<strong>[;:]\s+|\s[-–—]\s+|[；：])|(?P<comma>,[\"”»]?\s+|，)|\s+")
_OPENING = "([“„«"
_CLOSING = ")]”»"
_PAUSES = ",;:-–—，；："


def clauses_of(sentence: str) -> list[Span]:
    """Two parts, cut at the strongest pause near the middle. There are none if there is no place to cut."""
    words = len(sentence.split())
    choices = []
    for cut in _CUT.finditer(sentence):
        before, after = sentence[: cut.end()], sentence[cut.end() :]
        is_short = min(len(before.split()), len(after.split())) < _MIN_WORDS and cut[0].isascii()
        if is_short or not after or not (cut.lastgroup or words > _LONGEST_UNCUT):
            continue
        is_enclosed = sum(map(before.count, _OPENING)) > sum(map(before.count, _CLOSING))
        cost = {"strong": 0.0, "comma": 0.15, None: 0.6}[cut.lastgroup] + 0.3 * is_enclosed
        choices.append((cost + abs(cut.end() / len(sentence) - 0.5), cut.end()))
    if not choices:
        return []
    _, offset = min(choices)
    return [Span(0, offset).stripped(sentence), Span(offset, len(sentence))]


def join_clauses(sources: Sequence[str], translations: Sequence[str]) -> tuple[str, list[Span]]:
    """The whole translation, and each clause's span in it. A model may have ended a clause as a sentence."""
    text = ""
    spans = []
    for index, (source, translation) in enumerate(zip(sources, translations, strict=True), 1):
        if index < len(sources):
            if source[-1] not in ".!?":
                translation = translation.rstrip(".!。")
            if source[-1] in _PAUSES and translation[-1:] not in _PAUSES:
                translation += source[-2:] if source[-2:-1] == " " else source[-1]
        spans.append(Span(len(text), len(text) + len(translation)))
        text += translation + (
            "" if index == len(sources) or translation.endswith(("，", "；", "：")) else " "
        )
    return text, spans
