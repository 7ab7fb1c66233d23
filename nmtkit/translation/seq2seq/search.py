"""Running the search for a block of sentences, and again for those whose outputs lack something."""

import itertools
from collections.abc import Iterator, Sequence

from nmtkit.decoding.decoder import Decoder
from nmtkit.scoring.consensus import expected_chrf
from nmtkit.search.options import DecodeOptions
from nmtkit.search.request import Hypothesis, Request
from nmtkit.search.rules import Repetition
from nmtkit.text.masking import Draft
from nmtkit.text.requirements import Effort
from nmtkit.translation.seq2seq.alignment_layers import alignment_layers
from nmtkit.translation.seq2seq.unknown_tokens import fill_gaps
from nmtkit.vocab import GAP

_MAX_ATTEMPTS = 4
_PHRASE_BEAM = 8  # the banks share the beam, so it has to be wider than usual
_MAX_PHRASE_TOKENS = 64


def search(decoder: Decoder, requests: Sequence[Request]) -> Iterator[list[Hypothesis]]:
    """Each request's hypotheses, in the order in which they are listed. It is run once for each sample."""
    results = iter(
        decoder.decode(
            [
                request._replace(sample_key=(*request.sample_key, sample))
                if request.options.sample_count
                else request
                for request in requests
                for sample in range(request.options.sample_count or 1)
            ]
        )
    )
    for request in requests:
        options = request.options
        if not options.sample_count:
            yield next(results)
            continue
        samples = [next(results)[0] for _ in range(options.sample_count)]
        if options.mbr:
            agreement = expected_chrf([decoder.target_subwords.decode(one.tokens) for one in samples])
            samples = [samples[index] for index in (-agreement).argsort(kind="stable")]
        yield samples[: options.n_best]


def _request(draft: Draft, options: DecodeOptions, phrase_options: DecodeOptions) -> Request:
    decoder = draft.decoder
    rules = decoder.rules(options.max_output_length(len(draft.ids)))._replace(min_length=options.min_length)
    phrases = draft.required_phrases
    if phrases and sum(map(len, phrases)) < min(rules.max_length, _MAX_PHRASE_TOKENS):
        rules = rules._replace(required=phrases)
    elif options.no_repeat_ngram_size or options.repetition_penalty > 1:  # a phrase may be needed twice
        rules = rules._replace(
            repetition=Repetition(options.no_repeat_ngram_size, options.repetition_penalty)
        )
    wants_attention = options.alignments or draft.has_tags or draft.has_emphasis
    return Request(
        source=draft.ids,
        template=decoder.template,
        rules=rules,
        options=phrase_options if rules.required else options,
        sample_key=draft.sample_key,
        attention_layers=alignment_layers(decoder).layers if wants_attention else None,
    )


def _texts(drafts: Sequence[Draft], found: Sequence[Hypothesis]) -> list[str]:
    """The text of a hypothesis for each draft."""
    texts = [
        draft.decoder.target_subwords.decode_with_gaps(one.tokens)
        for draft, one in zip(drafts, found, strict=True)
    ]
    with_gaps = [index for index, text in enumerate(texts) if GAP in text]
    for decoder, group in itertools.groupby(with_gaps, lambda index: drafts[index].decoder):
        indices = list(group)
        sources = [(drafts[index].model_input, drafts[index].ids) for index in indices]
        for index, text in zip(
            indices, fill_gaps(decoder, sources, [texts[index] for index in indices]), strict=True
        ):
            texts[index] = text
    return texts


def translate_drafts(decoder: Decoder, drafts: Sequence[Draft], options: DecodeOptions) -> None:
    """Give each draft its outputs."""
    most_effort = Effort.SUBSTITUTE if options.sample_count else Effort.REQUIRE
    phrase_options = options
    for attempt in range(_MAX_ATTEMPTS):
        if attempt:
            drafts = [draft for draft in drafts if draft.try_harder(most_effort)]
        if not drafts:
            return
        if attempt == 1:
            phrase_options = options.model_copy(
                update={"beam": max(options.beam, _PHRASE_BEAM), "beam_margin": None}
            )
        ranked = search(decoder, [_request(draft, options, phrase_options) for draft in drafts])
        pairs = [(draft, one) for draft, found in zip(drafts, ranked, strict=True) for one in found]
        for draft in drafts:
            draft.outputs = []
        for (draft, one), text in zip(pairs, _texts(*zip(*pairs, strict=True)), strict=True):
            draft.outputs.append((text, one))
