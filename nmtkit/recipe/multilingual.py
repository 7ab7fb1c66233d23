"""Preparing several language pairs with one vocabulary."""

import itertools
import random
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from nmtkit.data.dataset.mixture import LanguagePair, pair_folder, temperature_weights
from nmtkit.data.pairs import Texts
from nmtkit.data.prepare.folder import prepare_texts
from nmtkit.data.prepare.new_characters import with_new_characters
from nmtkit.data.prepare.vocabulary import existing_vocabulary, learn_vocabulary
from nmtkit.recipe.schema import DataSettings
from nmtkit.recipe.texts import find_texts, language_pairs, require_named_languages
from nmtkit.system.files import scratch_folder
from nmtkit.system.log import logger
from nmtkit.vocab import KINDS, Vocabulary


def prepare_pairs(settings: DataSettings, folder: Path) -> None:
    """Prepare each pair of languages in a folder of its own, within `folder`."""
    options = settings.options
    with scratch_folder(folder) as scratch:
        all_texts = [
            find_texts(settings, pair, Path(tempfile.mkdtemp(dir=scratch)))
            for pair in _common_language_first(language_pairs(settings))
        ]
        require_named_languages(
            (texts.languages, text) for texts in all_texts for text in (*texts.train, texts.valid) if text
        )
        vocabulary = _shared_vocabulary(all_texts, settings)
        for texts in all_texts:
            logger.info(f"Preparing {'-'.join(texts.languages)}")
            prepare_texts(texts, options, pair_folder(folder, texts.languages), vocabulary=vocabulary)


def _common_language_first(pairs: Sequence[LanguagePair]) -> list[LanguagePair]:
    """A validation sample is drawn by a pair's first side. This holds the same sentences out of all pairs."""
    counts = Counter(itertools.chain.from_iterable(pairs))
    return [(one, other) if counts[one] >= counts[other] else (other, one) for one, other in pairs]


def _shared_vocabulary(all_texts: Sequence[Texts], settings: DataSettings) -> Vocabulary:
    if not settings.vocab_from:
        return learn_vocabulary(_sample(all_texts, settings), settings.options)
    vocabulary = existing_vocabulary(Path(settings.vocab_from), all_texts[0])
    if settings.add_characters:
        return with_new_characters(vocabulary, all_texts[0].languages[:1], [_sample(all_texts, settings)])
    return vocabulary


def _sentences(texts: Texts) -> Iterator[str]:
    return (sentence for text in texts.train for pair in text.read() for sentence in pair if sentence)


def _sample(all_texts: Sequence[Texts], settings: DataSettings) -> list[str]:
    """Distinct sentences to learn subwords from. A small pair's share is raised as it is in training."""
    sizes = [max(1, sum(map(len, _sentences(texts)))) for texts in all_texts]
    share = KINDS[settings.subwords].sample_characters / sum(sizes)
    rng = random.Random(0)
    sample = (
        sentence
        for texts, weight in zip(all_texts, temperature_weights(sizes, settings.temperature), strict=True)
        for sentence in _sentences(texts)
        if rng.random() < share * weight
    )
    return list(dict.fromkeys(sample))
