"""Word alignments from cross-attention. Words are split at spaces."""

from collections.abc import Sequence

import numpy as np

from nmtkit.inference.ensemble import Ensemble
from nmtkit.search.request import Hypothesis
from nmtkit.vocab import Subwords

ALIGNMENT_LAYERS = slice(-2, None)  # earlier layers often attend to the word before


def _words_of_output(subwords: Subwords, ids: Sequence[int]) -> list[int]:
    """The index of the word that each token is in. A token that adds no text belongs to the next word."""
    texts = [subwords.decode(ids[:count]) for count in range(len(ids) + 1)]
    words = [texts[-1].count(" ")]
    for count in range(len(ids), 0, -1):
        adds_text = texts[count] != texts[count - 1]
        words.append(min(words[-1], texts[count].count(" ")) if adds_text else words[-1])
    return words[:0:-1]


def align(
    ensemble: Ensemble, line: str, sources: Sequence[list[int]], outputs: Sequence[Hypothesis]
) -> list[tuple[int, int]]:
    """Links from each target word to the source word that it attends to most. The line may be in parts."""
    words_by_part = ensemble.source_subwords.word_numbers(line, sources)
    skipped = len(ensemble.template.source_prefix)
    links: list[tuple[int, int]] = []
    for source_words, output in zip(words_by_part, outputs, strict=True):
        text = ensemble.target_subwords.decode(output.tokens)
        if not text or output.attention is None:
            continue
        first = source_words[0]
        weights = np.zeros((text.count(" ") + 1, source_words[-1] + 1 - first))
        rows = np.array(_words_of_output(ensemble.target_subwords, output.tokens))[:, None]
        columns = np.array(source_words) - first
        np.add.at(weights, (rows, columns), output.attention[:-1, skipped : skipped + len(source_words)])
        links += [(first + int(best), word) for word, best in enumerate(weights.argmax(1), len(links))]
    return sorted(links)
