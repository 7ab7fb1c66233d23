"""A decoder as a segment translator. Here text becomes token ids, and hypotheses become text."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Self, cast

from nmtkit.decoding.decoder import Decoder
from nmtkit.decoding.scheduler import Caller
from nmtkit.languages import language_code
from nmtkit.search.options import DecodeOptions
from nmtkit.search.request import Hypothesis, Request
from nmtkit.search.rules import Repetition
from nmtkit.text.checks import Finding
from nmtkit.text.links import Links
from nmtkit.text.masking import Reading
from nmtkit.text.segment import Span
from nmtkit.translation.pipeline import Pipeline
from nmtkit.translation.protocol import Ability, Output, Query, SegmentTranslator
from nmtkit.translation.seq2seq.alignment import Unaligned, has_attention, links_of
from nmtkit.translation.seq2seq.alignment_layers import alignment_layers
from nmtkit.translation.seq2seq.capitals import recase
from nmtkit.translation.seq2seq.likelihood import doubtful_words
from nmtkit.translation.seq2seq.search import as_output, search
from nmtkit.translation.seq2seq.trees import parse_lines
from nmtkit.translation.seq2seq.unknown_tokens import fill_gaps, unknown_spans
from nmtkit.vocab import GAP

_PHRASE_BEAM = 8  # the banks share the beam, so it has to be wider than usual
_MAX_PHRASE_TOKENS = 64
_FAMILIAR_TOKENS = 0.5  # for each character, at most


@functools.lru_cache(maxsize=16)
def _shared(options: DecodeOptions) -> DecodeOptions:
    """One object for equal options, because torch batches only requests that have the very same one."""
    return options


@functools.lru_cache(maxsize=16)
def _widened(options: DecodeOptions, n_best: int) -> DecodeOptions:
    return options.model_copy(update={"beam": max(options.beam, n_best), "n_best": n_best})


class Seq2SeqTranslator(SegmentTranslator):
    def __init__(self, decoder: Decoder, options: DecodeOptions) -> None:
        self.decoder = decoder
        self._options = options
        self._by_prefix: dict[tuple[int, ...], Self] = {}
        self.languages = language_code(decoder.direction.source), language_code(decoder.direction.target)
        self.tags = decoder.direction.source, decoder.direction.target
        self.max_length = decoder.max_length
        self.writes_prose = not decoder.task.writes_trees

    def can(self, ability: Ability) -> bool:
        if ability == "alignments":
            return has_attention(self.decoder)
        if ability == "labels":  # a model of the user's own may never have seen the words around one
            return bool(self.decoder.first.origin) and self.languages[0] == "en"
        return ability == "scores" or (ability == "constraints" and not self._options.sample_count)

    def for_caller(self, caller: Caller) -> Self:
        return type(self)(self.decoder.for_caller(caller), _shared(self._options))

    def for_line(self, line: str) -> tuple[Self, str, Sequence[Finding]]:
        """The tags that start a line move into the template, so that they apply to each of its sentences."""
        decoder = self.decoder
        subwords = decoder.source_subwords
        warnings = []
        if line and not decoder.warned_of_tags and (fault := subwords.language_tag_error(line)):
            decoder.warned_of_tags = True
            warnings.append(Finding("input", f"it {fault}"))
        prefix = usual = tuple(decoder.template.source_prefix)
        language_tag, rest = subwords.split_tag(line)
        if language_tag:
            prefix = tuple(language_tag)
            line = rest.lstrip()
        if subwords.reserved:
            written = decoder.target_subwords.reserved.seen.get(decoder.direction.target, [])
            tags, line = subwords.reserved.split_tags(line, written)
            prefix += tuple(tags)
        if prefix != usual and prefix not in self._by_prefix:
            self._by_prefix[prefix] = type(self)(decoder.with_source_prefix(prefix), self._options)
        return self._by_prefix.get(prefix, self), line, warnings

    def _encode(self, texts: Sequence[str]) -> list[list[int]]:
        return self.decoder.source_subwords.encode(list(map(self.decoder.first.readable, texts)))

    def length_of(self, text: str) -> int:
        return len(self._encode([text])[0])

    def is_familiar(self, sentence: str) -> bool:
        """A model of the user's own has subwords for its own text alone, so they fit nothing else well."""
        if self.decoder.first.origin:
            return False
        (ids,) = self._encode([sentence])
        return self.decoder.source_subwords.unknown not in ids and len(ids) <= _FAMILIAR_TOKENS * len(
            sentence
        )

    def reserved_spans(self, text: str) -> Sequence[Span]:
        return list(itertools.starmap(Span, self.decoder.source_subwords.reserved.spans(text)))

    def reading_of(self, sentence: str, protected: Sequence[Span]) -> Reading:
        subwords = self.decoder.source_subwords
        reading = recase(subwords, sentence, protected)
        lacking = [] if subwords.unknown in subwords.banned else unknown_spans(subwords, sentence)
        if lacking and subwords.unknown in self._encode([reading.text])[0]:
            return reading._replace(unreadable=list(itertools.starmap(Span, lacking)))
        return reading

    def translate(self, queries: Sequence[Query]) -> list[list[Output]]:
        if not self.writes_prose:
            return parse_lines(self.decoder, queries, self._options)
        sources = self._encode([query.text for query in queries])
        requests = list(map(self._request, queries, sources))
        found = [
            (index, hypothesis)
            for index, ranked in enumerate(search(self.decoder, requests))
            for hypothesis in ranked
        ]
        subwords = self.decoder.target_subwords
        texts = [subwords.decode_with_gaps(hypothesis.tokens) for _, hypothesis in found]
        if with_gaps := {place: found[place][0] for place, text in enumerate(texts) if GAP in text}:
            read = [
                (self.decoder.first.readable(queries[index].text), sources[index])
                for index in with_gaps.values()
            ]
            filled = fill_gaps(self.decoder, read, [texts[place] for place in with_gaps])
            for place, text in zip(with_gaps, filled, strict=True):
                texts[place] = text
        outputs: list[list[Output]] = [[] for _ in queries]
        for (index, hypothesis), text in zip(found, texts, strict=True):
            outputs[index].append(self._output(queries[index], sources[index], text, hypothesis))
        if any(query.wants_doubts for query in queries):
            doubts = iter(
                doubtful_words(
                    self.decoder, [(sources[index], hypothesis.tokens) for index, hypothesis in found]
                )
            )
            return [[output._replace(doubtful_words=next(doubts)) for output in own] for own in outputs]
        return outputs

    def align(self, outputs: Sequence[Output]) -> list[Links | None]:
        return links_of(self.decoder, [cast(Unaligned, output.links) for output in outputs])

    def _output(self, query: Query, source: list[int], text: str, hypothesis: Hypothesis) -> Output:
        return as_output(text, [hypothesis], self.decoder.target_subwords)._replace(
            confidence=math.exp(hypothesis.log_prob / (len(hypothesis.tokens) + 1)),
            links=Unaligned(self.decoder, query.text, source, text, hypothesis),
        )

    @functools.cached_property
    def _phrase_options(self) -> DecodeOptions:
        return self._options.model_copy(
            update={"beam": max(self._options.beam, _PHRASE_BEAM), "beam_margin": None}
        )

    def _request(self, query: Query, source: list[int]) -> Request:
        decoder = self.decoder
        options = self._options
        rules = decoder.rules(options.max_output_length(len(source)))._replace(min_length=options.min_length)
        encoded = decoder.target_subwords.encode(query.constraints) if query.constraints else []
        phrases = [tuple(phrase) for phrase in encoded if phrase and set(rules.banned).isdisjoint(phrase)]
        if phrases and sum(map(len, phrases)) < min(rules.max_length, _MAX_PHRASE_TOKENS):
            rules = rules._replace(required=phrases)
            options = self._phrase_options
        elif options.no_repeat_ngram_size or options.repetition_penalty > 1:  # a phrase may be needed twice
            rules = rules._replace(
                repetition=Repetition(options.no_repeat_ngram_size, options.repetition_penalty)
            )
        if query.alternatives:
            options = _widened(options, query.alternatives)
        layers = alignment_layers(decoder).layers if query.wants_links else None
        return Request(source, decoder.template, rules, options, query.sample_key, attention_layers=layers)


def translate_texts(decoder: Decoder, lines: Sequence[tuple[int, str]], options: DecodeOptions) -> list[str]:
    """The best translation of each numbered line, for training. Repairs would slow a weak model down."""
    pipeline = Pipeline(Seq2SeqTranslator(decoder, options), repairs=False)
    return [best.text for (best,) in pipeline.translate_lines(lines)]
