"""Raw text in, raw text out. The command line, the server, validation and Python all translate through here.

1. A format, or `text.html` for a line, sets the markup aside. That leaves segments of plain text.
2. `splitting` finds each segment's sentences, and `text.masking` hides what has to be copied.
3. A sentence that a memory has, or that is in another language, is set aside. The translator gets the rest.
4. `repair` checks the outputs, and tries again where one fails. So does this module, where one lacks a mask.
5. `text.restoring` unmasks each output, and `text.joining` puts back the spacing and the tags.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from nmtkit.errors import InputError, option
from nmtkit.languages import language_name, tags_as_asked
from nmtkit.system.unicode import is_blank
from nmtkit.text.checks import Finding
from nmtkit.text.html import MarkupRules, Page
from nmtkit.text.joining import join
from nmtkit.text.language_id import foreign_languages
from nmtkit.text.links import WORD, WordLinks
from nmtkit.text.offsets import Edit, apply_edits
from nmtkit.text.requirements import Enforcement
from nmtkit.text.restoring import restore
from nmtkit.text.segment import Segment
from nmtkit.text.tags import has_markup, tokenize
from nmtkit.translation.labels import is_doubtful, is_label, translate_labels
from nmtkit.translation.options import DEFAULTS, TranslateOptions
from nmtkit.translation.protocol import Output, Query, SegmentTranslator
from nmtkit.translation.repair import CheckedTranslator
from nmtkit.translation.result import TranslatedSegment, Translation, combine
from nmtkit.translation.splitting import Sentence, SplitSegment

_MAX_ATTEMPTS = 4
_OUTPUTS_AT_ONCE = 20_000  # this bounds the memory that many samples a line take
_LONG_LINE = 2000  # tokens. A longer line is more likely a mistake than a paragraph
_LINE_ENDS = re.compile("[\n\r\v\f\x1c-\x1f\x85\u2028\u2029]")


class Pipeline:
    """A configured translator with the steps around it. Its input comes with numbers, for sampling."""

    def __init__(
        self, translator: SegmentTranslator, options: TranslateOptions = DEFAULTS, *, repairs: bool = True
    ) -> None:
        if options.alignments and not translator.can("alignments"):
            raise InputError("This model has no cross-attention, so it gives no alignments.")
        if not translator.writes_prose and (options.markup or options.glossary):
            raise InputError(f"A parser has no use for {option('markup')} or {option('glossary')}.")
        self.translator = translator
        self.languages = tags_as_asked(options.langs, translator.tags or translator.languages)
        """Their tags, with any script or region."""
        self._is_careful = repairs and options.protect
        self.options = options
        self.glossary = None
        if options.glossary is not None:
            from nmtkit.formats.corpus.glossary import load_glossary

            self.glossary = load_glossary(options.glossary, translator.languages, options.encoding)
        self.memory = None
        if options.memory is not None:
            from nmtkit.translation.memory.index import open_memory

            if not translator.writes_prose or (options.n_best or 1) > 1:
                raise InputError(f"{option('memory')} gives one translation, and no list or tree.")
            self.memory = open_memory(options.memory, self.languages, options.encoding)

    def translate_segments(self, segments: Sequence[tuple[int, Segment]]) -> list[TranslatedSegment]:
        """The best translation of each of a document's segments."""
        if not self.translator.writes_prose:
            raise InputError("A parser cannot translate a document.")
        split = [
            SplitSegment(self.translator, segment, (number,), self.options, self.glossary)
            for number, segment in segments
        ]
        self._translate(split)
        return [self._finish(segment, 0) for segment in split]

    def saving_progress(self, path: Path) -> AbstractContextManager[None]:
        return self.translator.saving_progress(path)

    def translate_lines(self, lines: Sequence[tuple[int, str]]) -> list[list[Translation]]:
        """The `n_best` translations of each line."""
        if not self.translator.writes_prose:
            found = self.translator.translate([Query(line, sample_key=(number,)) for number, line in lines])
            return [
                [combine(output.text, [output], None, output.warnings) for output in own] for own in found
            ]
        size = max(1, _OUTPUTS_AT_ONCE // max(self.options.n_best or 1, self.options.mbr or 1))
        translations = []
        for start in range(0, len(lines), size):
            block = [_Line(self, number, line) for number, line in lines[start : start + size]]
            self._translate([segment for line in block for segment in line.segments])
            translations += [list(self._translations_of(line)) for line in block]
        return translations

    def _translate(self, segments: Sequence[SplitSegment]) -> None:
        """Give each sentence its outputs. A line's tags may have given it a translator of its own."""
        if self.memory:
            from nmtkit.translation.memory.recall import recall

            for segment in segments:
                recall(self.memory, segment, wants_links=self.options.alignments)
        if self._is_careful:
            self._set_foreign_aside(segments)
        wants_lists = (self.options.n_best or 1) > 1 or self.options.sample or self.options.mbr
        groups: defaultdict[SegmentTranslator, list[Sentence]] = defaultdict(list)
        for segment in segments:
            groups[segment.translator] += [sentence for sentence in segment.sentences if not sentence.outputs]
        for translator, sentences in groups.items():
            checked = CheckedTranslator(
                translator, repairs=self._is_careful and not wants_lists, splits=self.options.split != "none"
            )
            most = Enforcement.CONSTRAIN if translator.can("constraints") else Enforcement.MASK
            for attempt in range(_MAX_ATTEMPTS):
                if attempt:
                    sentences = [sentence for sentence in sentences if sentence.needs_retry(translator, most)]
                if not sentences:
                    break
                queries = [self._query(sentence, translator) for sentence in sentences]
                for sentence, outputs in zip(sentences, checked.translate(queries), strict=True):
                    sentence.outputs = outputs
        if (
            self._is_careful
            and self.translator.can("labels")
            and not (wants_lists or self.options.alignments)
        ):
            self._improve_labels(segments)

    def _improve_labels(self, segments: Sequence[SplitSegment]) -> None:
        labels = [
            sentence
            for segment in segments
            if segment.translator is self.translator and is_label(segment.segment.text.strip())
            for sentence in segment.sentences
            if not (sentence.recalled or sentence.has_tags or sentence.source.requirements)
            and is_label(sentence.source.masked.text)
            and is_doubtful(sentence.source.masked.text, sentence.outputs[0])
        ]
        if labels:
            found = translate_labels(self.translator, [label.source.masked.text for label in labels])
            for label, output in zip(labels, found, strict=True):
                label.outputs = [output] if output else label.outputs

    def _set_foreign_aside(self, segments: Sequence[SplitSegment]) -> None:
        """A model makes something up for a language that it does not read, so such a sentence is copied."""
        doubtful = [
            (segment, sentence)
            for segment in segments
            for sentence in segment.sentences
            if not (sentence.outputs or segment.translator.is_familiar(sentence.source.masked.text))
        ]
        source = self.translator.languages[0]
        found = foreign_languages([sentence.source.masked.text for _, sentence in doubtful], source)
        for (segment, sentence), language in zip(doubtful, found, strict=True):
            if language:
                message = f"it seems to be in {language_name(language)}, and not in {language_name(source)}"
                segment.warnings.append(Finding("language", f"{message}, so it is copied."))
                segment.foreign.add(sentence.span)
        for segment in segments:
            if segment.foreign:
                segment.sentences = [kept for kept in segment.sentences if kept.span not in segment.foreign]

    def _query(self, sentence: Sentence, translator: SegmentTranslator) -> Query:
        query = Query(
            sentence.source.masked.text,
            constraints=sentence.source.constraints,
            wants_links=self.options.alignments or sentence.has_tags or sentence.source.has_emphasis,
            sample_key=sentence.sample_key,
            wants_doubts=self.options.report is not None,
            tags=sentence.tags if sentence.has_tags and translator.can("tags") else (),
        )
        if not translator.can("context"):
            return query
        near_matches = self.memory.near_matches(sentence.source.text) if self.memory else ()
        return query._replace(context=sentence.context, terms=sentence.terms, near_matches=near_matches)

    def _finish(self, split: SplitSegment, rank: int) -> TranslatedSegment:
        """The segment that is made of each sentence's output of this rank."""
        if split.recalled:
            return TranslatedSegment(split.recalled, [Output(split.recalled.text, "memory", 1.0)], [])
        outputs = [sentence.outputs[rank] for sentence in split.sentences]
        warnings = list(split.warnings)
        restored = []
        for sentence, output in zip(split.sentences, outputs, strict=True):
            text = _LINE_ENDS.sub(" ", output.text)
            with_links = self.options.alignments or sentence.has_tags
            finished = sentence.recalled or restore(
                sentence.source, text, output.links, with_links=with_links
            )
            restored.append((sentence.span, finished))
            warnings += [*output.warnings, *finished.warnings]
        segment, alignment = join(
            split.segment, split.protected, restored, with_alignment=self.options.alignments
        )
        # An output's links are a function, which cannot be sent to another process.
        outputs = [output._replace(links=None) for output in outputs]
        return TranslatedSegment(segment, outputs, list(dict.fromkeys(warnings)), alignment)

    def _translations_of(self, line: "_Line") -> Iterator[Translation]:
        """The k-th translation is made of the k-th output for each sentence."""
        counts = [len(sentence.outputs) for segment in line.segments for sentence in segment.sentences]
        for rank in range(min(counts, default=self.options.n_best or 1)):
            results = [self._finish(segment, rank) for segment in line.segments]
            yield combine(
                line.page.write(result.segment for result in results)
                if line.page
                else results[0].segment.text,
                [output for result in results for output in result.outputs],
                line.alignment(results) if self.options.alignments else None,
                [*line.warnings, *(warning for result in results for warning in result.warnings)],
            )


class _Line:
    """A line as a small document. It is one segment, unless its markup makes several."""

    def __init__(self, pipeline: Pipeline, number: int, line: str) -> None:
        # A caller's string, unlike decoded text, may hold half of a surrogate pair.
        line = _LINE_ENDS.sub(" ", line.encode(errors="replace").decode())
        translator, line, warnings = pipeline.translator.for_line("" if is_blank(line) else line.rstrip())
        self.warnings = list(warnings)
        options = pipeline.options
        markup = options.markup
        if not markup and options.protect and has_markup(line):
            unreserved = apply_edits(line, (Edit(span, "") for span in translator.reserved_spans(line)))
            markup = "html" if has_markup(unreserved.text) else None
        self.page = Page(tokenize(line, markup), pipeline.languages, MarkupRules(markup)) if markup else None
        segments = self.page.segments if self.page else [Segment(line)]
        self.segments = [
            SplitSegment(
                translator, segment, (number, index) if index else (number,), options, pipeline.glossary
            )
            for index, segment in enumerate(segments)
        ]
        if (length := sum(segment.length for segment in self.segments)) > _LONG_LINE:
            advice = "Check that the input's line ends are intact."
            self.warnings.append(Finding("input", f"it has {length:,} tokens. {advice}"))

    def alignment(self, results: Sequence[TranslatedSegment]) -> WordLinks:
        """The links of all the segments but the attributes. Words are counted without the markup."""
        links: WordLinks = []
        source_words = target_words = 0
        first = self.page.attribute_count if self.page else 0
        for split, result in zip(self.segments[first:], results[first:], strict=True):
            links += [
                (source + source_words, target + target_words) for source, target in result.alignment or ()
            ]
            source_words += len(WORD.findall(split.segment.text))
            target_words += len(WORD.findall(result.segment.text))
        return links
