"""Identifying the language of texts, with py3langid's naive Bayes model."""

import functools
import itertools
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nmtkit.languages import language_code

NO_LANGUAGE = "zxx"
"""The model's label for text such as code or numbers."""


class LanguageIdentifier:
    """py3langid's model, for one text or for many."""

    def __init__(self) -> None:
        from py3langid import langid

        model = langid.LanguageIdentifier.from_model_file(langid.MODEL_FILE, norm_probs=True)
        self._model = model
        # An automaton reads bytes, and its states name the byte n-grams that are the model's features.
        self._transitions = np.asarray(model.tk_nextmove)
        self._first_transition = np.asarray(model.tk_row, np.intp) * 256
        self._feature_of_state = np.asarray(model.tk_output, np.int32)
        self._log_priors = model.nb_pc
        # The model has two labels for a language with two scripts.
        codes = [language_code(label) for label in model.nb_classes]
        self.languages = list(dict.fromkeys(codes))
        self._first_labels = [codes.index(code) for code in self.languages]
        self._second_labels = {
            label: self.languages.index(code) for label, code in enumerate(codes) if label > codes.index(code)
        }

    @functools.cached_property
    def _log_likelihoods(self) -> NDArray[np.float32]:
        """A row for each feature. It is stored in half precision, which is slow to compute with."""
        return np.asarray(self._model.nb_ptc, np.float32)

    def find(self, label: str) -> str | None:
        """The member of `languages` that a code such as `de` or `deu_Latn` names. None if there is none."""
        code = language_code(label)
        return code if code in self.languages else None

    def rank(self, text: str) -> dict[str, float]:
        """The probability of each language for one text, the likeliest first."""
        ranking = Counter[str]()
        for label, probability in self._model.rank(text):
            ranking[language_code(label)] += probability
        return dict(ranking.most_common())

    def probabilities(self, texts: Sequence[str], max_bytes: int) -> NDArray[np.float32]:
        """For each NFC text, the probability of each of `languages`, judged by its first `max_bytes`.

        The figures are py3langid's. Stepping through all texts together is several times as fast.
        """
        encoded = [
            (text.lower() if text.isupper() else text).encode(errors="replace")[:max_bytes] for text in texts
        ]
        lengths = np.array([len(text) for text in encoded], np.intp)
        rows, features, counts = self._count_features(encoded, lengths)
        weights = np.log1p(counts, dtype=np.float32)
        scores = np.zeros((len(texts), len(self._log_priors)), np.float32)
        edges = np.searchsorted(rows, np.arange(len(texts) + 1)).tolist()
        for row, (start, end) in enumerate(itertools.pairwise(edges)):
            if start < end:
                scores[row] = weights[start:end].dot(self._log_likelihoods.take(features[start:end], axis=0))
        scores[np.diff(edges) > 0] += self._log_priors
        scores /= np.sqrt(np.maximum(lengths, 1), dtype=np.float32)[:, None]  # py3langid's temperature
        by_label = np.exp(scores - scores.max(axis=1, keepdims=True))
        by_label /= by_label.sum(axis=1, keepdims=True)
        by_language: NDArray[np.float32] = by_label.take(self._first_labels, axis=1)
        for label, language in self._second_labels.items():
            by_language[:, language] += by_label[:, label]
        return by_language

    def _count_features(
        self, texts: list[bytes], lengths: NDArray[np.intp]
    ) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.intp]]:
        """Each feature that a text has: the text's index, the feature, and how often it occurs there."""
        width = int(lengths.max(initial=1))
        padded = np.array(texts, f"S{width}").view(np.uint8).reshape(len(texts), width)
        found = np.empty(padded.shape, np.int32)
        states = np.zeros(len(texts), np.intp)
        for position in range(width):
            states = self._transitions.take(self._first_transition.take(states) + padded[:, position])
            found[:, position] = self._feature_of_state.take(states)
        found[np.arange(width) >= lengths[:, None]] = -1
        found.sort(axis=1)
        is_feature = found >= 0
        is_first = is_feature.copy()
        is_first[:, 1:] &= found[:, 1:] != found[:, :-1]
        counts = np.diff(np.flatnonzero(is_first[is_feature]), append=np.count_nonzero(is_feature))
        return is_first.nonzero()[0], found[is_first].astype(np.intp), counts


@functools.cache
def language_identifier() -> LanguageIdentifier:
    """The process's identifier. Loading it takes a second and 100 MB."""
    return LanguageIdentifier()
