"""Translating the texts of one request. They may have many lines, or markup."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from nmtkit.decoding.decoder import Decoder
from nmtkit.decoding.scheduler import Caller
from nmtkit.errors import InputError
from nmtkit.serve.catalog import Route
from nmtkit.serve.tags import MarkedUpText, TagRules, unwrap
from nmtkit.system.unicode import is_blank
from nmtkit.text.glossary import Glossary
from nmtkit.text.html import has_markup
from nmtkit.text.segment import Segment, Span
from nmtkit.translation.options import TextOptions
from nmtkit.translation.pipeline import translate_lines, translate_segments
from nmtkit.translation.result import Translation
from nmtkit.translation.seq2seq.alignment import require_attention

_LINE = re.compile("[^\n\r\v\f\x1c-\x1f\x85\u2028\u2029]+")
_WORD = re.compile(r"[\S\u00a0\u202f\u2007]+")  # as an alignment counts them

Link = tuple[int, int, int, int]
"""The start and the end of a source word, and those of a target word."""

Split = Literal["everywhere", "punctuation", "nowhere"]
"""Where sentences end. `everywhere` is at punctuation and at line ends."""


class RequestOptions(NamedTuple):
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
    route: Route | None, texts: Sequence[str], request_options: RequestOptions, caller: Caller
) -> list[TranslatedText]:
    """Without an offer, the texts are already in the target language."""
    if route is None:
        return [TranslatedText(text) for text in texts]
    decoder = route.model.decoder.in_direction(route.langs).for_caller(caller)
    if request_options.tags:
        marked_up = [MarkedUpText(text, request_options.tags) for text in texts]
        segments = list(enumerate(request_options.unwrapped(one.segment) for one in marked_up))
        results = translate_segments(decoder, segments, route.model.options(), request_options.text_options)
        return [TranslatedText(one.write(new.segment)) for one, new in zip(marked_up, results, strict=True)]

    texts = [request_options.unwrapped(Segment(text)).text for text in texts]
    spans = [_line_spans(text) for text in texts]
    lines = [span.of(text) for text, own in zip(texts, spans, strict=True) for span in own]
    alignments = request_options.alignments and _has_attention(decoder)
    options = route.model.options(request_options.alternatives + 1, alignments=alignments)
    found = iter(
        translate_lines(
            decoder, list(enumerate(lines)), options, request_options.text_options, ignore_warning
        )
    )
    return [
        _assemble(text, list(zip(own, itertools.islice(found, len(own)), strict=True)), alignments=alignments)
        for text, own in zip(texts, spans, strict=True)
    ]


def _has_attention(decoder: Decoder) -> bool:
    try:
        require_attention(decoder)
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
