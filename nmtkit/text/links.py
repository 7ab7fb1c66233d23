"""Soft alignments between a text and its translation, and finding what a span or an offset became."""

import bisect
import math
import re
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nmtkit.system.unicode import WORD_OR_SYMBOL
from nmtkit.text.offsets import Edited, Spans
from nmtkit.text.segment import Span

# A target word belongs to a source span if more than this share of its weight comes from there.
_MIN_SHARE = 0.4

WordLinks = list[tuple[int, int]]
"""Pairs of a source word's index and a target word's, counted from 0."""
WORD = re.compile(r"[\S\u00a0\u202f\u2007]+")
"""A word as those links count them."""


def as_array(spans: Sequence[tuple[int, int]]) -> Spans:
    return np.array(spans, np.int64).reshape(-1, 2)


class Links(NamedTuple):
    """The alignment of one sentence."""

    source: Span
    target: Span
    source_tokens: Spans
    target_tokens: Spans
    weights: NDArray[np.float32]
    """[target tokens, source tokens]"""

    @classmethod
    def whole(cls, source: Span, target: Span) -> Self:
        """One link, between two spans."""
        return cls(source, target, as_array([source]), as_array([target]), np.ones((1, 1), np.float32))

    @classmethod
    def in_order(cls, source: str, target: str) -> Self:
        """The links for a translator that gives none. It is taken to keep the order of the words."""
        sources, targets = (
            as_array([found.span() for found in re.finditer(WORD_OR_SYMBOL, text)] or [(0, 0)])
            for text in (source, target)
        )
        rows = np.linspace(0, len(sources) - 1, len(targets)).round().astype(int)
        weights = np.eye(len(sources), dtype=np.float32).take(rows, axis=0)
        return cls(Span(0, len(source)), Span(0, len(target)), sources, targets, weights)

    @classmethod
    def by_elements(cls, source: str, target: str, elements: Sequence[tuple[Span, Span | None]]) -> Self:
        """Given each element's span on both sides, a word is linked to one in the same element."""
        links = cls.in_order(source, target)
        known = sorted(((own, other) for own, other in elements if other), key=lambda pair: -pair[0].size)
        innermost = []
        for side, words in enumerate((links.source_tokens, links.target_tokens)):
            numbers = np.full(len(words), -1)
            for number, pair in enumerate(known):
                numbers[(words[:, 0] < pair[side].end) & (words[:, 1] > pair[side].start)] = number
            innermost.append(numbers)
        for row, number in enumerate(innermost[1]):
            if len(columns := np.flatnonzero(innermost[0] == number)):
                nearest = columns[np.abs(columns - links.weights[row].argmax()).argmin()]
                links.weights[row] = np.arange(len(innermost[0])) == nearest
        return links

    @classmethod
    def merged(cls, parts: Sequence["Links"], source: Span, target: Span) -> Self:
        """The links of a sentence's clauses as one."""
        sources = np.concatenate([part.source_tokens for part in parts])
        targets = np.concatenate([part.target_tokens for part in parts])
        weights = np.zeros((len(targets), len(sources)), np.float32)
        row = column = 0
        for part in parts:
            rows, columns = part.weights.shape
            weights[row : row + rows, column : column + columns] = part.weights
            row += rows
            column += columns
        return cls(source, target, sources, targets.clip(*target), weights)

    def in_target(self, edited: Edited) -> "Links":
        """The same links, into the target as it has been edited."""
        tokens = edited.offsets.apply(self.target_tokens)
        return self._replace(target=Span(0, len(edited.text)), target_tokens=tokens)

    def shifted(self, source: int, target: int) -> "Links":
        return Links(
            self.source.shifted(source),
            self.target.shifted(target),
            self.source_tokens + source,
            self.target_tokens + target,
            self.weights,
        )


def owners(starts: NDArray[np.int64], tokens: Spans) -> NDArray[np.intp]:
    """The index of the word that each token ends in. A token without text belongs to the next word."""
    last_characters = np.maximum(tokens[:, 0], tokens[:, 1] - 1)
    return np.maximum(0, np.searchsorted(starts, last_characters, side="right") - 1)


def link_each_word(source: str, target: str, sentences: Sequence[Links]) -> WordLinks:
    """A link from each target word to the source word that it attends to most."""
    source_starts, target_starts = (
        np.array([word.start() for word in WORD.finditer(text)], np.int64) for text in (source, target)
    )
    best: dict[int, int] = {}
    for links in sentences:
        if not links.weights.size:
            continue
        rows = owners(target_starts, links.target_tokens)
        columns = owners(source_starts, links.source_tokens)
        weights = np.zeros((np.ptp(rows) + 1, np.ptp(columns) + 1))
        np.add.at(weights, (rows[:, None] - rows.min(), columns - columns.min()), links.weights)
        for row, column in enumerate(weights.argmax(1).tolist(), int(rows.min())):
            best.setdefault(row, column + int(columns.min()))
    # A word that was put back has no token, and goes with the word before it.
    for word in range(len(target_starts)):
        best.setdefault(word, best.get(word - 1, 0))
    return sorted((best[word], word) for word in range(len(target_starts)))


def longest_unlinked(source: str, links: Links) -> tuple[int, Span]:
    """The stretch of a source that the translation attends to least, and by how many words it falls short."""
    words = as_array([word.span() for word in re.finditer(r"\w+", source)])
    if not (len(words) and links.weights.size):
        return 0, Span(0, 0)
    gains = np.ones(len(words))
    gains[owners(words[:, 0], links.source_tokens[links.weights.argmax(1)])] = -2
    first, last = _best_run(gains.tolist()) or (0, 0)
    return int(gains[first : last + 1].sum()), Span(int(words[first, 0]), int(words[last, 1]))


def _best_run(gains: Sequence[float]) -> tuple[int, int] | None:
    """The first and last index of the run with the highest sum. None if no gain is finite."""
    best = None
    best_sum = -math.inf
    first = 0
    total = 0.0
    for last, gain in enumerate(gains):
        if total <= 0:
            first = last
            total = 0.0
        total += gain
        if total > best_sum:
            best = first, last
            best_sum = total
    return best


class Alignment:
    """A translation's words and symbols, each with its weights over the source."""

    def __init__(
        self, source: str, target: str, sentences: Sequence[Links], atoms: Sequence[Span] = ()
    ) -> None:
        """Each of the `atoms`, such as a web address in the target, counts as one word."""
        self.source = source
        self.target = target
        self.sentences = sentences
        in_atom = np.zeros(len(target), bool)
        for atom in atoms:
            in_atom[atom.start : atom.end] = True
        rest = "".join(
            " " if hidden else character for character, hidden in zip(target, in_atom.tolist(), strict=True)
        )
        words = [
            found.span()
            for links in sentences
            for found in re.compile(WORD_OR_SYMBOL).finditer(rest, *links.target)
        ]
        self.words = as_array(sorted([*words, *atoms]))

    def sentences_at(self, span: Span) -> Sequence[Links]:
        """The sentences whose sources overlap a span."""
        first = bisect.bisect_right(self.sentences, span.start, key=lambda links: links.source.end)
        end = bisect.bisect_left(self.sentences, span.end, key=lambda links: links.source.start)
        return self.sentences[first:end]

    def _shares(self, span: Span) -> NDArray[np.float64]:
        """For each target word, the share of its weight that comes from a source span."""
        inside = np.zeros(len(self.words))
        total = np.full(len(self.words), 1e-9)
        for links in self.sentences_at(span):
            if not links.weights.size:
                continue
            # A link counts for less if its source token has a stronger one.
            weights = links.weights**2 / (links.weights.max(0) + 1e-9)
            starts, ends = links.source_tokens.T
            starts = np.minimum(starts, links.source.end - 1)
            selected = (starts < span.end) & (np.maximum(ends, starts + 1) > span.start)
            words = owners(self.words[:, 0], links.target_tokens)
            np.add.at(inside, words, weights[:, selected].sum(1))
            np.add.at(total, words, weights.sum(1))
        inside /= total
        return inside

    def is_whole_words(self, target: Span) -> bool:
        return target.start in self.words[:, 0] and target.end in self.words[:, 1]

    def _words_in(self, within: Span) -> range:
        first = np.searchsorted(self.words[:, 0], within.start)
        return range(first, np.searchsorted(self.words[:, 1], within.end, side="right"))

    def span_of(self, span: Span, within: Span, taken: Sequence[Span] = ()) -> Span | None:
        """The words that translate a source span. None if no word is left `within` and not `taken`."""
        sentences = self.sentences_at(span)
        if not (sentences and len(self.words)):
            return None
        within = Span(max(within.start, sentences[0].target.start), min(within.end, sentences[-1].target.end))
        gains = self._shares(span) - _MIN_SHARE
        for other in filter(within.overlaps, taken):
            gains[(self.words[:, 0] < other.end) & (self.words[:, 1] > other.start)] = -math.inf
        indices = self._words_in(within)
        run = _best_run(gains[indices.start : indices.stop].tolist())
        if run is None:
            return None
        first, last = (indices[index] for index in run)
        # Punctuation attends to the word beside it, so it is left out unless the source span has some too.
        while first < last and self.source[span.start].isalnum() and self._is_symbol(first):
            first += 1
        while first < last and self.source[span.end - 1].isalnum() and self._is_symbol(last):
            last -= 1
        return Span(int(self.words[first, 0]), int(self.words[last, 1]))

    def _is_symbol(self, word: int) -> bool:
        start, end = self.words[word]
        return bool(end - start == 1) and not self.target[start].isalnum()

    def offset_of(self, offset: int, within: Span, taken: Sequence[Span] = ()) -> int:
        """The offset between two target words that best stands for a source offset."""
        indices = self._words_in(within)
        if not indices:
            return within.start
        words = self.words[indices.start : indices.stop]
        # For each word, the share of it that comes from before the offset. For earlier sentences it is 1.
        earlier = bisect.bisect_right(self.sentences, offset, key=lambda links: links.source.end)
        last = self.sentences[earlier - 1] if earlier else Links.whole(Span(0, 0), Span(0, 0))
        shares = self._shares(Span(last.source.end, offset))[indices.start : indices.stop]
        shares[words[:, 1] <= last.target.end] = 1
        agreement = np.concatenate([[0], np.cumsum(shares - 0.5)])
        # In the space between two words, it keeps to the same side as in the source.
        if self.source[offset : offset + 1].strip():
            offsets = np.concatenate([words[:, 0], [within.end]])
        else:
            offsets = np.concatenate([[within.start], words[:, 1]])
        for best in offsets[np.argsort(-agreement, kind="stable")]:
            if not any(other.start < best < other.end for other in taken):
                return int(best)
        return within.end
