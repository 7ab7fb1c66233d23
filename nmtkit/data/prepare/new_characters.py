"""Giving a published model's vocabulary the characters that it lacks for a text."""

import dataclasses
import unicodedata
from collections import Counter
from collections.abc import Sequence

from nmtkit.system.log import logger, printable
from nmtkit.vocab import Vocabulary
from nmtkit.vocab.imported import Imported

# A rarer one could not be learned. It does better as an unknown character, which is copied from the source.
_FEWEST_OCCURRENCES = 3
_SHOWN = 40


def unknown_share(vocabulary: Vocabulary, alphabet: Counter[str]) -> float:
    """The share of a text's characters that no side of a published vocabulary has."""
    sides = vocabulary.models.values()
    unknown = sum(
        count
        for character, count in alphabet.items()
        if all(isinstance(side, Imported) and side.unknown_characters(character) for side in sides)
    )
    return unknown / max(1, alphabet.total())


def with_new_characters(
    vocabulary: Vocabulary, languages: Sequence[str], lines: Sequence[Sequence[str]]
) -> Vocabulary:
    """`lines` has each language's text. A vocabulary that nmtkit learned is left as it is."""
    counts: Counter[str] = Counter()
    for language, text in zip(languages, lines, strict=True):
        subwords = vocabulary[language]
        if not isinstance(subwords, Imported):
            return vocabulary
        for line in text:
            counts.update(subwords.unknown_characters(line))
    frequent = (character for character, count in counts.most_common() if count >= _FEWEST_OCCURRENCES)
    # A control character in a corpus is damage, which a model should not learn to write.
    new = [character for character in frequent if unicodedata.category(character) != "Cc"]
    if not new:
        return vocabulary
    shown = " ".join(new[:_SHOWN]) + (" ..." if len(new) > _SHOWN else "")
    logger.info(f"Adding {len(new):,} characters to the vocabulary: {printable(shown)}")
    models = {
        name: model.with_characters([character for character in new if character not in model.pieces])
        if isinstance(model, Imported)
        else model
        for name, model in vocabulary.models.items()
    }
    return dataclasses.replace(vocabulary, models=models)
