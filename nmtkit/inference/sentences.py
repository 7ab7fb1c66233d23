"""Finding the sentences of a text. sentencex proposes the boundaries, and a few rules correct them."""

import itertools
import re
from collections.abc import Iterator, Sequence

from nmtkit.documents.segment import Span

# The languages that write an ordinal number with a full stop, as in "am 3. Oktober".
_ORDINAL_STOP = frozenset(
    [
        "bs",
        "cs",
        "da",
        "de",
        "et",
        "fi",
        "hr",
        "hu",
        "is",
        "lv",
        "nb",
        "nn",
        "no",
        "pl",
        "sk",
        "sl",
        "sr",
        "tr",
    ]
)
_ORDINAL = re.compile(r"(?<![\d.,:/–-])\d{1,3}\.$")
_LIST_MARK = re.compile(r"(?:\d{1,2}(?:\.\d{1,2})*[.)]|\(\d{1,3}\)|\(?[a-z]\)|[-*•▪]|#{1,6}) +(?=\S)")
_GERMAN_DATE = re.compile(r"\d+\. +(?:Januar|Februar|März|April|Mai|Ju[nl]i|August|Oktober|\w+ember)\b")
# sentencex never splits between quotation marks, but a quotation may be long, or never closed.
_QUOTATION_MARK = re.compile(r"""["“”„«»「」『』]|(?<!\w)['‘’]|['’](?!\w)|(?<=\D[.!?])\)|(?<=[.!?]")\)""")
_CLOSING = re.compile(r"""["“”«»'’)\]]*+(?=\s)(?:\s»(?=\s))?|[”」』）]*""")
_INNER_PUNCTUATION = re.compile(r"[^\w\s,'’-]\W*+\w")
_PAUSE = re.compile(r"[,;:–—] |[，；、]")


def _shadow(text: str, span: Span, protected: Sequence[Span]) -> str:
    """The span as the splitter should see it, at the same length."""
    plain = re.sub(r"[^\S ]", " ", span.of(text))  # sentencex can crash at a space of several bytes
    characters = list(_QUOTATION_MARK.sub(" ", plain))
    for start, end in (one.shifted(-span.start) for one in protected if span.contains(one)):
        characters[start:end] = "X" * (end - start)
    return "".join(characters)


def _goes_on(sentence: str, following: str, language: str) -> bool:
    """Whether a proposed boundary is in fact inside a sentence."""
    if language in _ORDINAL_STOP and _ORDINAL.search(sentence[-5:]):
        return not sentence[:-1].isdigit() or bool(_GERMAN_DATE.match(f"{sentence} {following}"))
    return following[:1].islower() and not sentence[:1].islower()


def _sentence_ends(text: str, span: Span, language: str, protected: Sequence[Span]) -> Iterator[int]:
    import sentencex

    shadow = _shadow(text, span, protected)
    starts = [one["start_index"] for one in sentencex.get_sentence_boundaries(language, shadow)]
    start = 0
    for boundary in starts[1:]:
        sentence = Span(start, boundary).stripped(shadow)
        following = shadow[boundary : boundary + 30].lstrip()
        if sentence.size and following and not _goes_on(sentence.of(shadow), following, language):
            closing = _CLOSING.match(text, span.start + sentence.end, span.end)
            assert closing
            # A full stop ends a sentence only before a space. Chinese and Japanese marks need none.
            end = closing.end()
            is_spaced = text[end : end + 1].isspace() or not shadow[sentence.end - 1].isascii()
            if is_spaced and not any(one.start < end < one.end for one in protected):
                yield end
                start = boundary


def split_sentences(text: str, span: Span, language: str, protected: Sequence[Span]) -> Iterator[Span]:
    """The sentences in a span, without the space around them or a list's number or bullet."""
    span = span.stripped(text)
    mark = _LIST_MARK.match(text, *span)
    if mark and not _GERMAN_DATE.match(text, *span):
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
            if cut < span.end and not any(one.start < cut < one.end for one in protected):
                return Span(span.start, cut).stripped(text), Span(cut, span.end).stripped(text)
    return None
