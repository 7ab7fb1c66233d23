"""Translating the texts of one request. They may have many lines, or markup."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from nmtkit.documents.markup import has_markup
from nmtkit.documents.segment import Segment, Span
from nmtkit.errors import InputError
from nmtkit.inference.alignment import require_attention
from nmtkit.inference.ensemble import Ensemble
from nmtkit.inference.glossary import Glossary
from nmtkit.inference.pipeline import translate_lines, translate_segments
from nmtkit.inference.scheduler import Caller
from nmtkit.inference.text_options import TextOptions
from nmtkit.inference.translation import Translation
from nmtkit.serve.catalog import Offer
from nmtkit.serve.tags import MarkedUpText, TagRules, unwrap
from nmtkit.system.unicode import is_blank

_LINE = re.compile("[^\n\r\v\f\x1c-\x1f\x85\u2028\u2029]+")
_WORD = re.compile(r"[\S\u00a0\u202f\u2007]+")  # as an alignment counts them

Link = tuple[int, int, int, int]
"""The start and the end of a source word, and those of a target word."""

Split = Literal["everywhere", "punctuation", "nowhere"]
"""Where sentences end. `everywhere` is at punctuation and at line ends."""


class Wishes(NamedTuple):
    """How a client wants its texts translated."""

    split: Split = "everywhere"
    tags: TagRules | None = None
    glossary: Glossary | None = None
    alternatives: int = 0
    alignments: bool = False

    @property
    def text_options(self) -> TextOptions:
        return TextOptions(split="none" if self.split == "nowhere" else "sentences", glossary=self.glossary)

    def unwrapped(self, segment: Segment) -> Segment:
        return segment if self.split == "everywhere" else unwrap(segment, everywhere=self.split == "nowhere")


class TranslatedText(NamedTuple):
    text: str
    alternatives: Sequence[str] = ()
    alignment: list[Link] | None = None


def ignore_warning(warning: str) -> None:
    """The pipeline's warnings quote the text, so they stay out of the log."""


def translate_texts(
    offer: Offer | None, texts: Sequence[str], wishes: Wishes, caller: Caller
) -> list[TranslatedText]:
    """Without an offer, the texts are already in the target language."""
    if offer is None:
        return [TranslatedText(text) for text in texts]
    ensemble = offer.model.ensemble.in_direction(offer.langs).for_caller(caller)
    if wishes.tags:
        marked_up = [MarkedUpText(text, wishes.tags) for text in texts]
        segments = list(enumerate(wishes.unwrapped(one.segment) for one in marked_up))
        results = translate_segments(ensemble, segments, offer.model.options(), wishes.text_options)
        return [TranslatedText(one.write(new.segment)) for one, new in zip(marked_up, results, strict=True)]

    texts = [wishes.unwrapped(Segment(text)).text for text in texts]
    spans = [_line_spans(text) for text in texts]
    lines = [span.of(text) for text, own in zip(texts, spans, strict=True) for span in own]
    alignments = wishes.alignments and _has_attention(ensemble)
    options = offer.model.options(wishes.alternatives + 1, alignments=alignments)
    found = iter(
        translate_lines(ensemble, list(enumerate(lines)), options, wishes.text_options, ignore_warning)
    )
    return [
        _assemble(text, list(zip(own, itertools.islice(found, len(own)), strict=True)), alignments=alignments)
        for text, own in zip(texts, spans, strict=True)
    ]


def _has_attention(ensemble: Ensemble) -> bool:
    try:
        require_attention(ensemble)
    except InputError:
        return False
    return True


def _line_spans(text: str) -> list[Span]:
    """The lines that are not blank, without the space around them. All else is copied."""
    return [Span(*line.span()).stripped(text) for line in _LINE.finditer(text) if not is_blank(line[0])]


def _assemble(
    source: str, lines: Sequence[tuple[Span, Sequence[Translation]]], *, alignments: bool
) -> TranslatedText:
    """A text's translation, from the n-best list of each of its lines."""
    versions = []
    links: list[Link] = []
    for rank in range(max((len(found) for _, found in lines), default=1)):
        text = ""
        copied = 0
        for span, found in lines:
            text += source[copied : span.start]
            if alignments and rank == 0:
                links += _links(span.of(source), found[0], span.start, len(text))
            text += found[min(rank, len(found) - 1)].text
            copied = span.end
        versions.append(text + source[copied:])
    best, *others = dict.fromkeys(versions)
    return TranslatedText(best, others, links if alignments else None)


def _word_spans(line: str, offset: int) -> list[Span]:
    return [Span(*word.span()).shifted(offset) for word in _WORD.finditer(line)]


def _links(line: str, translation: Translation, source_offset: int, target_offset: int) -> Iterator[Link]:
    if has_markup(line):  # its words were counted without its tags
        return
    sources = _word_spans(line, source_offset)
    targets = _word_spans(translation.text, target_offset)
    for source, target in translation.alignment or ():
        if source < len(sources) and target < len(targets):
            yield (*sources[source], *targets[target])
