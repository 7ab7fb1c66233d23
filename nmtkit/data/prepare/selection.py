"""Taking only the first rows of the training text, and holding some of it out for validation."""

import dataclasses
import functools
import hashlib
import heapq
import itertools
from collections.abc import Iterator
from pathlib import Path

from nmtkit.data.options import PrepareOptions
from nmtkit.data.pairs import Pair, ParallelText, Texts
from nmtkit.errors import InputError, option


def _first(text: ParallelText, count: int) -> ParallelText:
    return ParallelText(text.name, lambda: itertools.islice(text.read(), count))


def _read_copy(path: Path, start: int, end: int | None) -> Iterator[Pair]:
    with path.open("rb") as file:
        for line in itertools.islice(file, start, end):
            left, right = line.decode().removesuffix("\n").split("\t")
            yield left, right


def _copy(text: ParallelText, path: Path) -> int:
    """Copy a text, which may be a pipe, so that it can be read again. Return its non-blank pairs' count."""
    non_blank = 0
    with path.open("wb") as file:
        for pair in text.read():
            if any(pair):
                non_blank += 1
            file.write("\t".join(pair).encode() + b"\n")
    return non_blank


def _split(text: ParallelText, count: int, copy: Path) -> tuple[ParallelText, list[Pair]]:
    """Split off the last `count` non-blank pairs."""
    non_blank = _copy(text, copy)
    if non_blank <= count:
        raise InputError(
            f"{text.name} gives {non_blank:,} rows, so holding out {count:,} leaves none to train on. "
            f"Lower {option('hold_out')}."
        )
    indices = (index for index, pair in enumerate(_read_copy(copy, 0, None)) if any(pair))
    first_held = next(itertools.islice(indices, non_blank - count, None))
    held = list(filter(any, _read_copy(copy, first_held, None)))
    return ParallelText(text.name, functools.partial(_read_copy, copy, 0, first_held)), held


def _sample(pairs: Iterator[Pair], count: int, has_source: bool) -> list[Pair]:
    """The pairs whose sources have the lowest hashes, one for each source. This is a uniform sample."""
    chosen: dict[int, Pair] = {}
    ranks: list[int] = []  # a heap of the negated hashes, so the first is the one to give up
    left_over = False
    for left, right in pairs:
        if not right or (has_source and not left):
            continue
        rank = -int.from_bytes(hashlib.blake2b((left or right).encode(), digest_size=8).digest())
        if rank in chosen:
            continue
        chosen[rank] = left, right
        if len(ranks) < count:
            heapq.heappush(ranks, rank)
        else:
            del chosen[heapq.heappushpop(ranks, rank)]
            left_over = True
    if not left_over:
        raise InputError(
            f"The training text has {len(chosen):,} different sentences, so holding out {count:,} leaves "
            f"none to train on. Lower {option('hold_out_sample')}."
        )
    return list(chosen.values())


def select(texts: Texts, options: PrepareOptions, scratch: Path) -> Texts:
    """Apply the options `rows`, `hold_out` and `hold_out_sample`.

    A sample stays in the training text, from which the spool drops it with its duplicates.
    """
    train = [_first(text, options.rows) if options.rows else text for text in texts.train]
    if not (options.hold_out or options.hold_out_sample):
        return dataclasses.replace(texts, train=train)
    if texts.valid:
        given = "hold_out" if options.hold_out else "hold_out_sample"
        raise InputError(f"There is validation text already. Leave out {option(given)}.")
    held: list[Pair] = []
    for number, text in enumerate(train):
        copy = scratch / f"whole-{number}"
        if options.hold_out:
            train[number], last = _split(text, options.hold_out, copy)
            held += last
        else:
            _copy(text, copy)
            train[number] = ParallelText(text.name, functools.partial(_read_copy, copy, 0, None))
    if options.hold_out_sample:
        pairs = (pair for text in train for pair in text.read())
        held = _sample(pairs, options.hold_out_sample, has_source=all(texts.languages))
    return dataclasses.replace(
        texts, train=train, valid=ParallelText("the held-out text", lambda: iter(held))
    )
