"""Joining the translations of a segment's sentences, with the spacing and the tags that it had."""

import re
import unicodedata
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from nmtkit.system.unicode import WORD_OR_SYMBOL
from nmtkit.text.links import Alignment, Links, WordLinks, link_each_word
from nmtkit.text.placeholders import Protected
from nmtkit.text.placement import place_tags
from nmtkit.text.restoring import Restored
from nmtkit.text.segment import Segment, Span


class Joined(NamedTuple):
    segment: Segment
    alignment: WordLinks | None


def _is_wide(character: str) -> bool:
    """Whether it is from a script without spaces. Korean is wide, but has them."""
    return (
        bool(character) and unicodedata.east_asian_width(character) in "WF" and not "가" <= character <= "힣"
    )


def _space_between(gap: str, before: str, after: str) -> str:
    """The source's gap between two sentences, unless only one of the languages puts a space there."""
    if gap not in ("", " "):
        return gap
    return "" if _is_wide(before[-1:]) and _is_wide(after[:1]) else " "


def _copied_links(text: str, span: Span, shift: int) -> list[Links]:
    words = (Span(*found.span()) for found in re.compile(WORD_OR_SYMBOL).finditer(text, *span))
    return [Links.whole(word, word.shifted(shift)) for word in words]


def join(
    segment: Segment,
    protected: Sequence[Protected],
    sentences: Sequence[tuple[Span, Restored]],
    *,
    with_alignment: bool,
) -> Joined:
    """The translated segment. Each sentence comes with its span in the source."""
    source = segment.text
    is_one_sentence = len(sentences) == 1 and sentences[0][0].size == len(source)
    if is_one_sentence and not (segment.tags or segment.verbatim or with_alignment):
        return Joined(Segment(sentences[0][1].text), None)
    text = ""
    links: list[Links] = []
    copies: dict[Span, Span] = {}
    waiting = deque(
        string.span for string in protected
    )  # those outside every sentence are copied with their gap
    gap_start = 0
    for span, restored in [*sentences, (Span(len(source), len(source)), None)]:
        gap = Span(gap_start, span.start)
        shift = len(text) - gap.start
        if segment.tags or with_alignment:
            links += _copied_links(source, gap, shift)
        while waiting and waiting[0].start < gap.end:
            copies.setdefault(waiting[0], waiting[0].shifted(shift))
            waiting.popleft()
        if restored is None:
            text += gap.of(source)
            break
        if gap_start:
            text += _space_between(gap.of(source), text, restored.text)
        else:
            text += gap.of(source)
        if segment.tags or with_alignment:
            own = restored.links or Links.whole(Span(0, span.size), Span(0, len(restored.text)))
            links.append(own.shifted(span.start, len(text)))
        copies |= {old.shifted(span.start): new.shifted(len(text)) for old, new in restored.copies.items()}
        text += restored.text
        gap_start = span.end

    tags = (
        place_tags(segment.tags, Alignment(source, text, links, list(copies.values())))
        if segment.tags
        else []
    )
    verbatim = sorted(copies[span] for span in segment.verbatim)
    return Joined(
        Segment(text, tags, verbatim), link_each_word(source, text, links) if with_alignment else None
    )
