"""Word alignments from cross-attention. Words are what spaces part."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from nmtkit.errors import InputError
from nmtkit.models.base import Batch
from nmtkit.models.folder import Bundle
from nmtkit.nn import recording
from nmtkit.system.unicode import normalize_given
from nmtkit.vocab import Subwords


def _words_of_output(subwords: Subwords, ids: Sequence[int]) -> list[int]:
    """The word that each token is in. One that adds no text belongs to what follows it."""
    texts = [subwords.decode(ids[:count]) for count in range(len(ids) + 1)]
    words = [texts[-1].count(" ")]
    for count in range(len(ids), 0, -1):
        words.append(
            words[-1] if texts[count] == texts[count - 1] else min(words[-1], texts[count].count(" "))
        )
    return words[:0:-1]


def _attention(bundle: Bundle, source: list[int], output: list[int]) -> NDArray[np.float32]:
    """[output, source], without the end tokens."""
    batch = Batch.of([source], [output]).apply(lambda tensor: tensor.to(bundle.device))
    with recording.record() as recorded:
        bundle.model(batch.source, batch.target)
    if "cross" not in recorded:
        raise InputError("This model has no cross-attention, so it gives no alignments.")
    # The mean of all heads of the last two layers. Earlier ones often attend to the word before.
    return torch.cat(recorded["cross"][-2:])[:, 0, :-1, :-1].float().mean(0).cpu().numpy()


def align(
    bundle: Bundle, line: str, sources: Sequence[list[int]], outputs: Sequence[list[int]]
) -> list[tuple[int, int]]:
    """For each target word, the source word that its tokens attend to most. A line may be in parts."""
    source_words = bundle.source_subwords.word_numbers(normalize_given(line), sources)
    links: list[tuple[int, int]] = []
    for source, words, output in zip(sources, source_words, outputs, strict=True):
        if not (text := bundle.target_subwords.decode(output)):
            continue
        weights = np.zeros((text.count(" ") + 1, words[-1] + 1 - words[0]))
        places = (
            np.array(_words_of_output(bundle.target_subwords, output))[:, None],
            np.array(words) - words[0],
        )
        np.add.at(weights, places, _attention(bundle, source, output))
        links += [(words[0] + int(best), word) for word, best in enumerate(weights.argmax(1), len(links))]
    return sorted(links)
