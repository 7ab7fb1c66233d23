"""Translating with the teacher, and finding the outputs that a student should not learn."""

import itertools
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from nmtkit.data.pairs import Pair
from nmtkit.decoding.decoder import Decoder
from nmtkit.search.options import DecodeOptions
from nmtkit.system.log import logger, progress
from nmtkit.system.resumable import ResumableFile
from nmtkit.translation.pipeline import translate_lines

_FIRST_BLOCK = 100  # lines
_SECONDS_PER_BLOCK = 15
_MAX_LENGTH_FACTOR = 2  # by which a pair's ratio of lengths may differ from the median
_LENGTH_SLACK = 10  # characters, so that short lines are judged less strictly
_MAX_EXTRA_REPEATS = 2


def translate_sources(
    teacher: Decoder,
    sources: Sequence[str],
    out: Path,
    seconds_left: Callable[[], float],
    count_time: Callable[[], None] = lambda: None,
    beam: int | None = None,
) -> None:
    """Write a line for each source, from the first, until the text or the time ends. It resumes."""
    options = DecodeOptions.of(teacher.first.search.override(str, beam=beam), fast=True)
    file = ResumableFile(out, "teacher")
    size = _FIRST_BLOCK
    with progress("Translating", len(sources), done=file.lines) as show:
        while file.lines < len(sources) and (seconds_left() > 0 or not file.lines):
            started = time.monotonic()
            block = list(enumerate(sources[file.lines : file.lines + size], file.lines + 1))
            found = translate_lines(teacher, block, options, warn=logger.debug)
            file.append("".join(f"{best.text}\n" for (best,) in found).encode(), len(block))
            count_time()
            show(file.lines, f"{file.lines:,} lines")
            lines_per_second = len(block) / (time.monotonic() - started)
            size = max(1, round(lines_per_second * min(_SECONDS_PER_BLOCK, seconds_left())))
    file.finish()
    file.forget()


def _most_repeats(text: str) -> int:
    """How often the commonest pair of neighbouring words occurs."""
    words = text.lower().split()
    return max(Counter(itertools.pairwise(words)).values(), default=0)


def _length_ratio(source: str, output: str) -> float:
    return (len(output) + _LENGTH_SLACK) / (len(source) + _LENGTH_SLACK)


def faults(pairs: Sequence[Pair]) -> Iterator[str | None]:
    """For each source with its output, what is wrong with the output, if anything."""
    usual_ratio = statistics.median(_length_ratio(*pair) for pair in pairs)
    for source, output in pairs:
        factor = _length_ratio(source, output) / usual_ratio
        if not output:
            yield "empty"
        elif output == source and len(source.split()) > 3:
            yield "untranslated"
        elif _most_repeats(output) > _most_repeats(source) + _MAX_EXTRA_REPEATS:
            yield "repetitive"
        elif factor > _MAX_LENGTH_FACTOR:
            yield "too long"
        elif factor < 1 / _MAX_LENGTH_FACTOR:
            yield "too short"
        else:
            yield None
