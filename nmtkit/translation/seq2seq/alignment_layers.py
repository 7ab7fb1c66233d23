"""Choosing where a model's cross-attention shows word alignments, without gold data.

In some early layers of a large model, the decoder looks up the source of the token that it has just read.
To find those layers, the model is given lists of words, with the same words in another
order as their translations. The right links are then known.
"""

import random
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nmtkit.decoding.decoder import Decoder
from nmtkit.search.options import DecodeOptions
from nmtkit.search.request import Request
from nmtkit.search.rules import Rules

_LISTS = 6
_WORDS = 8  # in a list
_MAX_LAYERS = 6  # to try. Later ones look for the next word, and not for the last
_MIN_ACCURACY = 0.35  # the attention that has to fall on the right word. Chance is 1 in 8
_NEARLY_AS_GOOD = 0.75


class AlignmentLayers(NamedTuple):
    layers: slice
    at_input: bool
    """Whether a token's row is from the step that reads it. If not, it is from the step before."""


_LAST_LAYERS = AlignmentLayers(slice(-2, None), at_input=False)


def _common_words(decoder: Decoder) -> list[tuple[int, int]]:
    """The source id and the target id of words that are one token in both vocabularies."""
    source = decoder.source_subwords
    target = decoder.target_subwords
    words = []
    for index in random.Random(0).sample(range(len(source)), min(len(source), 2000)):
        text = source.decode([index])
        if text.isalpha() and len(text) > 3 and source.encode([text]) == [[index]]:
            (ids,) = target.encode([text])
            if len(ids) == 1 and ids[0] != target.unknown:
                words.append((index, ids[0]))
        if len(words) == _LISTS * _WORDS:
            break
    return words


def _accuracy(decoder: Decoder, words: Sequence[tuple[int, int]], layer: int) -> float:
    """The mean share of a layer's attention that goes from a target word to its copy in the source."""
    order = random.Random(0).sample(range(_WORDS), _WORDS)
    options = DecodeOptions(beam=1)
    requests = []
    for start in range(0, len(words), _WORDS):
        source, target = zip(*words[start : start + _WORDS], strict=True)
        rules = Rules(_WORDS, forced=[target[index] for index in order])
        requests.append(
            Request(source, decoder.template, rules, options, attention_layers=slice(layer, layer + 1))
        )
    skipped = len(decoder.template.source_prefix)
    shares = []
    for (scored,) in decoder.decode(requests):
        if scored.attention is None:  # the model has fewer layers
            return 0.0
        attention = scored.attention[1:, skipped : skipped + _WORDS]
        shares.append(attention[range(_WORDS), order] / (attention.sum(1) + 1e-9))
    return float(np.mean(shares))


def _choose(decoder: Decoder) -> AlignmentLayers:
    words = _common_words(decoder)
    if len(words) < _LISTS * _WORDS or decoder.max_length < _WORDS:
        return _LAST_LAYERS
    accuracies = [_accuracy(decoder, words, layer) for layer in range(_MAX_LAYERS)]
    best = int(np.argmax(accuracies))
    if accuracies[best] < _MIN_ACCURACY:
        return _LAST_LAYERS
    good = {
        layer for layer, accuracy in enumerate(accuracies) if accuracy >= _NEARLY_AS_GOOD * accuracies[best]
    }
    first = best - 1 if best - 1 in good else best
    last = best + 1 if best + 1 in good else best
    return AlignmentLayers(slice(first, last + 1), at_input=True)


def alignment_layers(decoder: Decoder) -> AlignmentLayers:
    """The best layer, with its neighbours if they are nearly as good. If none is good, the last two."""
    return decoder.remember("alignment layers", lambda: _choose(decoder))
