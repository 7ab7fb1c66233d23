"""Identifying the language of texts, with py3langid's naive Bayes model."""

import contextlib
import functools
import importlib.util
import io
import itertools
import re
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nmtkit.languages import COMMON, language_code
from nmtkit.system.files import cache_folder, locked, write_atomically

NO_LANGUAGE = "zxx"
"""The model's label for text such as code or numbers."""


_CLOSE_LANGUAGES = (
    ("ar", "ary", "arz"),
    ("bs", "hr", "sr"),
    ("id", "ms"),
    ("nb", "nn"),
    ("wuu", "yue", "zh"),
)
_ARRAYS = ("transitions", "first_transition", "feature_of_state", "log_likelihoods", "log_priors", "codes")
_MANY_TEXTS = 500
_TEXTS_AT_ONCE = 256
_SAMPLE_BYTES = 120
# A text is in another language at these odds against the expected one. Another script gives the higher.
_ODDS = 50
_DECISIVE_ODDS = 1e6
_MIN_PROBABILITY = 0.4
# How much likelier a language is than a rare one, before the text is read.
_PRIORS = dict.fromkeys(COMMON, 5) | dict.fromkeys("ar de en es fr hi it ja pt ru zh".split(), 20)
_ENGLISH_WORD = re.compile(r"(?:^The|^This|^You|\b(?:the|and|with|that|this|were|you|have|from|which)) ")


def _has_mostly_ascii(text: str) -> bool:
    letters = list(filter(str.isalpha, text))
    return 2 * sum(map(str.isascii, letters)) >= len(letters)


def _read_model() -> list[NDArray[Any]]:
    from py3langid import langid

    model = langid.LanguageIdentifier.from_model_file(langid.MODEL_FILE, norm_probs=True)
    return [
        # An automaton reads bytes, and its states name the byte n-grams that are the model's features.
        np.asarray(model.tk_nextmove),
        np.asarray(model.tk_row, np.intp) * 256,
        np.asarray(model.tk_output, np.int32),
        np.asarray(model.nb_ptc),
        np.asarray(model.nb_pc),
        np.array([language_code(label) for label in model.nb_classes]),
    ]


def _load_model() -> list[NDArray[Any]]:
    """Unpacking the model takes over a second, so its arrays are kept in the cache, and mapped from there."""
    try:
        package = importlib.util.find_spec("py3langid")
        assert package and package.origin
        size = Path(package.origin).with_name("data").joinpath("model.npz.xz").stat().st_size
        paths = [cache_folder() / "language-id" / f"{name}-{size}.npy" for name in _ARRAYS]
    except (OSError, RuntimeError):  # the user may have no home folder
        return _read_model()
    with contextlib.suppress(OSError, ValueError, EOFError):
        return [np.asarray(np.load(path, mmap_mode="r")) for path in paths]
    arrays = _read_model()
    with contextlib.suppress(OSError), locked(paths[0], wait=False):
        for path, array in zip(paths, arrays, strict=True):
            saved = io.BytesIO()
            np.save(saved, array)
            write_atomically(path, saved.getbuffer())
    return arrays


class LanguageIdentifier:
    """py3langid's model, for many texts at once."""

    def __init__(self) -> None:
        arrays = _load_model()
        self._transitions, self._first_transition, self._feature_of_state = arrays[:3]
        self._log_likelihoods, self._log_priors = arrays[3:5]
        # The model has two labels for a language with two scripts.
        codes: list[str] = arrays[5].tolist()
        self.languages = list(dict.fromkeys(codes))
        self._first_labels = [codes.index(code) for code in self.languages]
        self._second_labels = {
            label: self.languages.index(code) for label, code in enumerate(codes) if label > codes.index(code)
        }

    @functools.cached_property
    def _in_single_precision(self) -> NDArray[np.float32]:
        """The log-likelihoods are stored in half precision, which is slow to compute with."""
        return np.asarray(self._log_likelihoods, np.float32)

    def find(self, label: str) -> str | None:
        """The member of `languages` that a code such as `de` or `deu_Latn` names. None if there is none."""
        code = language_code(label)
        return code if code in self.languages else None

    def guess(
        self, text: str, probabilities: NDArray[np.float32], expected: Sequence[str]
    ) -> tuple[str, float]:
        """A language and its probability: the likeliest expected one, unless it is surely another."""
        of = dict(zip(self.languages, probabilities.tolist(), strict=True))
        own = max(expected, key=lambda code: of.get(code, 0.0))
        best = max(of, key=lambda code: of[code] * _PRIORS.get(code, 1))
        odds = of[best] / max(of.get(own, 0.0), 1e-30)
        # Names are in any language, so it takes some words without capitals.
        words = re.findall(r"[^\W\d_]{2,}", text)
        is_prose = len(words) > 2 and sum(word == word.lower() for word in words) > 1
        is_sure = is_prose and odds > _ODDS and of[best] > _MIN_PROBABILITY
        is_other_script = odds > _DECISIVE_ODDS and own in of and (is_prose or not _has_mostly_ascii(text))
        chosen = best if best != NO_LANGUAGE and (is_sure or is_other_script) else own
        return chosen, of.get(chosen, 0.0)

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
        table = self._in_single_precision if len(texts) > _MANY_TEXTS else self._log_likelihoods
        for row, (start, end) in enumerate(itertools.pairwise(edges)):
            if start < end:
                scores[row] = weights[start:end].dot(table.take(features[start:end], axis=0))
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


_loaded = functools.cache(LanguageIdentifier)
_loading = threading.Lock()


def language_identifier() -> LanguageIdentifier:
    """The process's identifier. It is loaded once, however many threads ask for it."""
    with _loading:
        return _loaded()


def release_language_identifier() -> None:
    _loaded.cache_clear()


def foreign_languages(texts: Sequence[str], expected: str) -> list[str | None]:
    """For each text, its language if that is surely not the expected one.

    Only a common language is told reliably from its neighbours, so no text is foreign to any other.
    """
    found: list[str | None] = [None] * len(texts)
    if expected not in COMMON:
        return found
    doubtful = [
        index for index, text in enumerate(texts) if not (expected == "en" and _ENGLISH_WORD.search(text))
    ]
    for start in range(0, len(doubtful), _TEXTS_AT_ONCE):
        identifier = language_identifier()
        indices = doubtful[start : start + _TEXTS_AT_ONCE]
        rows = identifier.probabilities([texts[index] for index in indices], _SAMPLE_BYTES)
        for index, row in zip(indices, rows, strict=True):
            language, _ = identifier.guess(texts[index], row, [expected])
            if expected not in close_languages(language):
                found[index] = language
    return found


def close_languages(code: str | None) -> Sequence[str | None]:
    """The languages that the identifier cannot tell from this one in a single sentence, and itself."""
    return next((group for group in _CLOSE_LANGUAGES if code in group), (code,))
