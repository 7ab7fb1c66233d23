"""Finding the sentences of a text. sentencex proposes the boundaries, and a few rules correct them."""

import itertools
import re
from collections.abc import Iterator, Sequence

from nmtkit.text.segment import Span

_LIST_MARK = re.compile(r"(?:\d{1,2}(?:\.\d{1,2})*[.)]|\(\d{1,3}\)|\(?[a-z]\)|[-*•▪]|#{1,6}) +(?=\S)")
# German writes an ordinal with a full stop. One follows an article, as in "im 19. Jahrhundert", or is a date.
_GERMAN_ORDINAL = re.compile(
    r"\b(?:d(?:er|ie|as|e[nms])|[aiu]m|zu[mr]|vom|beim|ins|und|bis|(?:s?ein|ihr|jed|unser)\w*) \d{1,3}\.$",
    re.IGNORECASE,
)
_GERMAN_DATE = re.compile(r"\d+\. +(?:Januar|Februar|März|April|Mai|Ju[nl]i|August|Oktober|\w+ember)\b")
_SPEAKER = re.compile(
    r"(?:[A-Z]\S* ){1,3}(?:asked|said|says|replied|cried|shouted)(?:[.,]|$)"
)  # "Why?" Tom asked.
# sentencex never splits between a pair of these marks, so they are hidden from it. A quotation may be long.
_PAIRED_MARK = re.compile(r"""["“”„«»「」『』*]|(?<!\w)['‘’]|['’](?!\w)|(?<=\D[.!?])\)|(?<=[.!?]")\)""")
# The marks after a full stop that still belong to its sentence. French puts a space before its own.
_CLOSING_MARKS = re.compile(r"""["“”«»'’*)\]]*+(?=\s)(?:\s»(?=\s))?|[”」』）]*""")
_INNER_PUNCTUATION = re.compile(r"[^\w\s,'’-][\s,'’-]*+\w")
_PAUSE = re.compile(r"[,;:–—] |[，；、]")


def _shadow(text: str, span: Span, protected: Sequence[Span]) -> str:
    """The span as the splitter should see it, at the same length."""
    plain = re.sub(r"[^\S ]", " ", span.of(text))  # sentencex can crash at a space of several bytes
    characters = list(_PAIRED_MARK.sub(" ", plain))
    for start, end in (string.shifted(-span.start) for string in protected if span.contains(string)):
        characters[start:end] = "X" * (end - start)
    return "".join(characters)


def _goes_on(sentence: str, following: str, language: str) -> bool:
    """Whether a proposed boundary is in fact inside a sentence."""
    last_word = sentence.rpartition(" ")[2]
    if language == "de" and (
        _GERMAN_ORDINAL.search(sentence[-20:]) or _GERMAN_DATE.match(f"{last_word} {following}")
    ):
        return True
    if sentence.endswith(("?", "!")) and _SPEAKER.match(following):
        return True
    # A word in lower case starts a sentence only in text that is all typed so.
    return following.partition(" ")[0].islower() and following[0].isalpha() and not sentence[0].islower()


def _sentence_ends(text: str, span: Span, language: str, protected: Sequence[Span]) -> Iterator[int]:
    import sentencex

    shadow = _shadow(text, span, protected)
    starts = [boundary["start_index"] for boundary in sentencex.get_sentence_boundaries(language, shadow)]
    start = 0
    for boundary in starts[1:]:
        sentence = Span(start, boundary).stripped(shadow)
        following = shadow[boundary : boundary + 50].lstrip()
        if sentence.size and following and not _goes_on(sentence.of(shadow), following, language):
            closing = _CLOSING_MARKS.match(text, span.start + sentence.end, span.end)
            assert closing
            # A full stop ends a sentence only before a space, except in Chinese and Japanese.
            end = closing.end()
            if text[end : end + 1].isspace() or not (shadow[sentence.end - 1] + following[0]).isascii():
                yield end
                start = boundary


def split_sentences(text: str, span: Span, language: str, protected: Sequence[Span]) -> Iterator[Span]:
    """The sentences in a span, without the space around them or a list's number or bullet."""
    span = span.stripped(text)
    mark = _LIST_MARK.match(text, *span)
    is_placeholder = bool(protected) and protected[0].start == span.start  # as the # of an ICU message is
    if mark and not is_placeholder and not _GERMAN_DATE.match(text, *span):
        span = Span(mark.end(), span.end)
    if not _INNER_PUNCTUATION.search(text, *span):
        yield span
        return
    edges = [span.start, *_sentence_ends(text, span, language, protected), span.end]
    for start, end in itertools.pairwise(edges):
        yield Span(start, end).stripped(text)


def halves(text: str, span: Span, protected: Sequence[Span]) -> tuple[Span, Span] | None:
    """Cut a span near its middle: at a pause if there is one, or else between words, or else anywhere."""
    middle = (span.start + span.end) // 2
    quarter = span.size // 4
    for cuts in (
        (found.end() for found in _PAUSE.finditer(text, span.start + quarter, span.end - quarter)),
        (found.start() for found in re.compile(" +").finditer(text, *span)),
        range(span.start + 1, span.end),
    ):
        for cut in sorted(cuts, key=lambda cut: abs(cut - middle)):
            if cut < span.end and not any(string.start < cut < string.end for string in protected):
                return Span(span.start, cut).stripped(text), Span(cut, span.end).stripped(text)
    return None
