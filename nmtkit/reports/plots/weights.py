"""A sentence's attention weights, from a forced pass, with readable labels."""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from nmtkit.decoding.decoder import Decoder
from nmtkit.errors import InputError, option
from nmtkit.models.base import Model
from nmtkit.models.forced import record_attention
from nmtkit.search.options import DecodeOptions
from nmtkit.system.log import logger
from nmtkit.system.unicode import normalize_given
from nmtkit.translation.seq2seq.translator import translate_texts
from nmtkit.vocab import Subwords

# In scripts that are written without spaces, joining pieces up to a space would give one word a sentence.
_IN_A_WORD = regex.compile(
    r"[[\p{L}\p{N}\p{M}\p{Sc}]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]]",
    regex.V1,
)


class Label(NamedTuple):
    text: str
    tokens: int = 1


@dataclass(frozen=True)
class Attention:
    kind: str
    queries: list[str]
    keys: list[str]
    layers: list[int]
    heads: list[int]
    """These and the layers are numbered from 1."""
    weights: NDArray[np.float32]
    """[layers, heads, queries, keys]. Each query's weights sum to 1."""

    def select(self, layer: int | None, head: int | None) -> "Attention":
        """Only the given layer and head. None keeps all."""
        layers = self._slice("layer", layer, self.layers)
        heads = self._slice("head", head, self.heads)
        return dataclasses.replace(
            self, layers=self.layers[layers], heads=self.heads[heads], weights=self.weights[layers, heads]
        )

    def _slice(self, name: str, wanted: int | None, numbers: list[int]) -> slice:
        if wanted is None:
            return slice(None)
        if wanted not in numbers:
            raise InputError(
                f"{option(name)} {wanted}: {self.kind} attention has {name}s 1 to {len(numbers)}."
            )
        index = numbers.index(wanted)
        return slice(index, index + 1)

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self) | {"weights": self.weights.tolist()}) + "\n"


def labels_of(surfaces: list[str], *, whole_words: bool) -> list[Label]:
    """Group tokens by the text that they add. One that adds none belongs to the character that follows."""
    labels: list[Label] = []
    waiting = 0
    for surface in surfaces:
        waiting += 1
        if not surface:
            continue
        continues = labels and _IN_A_WORD.match(labels[-1].text[-1]) and _IN_A_WORD.match(surface[0])
        before = labels.pop() if whole_words and continues else Label("", 0)
        labels.append(Label(before.text + surface.strip(), before.tokens + waiting))
        waiting = 0
    return labels


def attention_of(
    decoder: Decoder,
    module: Model,
    sentence: str,
    target: str | None,
    kind: str | None,
    *,
    whole_words: bool,
) -> Attention:
    """The attention weights for a sentence and its `target`, by default the model's own translation."""
    model = decoder.first
    direction = decoder.direction
    task = decoder.task
    kind = kind or ("cross" if task.has_source else "decoder")
    source: list[int] = []
    source_labels: list[Label] = []
    if task.has_source:
        source, source_labels = _read(decoder, direction.source, task.read_input(sentence), whole_words)
    elif target is None:
        target = sentence
    else:
        raise InputError(f"{option('target')} has no use with a language model, which has one text.")
    if target is None:
        (target,) = translate_texts(decoder, [(1, sentence)], DecodeOptions.of(model.search))
        logger.info(f"Translation: {target}")
    output, output_labels = _read(decoder, direction.target, target, whole_words)
    recorded = record_attention(module, (source, output), direction.template)
    if kind not in recorded:
        others = f"only {' and '.join(recorded)} attention" if recorded else "none at all"
        raise InputError(f"This model has no {kind} attention: it has {others}.")

    # The decoder's queries are named by the word that they predict, and its keys by the word that they read.
    template = direction.template
    source_prefix, source_suffix = (
        _special(model.source_subwords, ids) for ids in (template.source_prefix, template.source_suffix)
    )
    target_prefix = _special(model.target_subwords, template.target_prefix)
    read = [*source_prefix, *source_labels, *source_suffix]
    predicted = [*target_prefix[1:], *output_labels, *_special(model.target_subwords, [template.end])]
    queries = read if kind == "encoder" else predicted
    keys = [*target_prefix, *output_labels] if kind == "decoder" else read
    # Weights are summed over the tokens of a key word, and averaged over those of a query word.
    weights = _sum_tokens(_sum_tokens(recorded[kind], keys, 3), queries, 2)
    weights /= np.array([[label.tokens] for label in queries], np.float32)
    layers, heads = (list(range(1, count + 1)) for count in weights.shape[:2])
    return Attention(
        kind, [label.text for label in queries], [label.text for label in keys], layers, heads, weights
    )


def _special(subwords: Subwords, ids: Sequence[int]) -> list[Label]:
    return [Label(subwords.pieces[index]) for index in ids]


def _read(decoder: Decoder, language: str, text: str, whole_words: bool) -> tuple[list[int], list[Label]]:
    subwords = decoder.first.vocabulary[language]
    text = normalize_given(text)
    (ids,) = subwords.encode([text])
    if not 0 < len(ids) <= decoder.max_length:
        raise InputError(
            f"The {language} sentence has {len(ids):,} tokens, "
            f"and this model takes 1 to {decoder.max_length}."
        )
    return ids, labels_of(subwords.surfaces(text), whole_words=whole_words)


def _sum_tokens(weights: NDArray[np.float32], labels: list[Label], axis: int) -> NDArray[np.float32]:
    return np.add.reduceat(weights, np.cumsum([0, *(label.tokens for label in labels[:-1])]), axis)
