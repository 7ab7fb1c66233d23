"""Which outputs a search may produce. The rules are plain data, which the C and torch searches both read."""

import enum
from collections.abc import Sequence
from typing import NamedTuple


class SymbolKind(enum.IntEnum):
    SPECIAL = 0
    OPENING = 1
    TAG = 2
    CLOSING = 3


class TreeRule(NamedTuple):
    """The output has to be one well-formed tree, with a part-of-speech tag for each of `words` words."""

    words: int
    max_depth: int
    kinds: Sequence[SymbolKind]
    """Each token's kind."""
    closers: Sequence[int]
    """For each opening bracket, the token that closes it."""


class Repetition(NamedTuple):
    """The rules against repetition, as transformers defines them. The target prefix counts as output."""

    ngram_size: int
    """No sequence of this many tokens may occur twice. 0 allows any."""
    penalty: float
    """It lowers the score of each token that the output has: a negative score is multiplied by it, and a
    positive one divided. The score is the logit with one beam, and the log-probability with several.
    """


class Rules(NamedTuple):
    max_length: int
    """The most tokens in an output, without the end token. At this length the output ends."""
    banned: Sequence[int] = ()
    """The tokens that the search never chooses."""
    blank: Sequence[int] = ()
    """The tokens that show no text. An output cannot be empty, be one of these, or start with two."""
    forced: Sequence[int] = ()
    """The tokens that the output starts with, whatever the other rules say. At most `max_length` of them."""
    tree: TreeRule | None = None
    required: Sequence[tuple[int, ...]] = ()
    """The phrases that the output of a beam search has to contain. One that is listed twice is needed twice.

    They have no banned token, and together they are shorter than `max_length`.
    """
    min_length: int = 0
    """An output cannot end with fewer tokens than this, except at `max_length`."""
    repetition: Repetition | None = None

    @property
    def is_scoring(self) -> bool:
        """Whether the whole output is given, so that it only has to be scored."""
        return len(self.forced) == self.max_length
