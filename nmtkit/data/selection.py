"""Taking only the first rows of the training text, and holding its last ones out for validation."""

import dataclasses
import functools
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


def _split(text: ParallelText, count: int, copy: Path) -> tuple[ParallelText, list[Pair]]:
    """Split off the last `count` non-blank pairs. The text is copied, because it may be a pipe."""
    non_blank = 0
    with copy.open("wb") as file:
        for pair in text.read():
            if any(pair):
                non_blank += 1
            file.write("\t".join(pair).encode() + b"\n")
    if non_blank <= count:
        raise InputError(
            f"{text.name} gives {non_blank:,} rows, so holding out {count:,} leaves none to train on. "
            f"Lower {option('hold_out')}."
        )
    indices = (index for index, pair in enumerate(_read_copy(copy, 0, None)) if any(pair))
    first_held = next(itertools.islice(indices, non_blank - count, None))
    held = list(filter(any, _read_copy(copy, first_held, None)))
    return ParallelText(text.name, functools.partial(_read_copy, copy, 0, first_held)), held


def select(texts: Texts, options: PrepareOptions, scratch: Path) -> Texts:
    """Apply the options `rows` and `hold_out` to each training corpus."""
    train = [_first(text, options.rows) if options.rows else text for text in texts.train]
    if not options.hold_out:
        return dataclasses.replace(texts, train=train)
    if texts.valid:
        raise InputError(f"There is validation text already. Leave out {option('hold_out')}.")
    splits = [
        _split(text, options.hold_out, scratch / f"whole-{number}") for number, text in enumerate(train)
    ]
    valid = ParallelText("the held-out text", lambda: (pair for _, held in splits for pair in held))
    return dataclasses.replace(texts, train=[text for text, _ in splits], valid=valid)
