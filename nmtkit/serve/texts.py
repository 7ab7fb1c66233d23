"""Translating the texts of one request. They may have many lines, or markup."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from nmtkit.decoding.scheduler import Caller
from nmtkit.serve.catalog import Hints, Route
from nmtkit.system.unicode import is_blank
from nmtkit.text.glossary import Glossary
from nmtkit.text.html import MarkupRules, Page
from nmtkit.text.links import WORD
from nmtkit.text.markup import Piece
from nmtkit.text.segment import Span
from nmtkit.text.tags import BLOCKS, has_markup, tokenize
from nmtkit.translation.pipeline import Pipeline
from nmtkit.translation.result import Translation

_LINE = re.compile("[^\n\r\v\f\x1c-\x1f\x85\u2028\u2029]+")
# The end of a long line, inside a sentence, before a line that is not an item of a list.
_WRAP = re.compile(r"(?<=[^\r\n]{39}[^\s.!?:…。！？])[ \t]*+\r?\n(?=[^\W\d]|[(\"'“„]|\d++[^\d.)])")
_HIDDEN = "\0"
_ENDS_SENTENCE = re.compile(r"""[.!?:…。！？]["'”’»)]*$""")

Link = tuple[int, int, int, int]
"""The start and the end of a source word, and those of a target word."""

Split = Literal["everywhere", "unwrapped", "punctuation", "nowhere"]
"""Where sentences end. `everywhere` is at punctuation and at line ends. `unwrapped` excepts wrapped lines."""


class RequestOptions(NamedTuple):
    """How a client wants its texts translated."""

    split: Split = "everywhere"
    tags: MarkupRules | None = None
    glossary: Glossary | None = None
    alternatives: int = 0
    alignments: bool = False
    hints: Hints = Hints()


class TranslatedText(NamedTuple):
    text: str
    alternatives: Sequence[str] = ()
    alignment: list[Link] | None = None
    warnings: Sequence[str] = ()


def translate_texts(
    route: Route | None, texts: Sequence[str], options: RequestOptions, caller: Caller
) -> list[TranslatedText]:
    """Without a route, the texts are already in the target language."""
    if route is None:
        return [TranslatedText(text) for text in texts]
    n_best = (
        options.alternatives + 1
        if options.alternatives and route.can("scores") and not route.has_memory
        else 1
    )
    beam = route.translator.options.beam
    alignments = options.alignments and route.can("alignments")
    pipeline = route.pipeline(
        caller,
        split="none" if options.split == "nowhere" else "sentences",
        glossary=options.glossary,
        n_best=n_best,
        beam=beam and max(beam, n_best),
        alignments=alignments,
        **route.usable(options.hints),
    )
    if options.tags:
        return _translate_pages(pipeline, texts, options.tags, splits_lines=options.split == "everywhere")

    if options.split == "unwrapped":
        texts = [_WRAP.sub(lambda found: " " * len(found[0]), text) for text in texts]
    elif options.split != "everywhere":
        texts = [_unwrap(text, everywhere=options.split == "nowhere") for text in texts]
    spans = [_line_spans(text) for text in texts]
    lines = [span.of(text) for text, own in zip(texts, spans, strict=True) for span in own]
    found = iter(pipeline.translate_lines(list(enumerate(lines))))
    return [
        _assemble(text, list(zip(own, itertools.islice(found, len(own)), strict=True)), alignments=alignments)
        for text, own in zip(texts, spans, strict=True)
    ]


def _translate_pages(
    pipeline: Pipeline, texts: Sequence[str], rules: MarkupRules, *, splits_lines: bool
) -> list[TranslatedText]:
    pages = [
        Page(tokenize(text, rules.markup, splits_lines=splits_lines), pipeline.languages, rules)
        for text in texts
    ]
    segments = [segment for page in pages for segment in page.segments]
    results = iter(pipeline.translate_segments(list(enumerate(segments))))
    translated = []
    for page in pages:
        own = list(itertools.islice(results, len(page.segments)))
        warnings = [warning for result in own for warning in result.warnings]
        translated.append(TranslatedText(page.write(result.segment for result in own), warnings=warnings))
    return translated


def _unwrap(text: str, *, everywhere: bool) -> str:
    """Turn the line ends inside sentences into spaces, or with `everywhere` those between sentences too."""

    def replace(space: re.Match[str]) -> str:
        start, end = space.span()
        is_between_sentences = space[0].count("\n") > 1 or _ENDS_SENTENCE.search(
            text[max(0, start - 5) : start]
        )
        is_wrap = (
            "\n" in space[0] and start > 0 and end < len(text) and (everywhere or not is_between_sentences)
        )
        return " " * len(space[0]) if is_wrap else space[0]

    return re.sub(r"\s+", replace, text)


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
    warnings = [warning for _, found in lines for warning in found[0].warnings]
    return TranslatedText(best, others, links if alignments else None, warnings)


def _word_spans(line: str, offset: int) -> list[Span]:
    """An alignment counts the words without any tags."""
    if has_markup(line):
        line = "".join(map(_as_read, tokenize(line)))
    words = (word for word in WORD.finditer(line) if word[0].strip(_HIDDEN))
    return [
        Span(word.end() - len(word[0].lstrip(_HIDDEN)), word.start() + len(word[0].rstrip(_HIDDEN))).shifted(
            offset
        )
        for word in words
    ]


def _as_read(piece: Piece) -> str:
    """A piece at its own length, with its markup hidden."""
    if piece.kind in ("text", "verbatim"):
        return piece.raw
    is_inline = piece.kind in ("opening", "closing", "empty") and piece.name not in BLOCKS["html"]
    return (_HIDDEN if is_inline else " ") * len(piece.raw)


def _links(line: str, translation: Translation, source_offset: int, target_offset: int) -> Iterator[Link]:
    sources = _word_spans(line, source_offset)
    targets = _word_spans(translation.text, target_offset)
    for source, target in translation.alignment or ():
        if source < len(sources) and target < len(targets):
            yield (*sources[source], *targets[target])
