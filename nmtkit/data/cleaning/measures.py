"""What is measured in each pair. No measure depends on another pair, so any process can take them."""

import hashlib
import itertools
import re
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
import regex
from numpy.typing import NDArray

from nmtkit.data.cleaning.characters import MENU_SEPARATORS, Kind, kinds_in, words_in
from nmtkit.data.cleaning.numbers import count_numbers
from nmtkit.data.pairs import Pair
from nmtkit.text.checks import own_words
from nmtkit.text.language_id import NO_LANGUAGE, close_languages, language_identifier

Value = TypeVar("Value")

Measures = NDArray[np.void]
"""A row for each pair and a column for each side. Each record has these fields."""

FIELDS = np.dtype(
    [
        ("length", np.float32),  # in characters
        ("letters", np.float32),  # those outside tags and addresses
        ("own_letters", np.float32),  # those in words that the other side lacks
        ("shared_numbers", np.float32),
        ("own_numbers", np.float32),  # numbers that the other side lacks
        ("is_finished", np.bool_),  # whether it ends as a sentence does
        ("is_mojibake", np.bool_),
        ("is_boilerplate", np.bool_),
        ("stated_probability", np.float32),  # of the side's stated language; NaN if the identifier lacks it
        ("opposite_probability", np.float32),  # of the other side's stated language
        ("rival_probability", np.float32),  # of the likeliest language apart from the stated one
        ("hash", np.uint64),  # of the letters alone, in lowercase
    ]
)

# A text's start usually settles its language. More is read only if the start suggests another one.
_FIRST_BYTES = 40
_MAX_BYTES = 160

_MARKUP = re.compile(
    r"</?[a-z][^<>]{0,500}>|https?://[!-~]+|\b[\w.-]{1,64}@[a-z\d-]+\.[a-z.]+", re.I | re.ASCII
)
_SENTENCE_END = regex.compile(r"[\p{Sentence_Terminal}\u2026:;][\p{P}\s]*$")
_MENU_SEPARATOR = re.compile(f" [{MENU_SEPARATORS}] ")
_MAX_MENU_ITEM = 30
_COPYRIGHT_NOTICE = re.compile(r"(?:copyright\W{0,3})?\xa9|copyright\W{1,3}(?:c\W{1,2})?\d{4}", re.IGNORECASE)


def _is_mojibake(text: str) -> bool:
    import ftfy

    return any(ftfy.fix_encoding(part) != part for part in {text[:1000], text[-1000:]})


def _is_menu(text: str) -> bool:
    """Whether a text is a row of short items, such as `Home | Shop | Contact`."""
    items = _MENU_SEPARATOR.split(text)
    return len(items) >= 3 and max(map(len, items)) <= _MAX_MENU_ITEM


def _hash(letters: str) -> int:
    return int.from_bytes(hashlib.blake2b(letters.encode(), digest_size=8).digest())


def measure(languages: tuple[str, str], pairs: Sequence[Pair]) -> Measures:
    """Measure normalized pairs, whose sides should be in `languages`."""
    texts = [text for pair in pairs for text in pair]
    kinds = kinds_in(texts)

    def where(kind: Kind, function: Callable[[str], Value], otherwise: Sequence[Value]) -> list[Value]:
        """The function's value for each text that has a character of this kind."""
        values = list(otherwise)
        for index in np.flatnonzero(kinds & kind.value).tolist():
            values[index] = function(texts[index])
        return values

    prose = where(Kind.MARKUP, lambda text: _MARKUP.sub(" ", text), texts)
    words = words_in(prose)
    letters = ["".join(side) for side in words]
    unshared = itertools.chain.from_iterable(map(own_words, words[::2], words[1::2]))
    own_texts = [" ".join(side) for side in unshared]
    nowhere = [False] * len(texts)
    is_unreadable = kinds & Kind.UNREADABLE.value > 0
    is_notice = np.array([_COPYRIGHT_NOTICE.match(text) is not None for text in texts], bool)
    columns = {
        "length": list(map(len, texts)),
        "letters": list(map(len, letters)),
        "own_letters": [len(text) - text.count(" ") for text in own_texts],
        "is_finished": [_SENTENCE_END.search(text[-4:]) is not None for text in texts],
        "is_mojibake": is_unreadable | where(Kind.MOJIBAKE, _is_mojibake, nowhere),
        "is_boilerplate": is_notice | where(Kind.MENU, _is_menu, nowhere),
        "hash": list(map(_hash, letters)),
    }
    records = np.zeros((len(pairs), 2), FIELDS)
    for name, values in columns.items():
        records[name] = np.array(values, FIELDS[name]).reshape(-1, 2)

    has_number = (kinds & Kind.NUMBER.value).reshape(-1, 2).any(axis=1)
    counts = [
        count_numbers(prose[2 * row], prose[2 * row + 1]) for row in np.flatnonzero(has_number).tolist()
    ]
    number_counts = np.array(counts).reshape(-1, 3)
    records["own_numbers"][has_number] = number_counts[:, :2]
    records["shared_numbers"][has_number] = number_counts[:, 2:]

    for side in range(2):
        # Words that both sides have are mostly names, which would mislead the identifier.
        _identify(records[:, side], own_texts[side::2], languages[side], languages[1 - side])
    return records


def _labels_for(language: str) -> NDArray[np.bool_]:
    """Which of the identifier's languages count as this one."""
    identifier = language_identifier()
    group = close_languages(identifier.find(language))
    return np.array([other in group for other in identifier.languages])


def _identify(records: Measures, texts: list[str], stated: str, opposite: str) -> None:
    """Fill in the probabilities for one side."""
    identifier = language_identifier()
    is_stated = _labels_for(stated)
    probabilities = identifier.probabilities(texts, _FIRST_BYTES)
    doubtful = np.flatnonzero(~is_stated[probabilities.argmax(axis=1)])
    probabilities[doubtful] = identifier.probabilities([texts[index] for index in doubtful], _MAX_BYTES)
    records["stated_probability"] = probabilities[:, is_stated].sum(axis=1) if is_stated.any() else np.nan
    probabilities[:, is_stated] = 0
    probabilities[:, identifier.languages.index(NO_LANGUAGE)] = 0
    records["opposite_probability"] = probabilities[:, _labels_for(opposite)].sum(axis=1)
    records["rival_probability"] = probabilities.max(axis=1)
