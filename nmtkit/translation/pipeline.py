"""Raw text in, raw text out. The command line, validation and the Python API all translate through here.

1. `markup` sets a line's tags aside, which leaves a segment of plain text.
2. `splitting` finds its sentences. Each becomes a `Draft`, in which stand-ins replace protected strings.
3. `searching` translates the drafts in shared batches, and tries again where something is missing.
4. `restoring` puts back the protected strings and capitals, and `joining` the spacing and the tags.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from nmtkit.decoding.decoder import Decoder
from nmtkit.errors import InputError, option
from nmtkit.formats.corpus.sgml import is_sgml
from nmtkit.formats.files import STDIN
from nmtkit.search.options import DecodeOptions
from nmtkit.search.request import Hypothesis
from nmtkit.system.log import logger
from nmtkit.system.unicode import is_blank
from nmtkit.text.html import MarkedUpLine, has_markup
from nmtkit.text.joining import Joined, join
from nmtkit.text.restoring import restore
from nmtkit.text.segment import Segment
from nmtkit.translation.options import TextOptions
from nmtkit.translation.result import Translation, combine
from nmtkit.translation.seq2seq.alignment import require_attention
from nmtkit.translation.seq2seq.search import translate_drafts
from nmtkit.translation.seq2seq.trees import parse_lines
from nmtkit.translation.splitting import Splitter

_OUTPUTS_AT_ONCE = 20_000  # this bounds the memory that many samples a line take
_LONG_LINE = 2000  # tokens. A longer line is more likely a mistake than a paragraph
_LINE_ENDS = re.compile("[\n\r\v\f\x1c-\x1f\x85\u2028\u2029]")
_DEFAULTS = TextOptions()

Warn = Callable[[str], None]


def translate_lines(
    decoder: Decoder,
    lines: Sequence[tuple[int, str]],
    options: DecodeOptions,
    text_options: TextOptions = _DEFAULTS,
    warn: Warn = logger.warning,
) -> list[list[Translation]]:
    """The `n_best` translations of each line. A line comes with its number, for warnings and for sampling."""
    if options.alignments:
        require_attention(decoder)
    if decoder.task.writes_trees and (text_options.markup or text_options.glossary):
        raise InputError(f"A parser has no use for {option('markup')} or {option('glossary')}.")
    if not text_options.markup and any(is_sgml(line, STDIN) for number, line in lines[:2] if number <= 2):
        warn("The input looks like SGML, and not like plain text. `prepare` unpacks it.")
    size = max(1, _OUTPUTS_AT_ONCE // max(options.n_best, options.sample_count))
    translations = []
    for start in range(0, len(lines), size):
        block = lines[start : start + size]
        if decoder.task.writes_trees:
            translations += parse_lines(decoder, block, options)
            continue
        prepared = [_Line(decoder, number, line, text_options, warn) for number, line in block]
        translate_drafts(decoder, [one.draft for line in prepared for one in line.sentences], options)
        translations += [list(line.translations(options)) for line in prepared]
    for (number, _), (best, *_) in zip(lines, translations, strict=True):
        for warning in best.warnings:
            subject, _, rest = warning.partition(" ")
            warn(f"line {number} {rest}" if subject == "it" else f"line {number}: {warning}")
    return translations


class TranslatedSegment(NamedTuple):
    segment: Segment
    warnings: list[str]


def translate_segments(
    decoder: Decoder,
    segments: Sequence[tuple[int, Segment]],
    options: DecodeOptions,
    text_options: TextOptions = _DEFAULTS,
) -> list[TranslatedSegment]:
    """The best translation of each of a document's segments. Each comes with a number, for sampling."""
    if decoder.task.writes_trees:
        raise InputError("A parser cannot translate a document.")
    prepared = [_Prepared(decoder, number, segment, text_options) for number, segment in segments]
    translate_drafts(decoder, [one.draft for each in prepared for one in each.sentences], options)
    results = (each.result(0, with_alignment=False) for each in prepared)
    return [TranslatedSegment(joined.segment, warnings) for joined, _, warnings in results]


class _Prepared:
    """A segment that has been split into sentences."""

    def __init__(self, decoder: Decoder, number: int, segment: Segment, options: TextOptions) -> None:
        self._segment = segment
        self._splitter = Splitter(decoder, segment, options)
        self.sentences = self._splitter.sentences()
        for index, sentence in enumerate(self.sentences):
            sentence.draft.sample_key = number, index

    def result(self, rank: int, *, with_alignment: bool) -> tuple[Joined, list[Hypothesis], list[str]]:
        """What each sentence's output of this rank makes, with those outputs and the warnings."""
        restored = [
            (span, restore(draft, rank, with_links=with_alignment or draft.has_tags))
            for span, draft in self.sentences
        ]
        joined = join(self._segment, self._splitter.protected, restored, with_alignment=with_alignment)
        warnings = [*self._splitter.warnings, *(warning for _, one in restored for warning in one.warnings)]
        return joined, [one.hypothesis for _, one in restored], warnings


def _take_tags(decoder: Decoder, line: str) -> tuple[Decoder, str]:
    """Move the tags that start a line into the template, so that they apply to each of its sentences."""
    subwords = decoder.source_subwords
    language_tag, rest = subwords.split_tag(line)
    if language_tag:
        decoder = decoder.with_source_prefix(language_tag)
        line = rest.lstrip()
    if subwords.reserved:
        written = decoder.target_subwords.reserved.seen.get(decoder.direction.target, [])
        tags, line = subwords.reserved.split_tags(line, written)
        if tags:
            decoder = decoder.with_source_prefix([*decoder.template.source_prefix, *tags])
    return decoder, line


class _Line(_Prepared):
    def __init__(self, decoder: Decoder, number: int, line: str, options: TextOptions, warn: Warn) -> None:
        # A caller's string, unlike decoded text, may hold half of a surrogate pair.
        line = _LINE_ENDS.sub(" ", line.encode(errors="replace").decode())
        line = "" if is_blank(line) else line.rstrip()
        if (
            line
            and not decoder.warned_of_tags
            and (fault := decoder.source_subwords.language_tag_error(line))
        ):
            decoder.warned_of_tags = True
            warn(f"line {number} {fault}")
        decoder, line = _take_tags(decoder, line)
        self._target = decoder.target_subwords
        markup = options.markup
        if not markup and options.protect and has_markup(decoder.source_subwords.reserved.remove_from(line)):
            markup = "html"
        self._markup = MarkedUpLine(line, markup) if markup else None
        super().__init__(decoder, number, self._markup.segment if self._markup else Segment(line), options)
        if (tokens := sum(len(one.draft.ids) for one in self.sentences)) > _LONG_LINE:
            warn(f"line {number} has {tokens:,} tokens. Check that the input's line ends are intact.")

    def translations(self, options: DecodeOptions) -> Iterator[Translation]:
        """The k-th is made of the k-th output for each sentence."""
        for rank in range(min((len(one.draft.outputs) for one in self.sentences), default=options.n_best)):
            joined, hypotheses, warnings = self.result(rank, with_alignment=options.alignments)
            text = self._markup.write(joined.segment) if self._markup else joined.segment.text
            yield combine(text, hypotheses, self._target, joined.alignment, warnings)
