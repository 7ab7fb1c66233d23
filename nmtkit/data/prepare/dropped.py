"""The list of the training pairs that were dropped, each with its line and the reason."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nmtkit.data.pairs import Texts
from nmtkit.data.prepare.spool import Block, Verdict
from nmtkit.system.tsv import tsv_writer

_LONGEST_CELL = 1000  # characters; spreadsheets and CSV readers refuse very long cells


def _shortened(sentence: str) -> str:
    return sentence if len(sentence) <= _LONGEST_CELL else sentence[:_LONGEST_CELL] + "…"


@contextlib.contextmanager
def dropped_list(path: Path, texts: Texts) -> Iterator[Callable[[Block, NDArray[np.uint8]], None]]:
    """Yield a function that lists the dropped pairs of a block, given its final verdicts."""
    sides = {language: side for side, language in enumerate(texts.languages) if language}
    with tsv_writer(path, ["corpus", "line", "reason", *sides]) as write_row:

        def add(block: Block, verdicts: NDArray[np.uint8]) -> None:
            dropped = verdicts != Verdict.KEPT
            name = texts.train[block.corpus].name
            for index, pair in zip(np.flatnonzero(dropped).tolist(), block.pairs(dropped), strict=True):
                sentences = [_shortened(pair[side]) for side in sides.values()]
                write_row([name, block.first_line + index, Verdict(verdicts[index]).reason, *sentences])

        yield add
