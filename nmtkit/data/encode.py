"""The second pass over the training text: encoding it and filtering it by length, on all cores."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nmtkit.data.options import PrepareOptions
from nmtkit.data.shards import Ids, Pairs
from nmtkit.data.spool import Block, Verdict
from nmtkit.system.hardware import core_count
from nmtkit.system.processes import map_ahead, process_pool
from nmtkit.vocab import Subwords

_MIN_BLOCKS_PER_PROCESS = 4


class Encoded(NamedTuple):
    corpus: int
    verdicts: NDArray[np.uint8]
    pairs: Pairs
    reserved: list[set[str]]
    """For each side, the reserved tokens that occur in the kept pairs."""


def _reserved_in(pairs: Pairs, side: int, subwords: Subwords) -> set[str]:
    if not subwords.reserved:
        return set()
    sides = np.tile([0, 1], len(pairs.lengths)).repeat(pairs.lengths.ravel())
    ids = np.unique(pairs.tokens[(sides == side) & (pairs.tokens >= subwords.reserved.first_id)])
    return {subwords.pieces[index] for index in ids}.intersection(subwords.reserved.tokens)


def _encode(sides: Sequence[Subwords], options: PrepareOptions, block: Block) -> Encoded:
    candidates = block.verdicts == Verdict.KEPT
    lines = block.lines(candidates)
    pairs = zip(*(subwords.encode(lines[side::2]) for side, subwords in enumerate(sides)), strict=True)
    ids = list(itertools.chain.from_iterable(pairs))
    lengths = np.fromiter(map(len, ids), np.int64).reshape(-1, 2)
    longer = lengths.max(axis=1)
    shorter = lengths.min(axis=1)
    lopsided = longer > options.max_ratio * shorter if options.max_ratio else np.zeros(len(longer), bool)
    faults = [longer > options.max_length, lopsided]
    verdicts = block.verdicts.copy()
    verdicts[candidates] = np.select(faults, [Verdict.OVERLONG, Verdict.LOPSIDED], Verdict.KEPT)
    kept = verdicts[candidates] == Verdict.KEPT
    tokens: Ids = np.fromiter(
        itertools.chain.from_iterable(itertools.compress(ids, kept.repeat(2).tolist())),
        np.uint16 if max(map(len, sides)) <= 2**16 else np.uint32,
    )
    encoded = Pairs(tokens, lengths[kept].astype(np.uint16))
    reserved = [_reserved_in(encoded, side, subwords) for side, subwords in enumerate(sides)]
    return Encoded(block.corpus, verdicts, encoded, reserved)


_worker_job: functools.partial[Encoded]


def _start_worker(sides: Sequence[Subwords], options: PrepareOptions) -> None:
    global _worker_job
    _worker_job = functools.partial(_encode, sides, options)


def _encode_in_worker(block: Block) -> Encoded:
    return _worker_job(block)


def encode_blocks(
    blocks: list[Block], sides: Sequence[Subwords], options: PrepareOptions
) -> Iterator[Encoded]:
    """Encode the blocks. They keep their order, so that the result is the same with any number of cores."""
    processes = min(core_count(), len(blocks) // _MIN_BLOCKS_PER_PROCESS)
    if processes <= 1:
        yield from (_encode(sides, options, block) for block in blocks)
        return
    with process_pool(processes, _start_worker, sides, options) as pool:
        yield from map_ahead(pool, _encode_in_worker, blocks, 2 * processes)
