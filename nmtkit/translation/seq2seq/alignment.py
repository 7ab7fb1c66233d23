"""Word alignments from cross-attention. Words are split at spaces."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nmtkit.decoding.decoder import Decoder
from nmtkit.errors import InputError
from nmtkit.search.options import DecodeOptions
from nmtkit.search.request import Hypothesis, Request
from nmtkit.search.rules import Rules
from nmtkit.system.log import logger
from nmtkit.system.unicode import normalize_given, split_words
from nmtkit.text.links import Links, WordLinks, as_array
from nmtkit.text.offsets import OffsetMap, Spans
from nmtkit.text.segment import Span
from nmtkit.translation.seq2seq.alignment_layers import alignment_layers
from nmtkit.vocab import Subwords


def has_attention(decoder: Decoder) -> bool:
    probe = _forced(decoder, [decoder.source_subwords.unknown], [decoder.target_subwords.unknown])
    return decoder.remember("has attention", lambda: decoder.decode([probe])[0][0].attention is not None)


@functools.cache
def _scoring_options() -> DecodeOptions:
    """torch batches only requests that have the very same options."""
    return DecodeOptions(beam=1)


def _forced(decoder: Decoder, source: Sequence[int], target: Sequence[int]) -> Request:
    rules = Rules(len(target), forced=target)
    layers = alignment_layers(decoder).layers
    return Request(source, decoder.template, rules, _scoring_options(), attention_layers=layers)


def _weights(decoder: Decoder, hypothesis: Hypothesis, source_length: int) -> NDArray[np.float32]:
    """[output tokens, source tokens]"""
    assert hypothesis.attention is not None
    end = hypothesis.attention.shape[1] - len(decoder.template.source_suffix)
    attention = hypothesis.attention[:, end - source_length : end]
    return attention[1:] if alignment_layers(decoder).at_input else attention[:-1]


def _token_spans(subwords: Subwords, ids: Sequence[int], text: str) -> Spans:
    """Where each token is in a text that the ids spell, or nearly spell. A token may have no characters."""
    whole = subwords.decode_with_gaps(ids)
    spans = []
    end = 0
    for count in range(1, len(ids) + 1):
        so_far = subwords.decode_with_gaps(ids[:count])
        start = end + 1 if whole.startswith(" ", end) else end
        if whole.startswith(so_far):  # it does not if it ends in half a character
            end = max(end, len(so_far))
        spans.append((start, max(start, end)))
    return OffsetMap.between(whole, text.lower() if subwords.lowercase else text).apply(as_array(spans))


@dataclass(frozen=True)
class Unaligned:
    """An output with all that is needed to align it with its source. Calling it does so."""

    decoder: Decoder
    source: str
    ids: Sequence[int]
    output: str
    found: Hypothesis

    def __call__(self) -> Links | None:
        return links_of(self.decoder, [self])[0]


def links_of(decoder: Decoder, outputs: Sequence[Unaligned]) -> list[Links | None]:
    """The alignment of each output. It is None if the model has no attention."""
    lacking = [own.found.attention is None and bool(own.found.tokens) for own in outputs]
    requests = [_forced(decoder, own.ids, own.found.tokens) for own in itertools.compress(outputs, lacking)]
    scored = iter(decoder.decode(requests) if requests else ())
    links: list[Links | None] = []
    for own, is_lacking in zip(outputs, lacking, strict=True):
        hypothesis = next(scored)[0] if is_lacking else own.found
        if hypothesis.attention is None:
            links.append(None)
            continue
        sources = _token_spans(decoder.source_subwords, own.ids, own.source)
        targets = _token_spans(decoder.target_subwords, hypothesis.tokens, own.output)
        weights = _weights(decoder, hypothesis, len(own.ids))
        links.append(Links(Span(0, len(own.source)), Span(0, len(own.output)), sources, targets, weights))
    return links


def _encode_words(subwords: Subwords, line: str) -> tuple[list[int], list[int]]:
    """A line's ids, and the index of the word that each is in."""
    words = subwords.encode(split_words(normalize_given(line)))
    return [token for ids in words for token in ids], [index for index, ids in enumerate(words) for _ in ids]


def align_pairs(decoder: Decoder, pairs: Sequence[tuple[int, tuple[str, str]]]) -> list[WordLinks]:
    """For numbered pairs of a source and its translation: the words whose tokens are each other's best."""
    if decoder.task.writes_trees:
        raise InputError("A parser's output holds its input's words, so there is nothing to align.")
    if not has_attention(decoder):
        raise InputError("This model has no cross-attention, so it gives no alignments.")
    requests = []
    words = {}
    for number, (source, target) in pairs:
        source_ids, source_words = _encode_words(decoder.source_subwords, source)
        target_ids, target_words = _encode_words(decoder.target_subwords, target)
        longer = max(len(source_ids), len(target_ids))
        if longer > decoder.max_length:
            logger.warning(
                f"line {number} has {longer:,} tokens, and the model takes {decoder.max_length}. "
                "It gets no links."
            )
        elif source_ids and target_ids:
            requests.append(_forced(decoder, source_ids, target_ids))
            words[number] = source_words, target_words
    links = {}
    for (number, (source_words, target_words)), (scored,) in zip(
        words.items(), decoder.decode(requests), strict=True
    ):
        weights = _weights(decoder, scored, len(source_words))
        best_rows = weights.argmax(0)
        mutual = [(column, row) for row, column in enumerate(weights.argmax(1)) if best_rows[column] == row]
        links[number] = sorted({(source_words[column], target_words[row]) for column, row in mutual})
    return [links.get(number, []) for number, _ in pairs]
