"""The second pass over the training text: encoding it and filtering it by length, on all cores."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nmtkit.data.dataset.shards import Ids, Pairs
from nmtkit.data.options import PrepareOptions
from nmtkit.data.prepare.spool import Block, Spool, Verdict
from nmtkit.system.hardware import core_count
from nmtkit.system.log import logger
from nmtkit.system.processes import map_ahead, process_pool
from nmtkit.vocab import Subwords

_MIN_BLOCKS_PER_PROCESS = 4
_RATIO_SAMPLE_CHARACTERS = 300_000
_MIN_RATIO_SAMPLE_PAIRS = 10
_NEARLY_EQUAL = 1.3  # sides whose usual lengths differ by less than this factor count as equally long


class _Job(NamedTuple):
    sides: Sequence[Subwords]
    options: PrepareOptions
    usual_ratio: float


class Encoded(NamedTuple):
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


def _usual_ratio(spool: Spool, sides: Sequence[Subwords]) -> float:
    """How many subwords the second side usually has for each one of the first."""
    sample = spool.sample(_RATIO_SAMPLE_CHARACTERS)
    pairs = zip(sides[0].encode(sample[::2]), sides[1].encode(sample[1::2]), strict=True)
    ratios = [len(second) / len(first) for first, second in pairs if first and second]
    if len(ratios) < _MIN_RATIO_SAMPLE_PAIRS:
        return 1.0
    median = float(np.median(ratios))
    if 1 / _NEARLY_EQUAL < median < _NEARLY_EQUAL:
        return 1.0
    logger.info(f"The sides' lengths usually differ as 1 to {median:.2f}. The ratio filter allows for that.")
    return median


def _lopsided(lengths: NDArray[np.int64], job: _Job) -> NDArray[np.bool_]:
    if not job.options.max_ratio:
        return np.zeros(len(lengths), bool)
    balanced = lengths * np.array([job.usual_ratio, 1])
    return np.asarray(balanced.max(axis=1) > job.options.max_ratio * balanced.min(axis=1))


def _encode(job: _Job, block: Block) -> Encoded:
    sides = job.sides
    candidates = block.verdicts == Verdict.KEPT
    lines = block.lines(candidates)
    pairs = zip(*(subwords.encode(lines[side::2]) for side, subwords in enumerate(sides)), strict=True)
    ids = list(itertools.chain.from_iterable(pairs))
    lengths = np.fromiter(map(len, ids), np.int64).reshape(-1, 2)
    faults = [lengths.max(axis=1) > job.options.max_length, _lopsided(lengths, job)]
    verdicts = block.verdicts.copy()
    verdicts[candidates] = np.select(faults, [Verdict.OVERLONG, Verdict.LOPSIDED], Verdict.KEPT)
    kept = verdicts[candidates] == Verdict.KEPT
    tokens: Ids = np.fromiter(
        itertools.chain.from_iterable(itertools.compress(ids, kept.repeat(2).tolist())),
        np.uint16 if max(map(len, sides)) <= 2**16 else np.uint32,
    )
    encoded = Pairs(tokens, lengths[kept].astype(np.uint16))
    reserved = [_reserved_in(encoded, side, subwords) for side, subwords in enumerate(sides)]
    return Encoded(verdicts, encoded, reserved)


_worker_job: _Job


def _start_worker(job: _Job) -> None:
    global _worker_job
    _worker_job = job


def _encode_in_worker(block: Block) -> Encoded:
    return _encode(_worker_job, block)


def encode_blocks(
    spool: Spool, sides: Sequence[Subwords], options: PrepareOptions, threads: int | None
) -> Iterator[Encoded]:
    """Encode the blocks. They keep their order, so that the result is the same with any number of cores."""
    job = _Job(sides, options, _usual_ratio(spool, sides) if options.max_ratio else 1.0)
    processes = min(threads or core_count(), len(spool.blocks) // _MIN_BLOCKS_PER_PROCESS)
    if processes <= 1:
        yield from (_encode(job, block) for block in spool.blocks)
        return
    with process_pool(processes, _start_worker, job) as pool:
        yield from map_ahead(pool, _encode_in_worker, spool.blocks, 2 * processes)
