"""The first pass: measuring every pair on all cores, and keeping the corpus on disk for the later passes."""

import array
import functools
import itertools
import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nmtkit.data.cleaning.measures import Measures, measure
from nmtkit.data.pairs import Pair, ParallelText
from nmtkit.system.hardware import core_count
from nmtkit.system.log import progress
from nmtkit.system.processes import map_ahead, process_pool
from nmtkit.text.language_id import language_identifier

_BLOCK_PAIRS = 1000
_BLOCK_CHARACTERS = 1_000_000
_MIN_BLOCKS_PER_PROCESS = 8


class Block(NamedTuple):
    """Consecutive pairs."""

    rows: slice
    """Their place in the corpus."""
    pairs: list[Pair]
    measures: Measures


def _in_blocks(pairs: Iterator[Pair]) -> Iterator[list[Pair]]:
    block = []
    characters = 0
    for pair in pairs:
        block.append(pair)
        characters += len(pair[0]) + len(pair[1])
        if len(block) == _BLOCK_PAIRS or characters > _BLOCK_CHARACTERS:
            yield block
            block = []
            characters = 0
    if block:
        yield block


def _start_worker() -> None:
    language_identifier()


def _measure_blocks(blocks: Iterator[list[Pair]], languages: tuple[str, str]) -> Iterator[Measures]:
    """The blocks keep their order, so that the result is the same with any number of cores."""
    job = functools.partial(measure, languages)
    first = list(itertools.islice(blocks, _MIN_BLOCKS_PER_PROCESS * core_count()))
    processes = len(first) // _MIN_BLOCKS_PER_PROCESS
    blocks = itertools.chain(first, blocks)
    if processes <= 1:
        yield from map(job, blocks)
        return
    with process_pool(processes, _start_worker) as pool:
        yield from map_ahead(pool, job, blocks, 2 * processes)


class MeasuredCorpus:
    """A temporary copy of a corpus, with its measures. Only the hashes stay in memory."""

    def __init__(self, text: ParallelText, languages: tuple[str, str], scratch: Path) -> None:
        self._pairs_path = scratch / "pairs"
        self._measures_path = scratch / "measures"
        self._block_count = 0
        hashes = array.array("Q")
        with (
            self._pairs_path.open("wb") as pairs_file,
            self._measures_path.open("wb") as measures_file,
            progress("Reading", None) as show,
        ):

            def copied_blocks() -> Iterator[list[Pair]]:
                for pairs in _in_blocks(text.read()):
                    pickle.dump(pairs, pairs_file)
                    yield pairs

            for measures in _measure_blocks(copied_blocks(), languages):
                pickle.dump(measures, measures_file)
                hashes.frombytes(measures["hash"].tobytes())
                self._block_count += 1
                count = len(hashes) // 2
                show(count, f"{count:,} pairs")
        self.hashes = np.frombuffer(hashes, np.uint64).reshape(-1, 2)

    def __len__(self) -> int:
        return len(self.hashes)

    def blocks(self) -> Iterator[Block]:
        start = 0
        with self._pairs_path.open("rb") as pairs_file, self._measures_path.open("rb") as measures_file:
            for _ in range(self._block_count):
                pairs = pickle.load(pairs_file)
                yield Block(slice(start, start + len(pairs)), pairs, pickle.load(measures_file))
                start += len(pairs)

    def sample(self, size: int) -> Measures:
        """The measures of pairs from the whole corpus, the same ones each time."""
        is_chosen = np.zeros(len(self), bool)
        is_chosen[np.random.default_rng(0).choice(len(self), min(size, len(self)), replace=False)] = True
        return np.concatenate([block.measures[is_chosen[block.rows]] for block in self.blocks()])
