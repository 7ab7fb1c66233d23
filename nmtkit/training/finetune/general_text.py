"""General source text that a run generates for itself, to rehearse when the user has none to give.

Each line is a training sentence that keeps its grammar and loses its subject. Its commonest words stay. The
others give way to words of the model's vocabulary, which the embeddings place near them. The result is
nonsense, but it uses the words that the domain lacks, and those are the ones that the model would forget.
"""

import random
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from nmtkit.store.weights import Array
from nmtkit.system.unicode import WORD_OR_SYMBOL
from nmtkit.text.language_id import language_identifier, release_language_identifier
from nmtkit.vocab import Subwords

_WORD = re.compile(WORD_OR_SYMBOL)
_FUNCTION_WORDS = 200  # a vocabulary lists its commonest words first, and those carry the grammar
_NEIGHBOURS = 25
_MOST_HOPS = 2  # from a word to one of its neighbours. Each hop leads further from the domain
_SAME_FORM_BONUS = 0.25  # added to a cosine, so that a word tends to keep its part of speech
_MOST_USES = 2  # a word that the sentences have more often belongs to the domain
_MOST_WORDS = 15_000
_LANGUAGE_RANK = 4  # a word is of the source language if that is among its this many likeliest
_FEWEST_WORDS = 200


def generate_text(
    sentences: Sequence[str], language: str, subwords: Subwords, embeddings: Array, seed: int
) -> list[str]:
    """A generated line for each of the sentences. `embeddings` has a row for each of the subwords."""
    words = _whole_words(subwords, language)
    function_words = {word.lower() for word in words[: min(_FUNCTION_WORDS, len(words) // 10)]}
    uses = Counter(word.lower() for sentence in set(sentences) for word in _WORD.findall(sentence))
    rare = [word for word in words if uses[word.lower()] <= _MOST_USES and word.lower() not in function_words]
    new_words = rare if len(rare) >= _FEWEST_WORDS else words
    if not new_words:
        return []
    space = _WordSpace(new_words, subwords, embeddings)
    rng = random.Random(seed)

    def replace(found: re.Match[str]) -> str:
        word = found[0]
        if not word[0].isalnum() or word.lower() in function_words:
            return word
        is_first = found.start() == 0
        word = word.lower() if is_first else word
        for _ in range(rng.randint(1, _MOST_HOPS)):
            word = rng.choice(space.neighbours(word))
        return word[0].upper() + word[1:] if is_first else word

    return [_WORD.sub(replace, sentence) for sentence in sentences]


def _whole_words(subwords: Subwords, language: str) -> list[str]:
    """The words and numbers that are one token each, without those of the vocabulary's other languages."""
    spellings = dict.fromkeys(text for text in subwords.spellings().values() if text[0].isalnum())
    texts = [text for text in spellings if _WORD.fullmatch(text)]
    blank = set(subwords.blank)
    words = [
        text
        for text, ids in zip(texts, subwords.encode(texts), strict=True)
        # A Chinese or Japanese character follows a blank, which marks the start of the line.
        if len(ids) == 1 or (len(text) == 1 and len(ids) == 2 and ids[0] in blank)
    ]
    identifier = language_identifier()
    if code := identifier.find(language):
        probabilities = identifier.probabilities([f" {word} " for word in words], max_bytes=64)
        own = probabilities[:, [identifier.languages.index(code)]]
        ranks = (probabilities > own).sum(axis=1)
        in_language = [word for word, rank in zip(words, ranks, strict=True) if rank < _LANGUAGE_RANK]
        if len(in_language) >= _FEWEST_WORDS:
            words = in_language
    release_language_identifier()  # training has better uses for its memory
    return words[:_MOST_WORDS]


def _form(word: str) -> tuple[str, str, str]:
    """What hints at a word's part of speech in many languages: a capital, and its ending."""
    return "A" if word[0].isupper() else "a", word[-1], word[-2:]


class _WordSpace:
    """Finds the words whose embeddings are nearest to any word's."""

    def __init__(self, words: list[str], subwords: Subwords, embeddings: Array) -> None:
        self._words = words
        self._subwords = subwords
        self._embeddings = embeddings
        self._centre = embeddings.mean(axis=0)
        self._vectors = np.stack([self._vector(word) for word in words])
        self._forms = np.array(list(map(_form, words)))
        self._neighbours: dict[str, list[str]] = {}

    def _vector(self, word: str) -> Array:
        (ids,) = self._subwords.encode([word])
        vector = self._embeddings[ids or [self._subwords.unknown]].mean(axis=0) - self._centre
        return np.asarray(vector / max(float(np.linalg.norm(vector)), 1e-9))

    def neighbours(self, word: str) -> list[str]:
        if word not in self._neighbours:
            count = min(_NEIGHBOURS, len(self._words))
            same_form = (self._forms == _form(word)).sum(axis=1)
            nearness = self._vectors @ self._vector(word) + _SAME_FORM_BONUS * same_form / 2
            nearest = np.argpartition(-nearness, count - 1)[:count]
            self._neighbours[word] = [self._words[index] for index in sorted(nearest)]
        return self._neighbours[word]
