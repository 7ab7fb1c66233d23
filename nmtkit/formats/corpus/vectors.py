"""Word vectors in the text formats of GloVe, word2vec and fastText: a word and its numbers on each line."""

import re
from collections.abc import Collection, Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from nmtkit.errors import InputError
from nmtkit.system.log import logger
from nmtkit.system.unicode import normalize

Vector = NDArray[np.float32]

_NUMBER = re.compile(r"[-+]?(\d++\.?\d*+|\.\d++)(e[-+]?\d++)?|[-+]?(nan|inf)", re.IGNORECASE)


def _entries(lines: Iterable[str], name: str, size: int) -> Iterator[tuple[int, str, list[str]]]:
    """Each line's number, word and values. Every line is checked for its length, even if unused."""
    declared_count = None
    count = 0
    for number, line in enumerate(lines, 1):
        # Only spaces and tabs separate the fields: a word may be any other kind of space.
        fields = line.replace("\t", " ").strip(" ").split(" ")
        fields = list(filter(None, fields)) if "" in fields else fields
        if not fields:
            continue
        if (
            not count
            and declared_count is None
            and re.fullmatch(r"[0-9]{1,18} [0-9]{1,18}", " ".join(fields))
        ):
            declared_count, length = map(int, fields)  # word2vec's header
        else:
            length = min(size, len(fields) - 1)
            while length < len(fields) - 1 and _NUMBER.fullmatch(fields[-length - 1]):
                length += 1  # anything else belongs to the word: a few of GloVe's hold spaces
            count += 1
            if length == size:
                yield number, " ".join(fields[:-size]), fields[-size:]
        if length != size:
            remedy = (
                "Fix or remove the line" if count > 1 else "Use vectors of that size, or set model.d_model"
            )
            raise InputError(
                f"{name}, line {number}: a vector of {length} numbers, where the embeddings have {size}. "
                f"{remedy}."
            )
    if declared_count not in (None, count):
        logger.warning(f"{name} has {count:,} vectors, and its first line says {declared_count:,}.")


def read_vectors(lines: Iterable[str], name: str, words: Collection[str], size: int) -> dict[str, Vector]:
    """The vectors of those `words` that have one. Only they are kept in memory.

    A word without one takes that of the first word which differs from it only in case.
    """
    wanted = set(words)
    lowercased = {word.lower() for word in words}
    exact: dict[str, Vector] = {}
    caseless: dict[str, Vector] = {}
    for number, word, values in _entries(lines, name, size):
        word = normalize(word)
        if word.lower() not in lowercased:
            continue
        try:
            with np.errstate(over="ignore"):
                vector = np.array(values, np.float32)
            if not np.isfinite(vector).all():
                raise ValueError("one is NaN or infinite")
        except ValueError as error:
            raise InputError(f"{name}, line {number}: these are not {size} numbers: {error!s:.80}.") from None
        caseless.setdefault(word.lower(), vector)
        if word in wanted:
            exact.setdefault(word, vector)
    return {word: exact.get(word, caseless[word.lower()]) for word in wanted if word.lower() in caseless}
