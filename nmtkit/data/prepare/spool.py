"""The first pass over the training text: copying it to disk and marking the pairs to drop."""

import array
import enum
import hashlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nmtkit.data.options import PrepareOptions
from nmtkit.data.pairs import Pair, Texts
from nmtkit.system.log import progress

BLOCK_PAIRS = 5000
_BLOCK_CHARACTERS = 5_000_000


class Verdict(enum.IntEnum):
    """Whether a training pair is kept, or why it is dropped."""

    KEPT = 0
    BLANK = 1
    DUPLICATE = 2
    HELD_OUT = 3
    OVERLONG = 4
    LOPSIDED = 5

    @property
    def reason(self) -> str:
        return self.name.lower()


@dataclass(frozen=True)
class HeldOut:
    sentences: set[str]
    """The sentences of the validation and test sets."""
    excluded: set[str]
    """Those of them that no training pair may hold."""


@dataclass(frozen=True)
class Block:
    """Consecutive pairs in the spool's file, which has a line for each side of each pair."""

    path: Path
    offset: int
    size: int
    corpus: int
    first_line: int
    """The number of its first pair within the corpus, from 1."""
    verdicts: NDArray[np.uint8]

    def lines(self, chosen: NDArray[np.bool_]) -> list[str]:
        """The sentences of the chosen pairs: first side, second side, first side, and so on."""
        if not chosen.any():
            return []
        with self.path.open("rb") as file:
            file.seek(self.offset)
            lines = file.read(self.size).decode().split("\n")
        return list(itertools.compress(lines, chosen.repeat(2).tolist()))

    def pairs(self, chosen: NDArray[np.bool_]) -> list[Pair]:
        lines = self.lines(chosen)
        return list(zip(lines[::2], lines[1::2], strict=True))


class Spool:
    """A temporary copy of the training text, with a verdict for each pair.

    It needs nine bytes of memory for each pair while the text is read, and one afterwards.
    """

    def __init__(self, path: Path, texts: Texts, held_out: HeldOut, options: PrepareOptions) -> None:
        self._has_source = all(texts.languages)
        self.overlap = 0
        """How many pairs share a sentence with the validation or test set."""
        hashes = array.array("Q")
        verdicts = bytearray()
        extents = []
        with path.open("wb") as file, progress("Reading", None) as show:
            for corpus, text in enumerate(texts.train):
                pairs = text.read()
                line = 1
                while block := _next_block(pairs):
                    records = [f"{left}\n{right}\n".encode() for left, right in block]
                    hashes.frombytes(
                        b"".join(hashlib.blake2b(record, digest_size=8).digest() for record in records)
                    )
                    start = len(verdicts)
                    verdicts.extend(self._judge(left, right, held_out) for left, right in block)
                    offset = file.tell()
                    size = file.write(b"".join(records))
                    extents.append((offset, size, corpus, line, slice(start, len(verdicts))))
                    line += len(block)
                    show(len(verdicts), f"{len(verdicts):,} pairs")
        marks = np.frombuffer(verdicts, np.uint8)
        if not options.keep_duplicates:
            for repeats in _repeats(np.frombuffer(hashes, np.uint64)):
                marks[repeats[marks[repeats] == Verdict.KEPT]] = Verdict.DUPLICATE
        self.verdicts = marks
        self.blocks = [
            Block(path, offset, size, corpus, line, marks[pairs])
            for offset, size, corpus, line, pairs in extents
        ]

    def _judge(self, left: str, right: str, held_out: HeldOut) -> Verdict:
        if not right or (self._has_source and not left):
            return Verdict.BLANK
        if left in held_out.sentences or right in held_out.sentences:
            self.overlap += 1
            if left in held_out.excluded or right in held_out.excluded:
                return Verdict.HELD_OUT
        return Verdict.KEPT

    def first_pairs(self, corpus: int, count: int) -> list[Pair]:
        block = next((block for block in self.blocks if block.corpus == corpus), None)
        return block.pairs(np.arange(len(block.verdicts)) < count) if block else []

    def sample(self, characters: int) -> list[str]:
        """Both sides of pairs drawn evenly from the whole text, the same ones each time."""
        rng = np.random.default_rng(0)
        share = characters / sum(
            block.size * np.mean(block.verdicts == Verdict.KEPT) for block in self.blocks
        )
        return [
            line
            for block in self.blocks
            for line in block.lines(
                (block.verdicts == Verdict.KEPT) & (rng.random(len(block.verdicts)) < share)
            )
        ]


def _next_block(pairs: Iterator[Pair]) -> list[Pair]:
    block = []
    characters = 0
    for pair in itertools.islice(pairs, BLOCK_PAIRS):
        block.append(pair)
        characters += len(pair[0]) + len(pair[1])
        if characters > _BLOCK_CHARACTERS:
            break
    return block


def _repeats(hashes: NDArray[np.uint64]) -> Iterator[NDArray[np.intp]]:
    """The indices of hashes that occurred before. Sorting a sixteenth at a time saves memory."""
    groups = hashes.view(np.uint8)[::8] % 16
    for group in range(16):
        indices = np.flatnonzero(groups == group)
        _, firsts = np.unique(hashes[indices], return_index=True)
        yield np.delete(indices, firsts)
