"""Required phrases, by dynamic beam allocation (Post and Vilar, 2018). csrc/decoder/phrases.c does the same.

Each beam is continued with its likeliest tokens, and with the next token of each phrase that it lacks. A
candidate's bank is the number of required tokens that it has. The banks take turns to fill the beam, so the
candidates that have paid for a phrase are not crowded out by those that have not. An output may end once it
has every phrase, at a step where the end token is the likeliest.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

Phrases = Sequence[tuple[int, ...]]


class Candidate(NamedTuple):
    log_prob: float
    parent: int
    token: int
    bank: int


def _matched_lengths(phrases: Phrases, output: Sequence[int]) -> list[int]:
    """How many of each phrase's tokens the output has: all of them, or else as many as it ends with."""
    output = tuple(output)
    lengths = []
    for index, phrase in enumerate(phrases):
        times = sum(output[start : start + len(phrase)] == phrase for start in range(len(output)))
        if times > phrases[:index].count(phrase):
            lengths.append(len(phrase))
        else:
            begun = (length for length in range(1, len(phrase)) if output[-length:] == phrase[:length])
            lengths.append(max(begun, default=0))
    return lengths


def next_tokens(phrases: Phrases, output: Sequence[int]) -> set[int]:
    """The tokens that would begin or continue a phrase that the output lacks."""
    matched = zip(phrases, _matched_lengths(phrases, output), strict=True)
    return {phrase[length] for phrase, length in matched if length < len(phrase)}


def bank_of(phrases: Phrases, output: Sequence[int]) -> int:
    """The tokens of the phrases that are complete, and of the one that is furthest begun."""
    matched = list(zip(phrases, _matched_lengths(phrases, output), strict=True))
    complete = sum(length for phrase, length in matched if length == len(phrase))
    return complete + max((length for phrase, length in matched if length < len(phrase)), default=0)


def allocate_beams(candidates: Sequence[Candidate], beam: int) -> list[Candidate]:
    """Each bank's best candidate from the highest bank down, then each one's second best, and so on."""
    seen: Counter[int] = Counter()
    turns = {}
    for candidate in sorted(candidates, reverse=True):
        turns[candidate] = seen[candidate.bank], -candidate.bank
        seen[candidate.bank] += 1
    return sorted(sorted(turns, key=turns.__getitem__)[:beam], reverse=True)
