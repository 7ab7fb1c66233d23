"""Translating with the teacher, and finding the outputs that a student should not learn."""

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from nmtkit.data.pairs import Pair
from nmtkit.decoding.decoder import Decoder
from nmtkit.system.log import progress
from nmtkit.system.resumable import ResumableFile
from nmtkit.text.checks import checks_for, length_ratio, run_checks
from nmtkit.translation.seq2seq.translator import translate_texts

_FIRST_BLOCK = 100  # lines
_SECONDS_PER_BLOCK = 15


TranslateLines = Callable[[Sequence[tuple[int, str]]], list[str]]


def greedy_translator(teacher: Decoder) -> TranslateLines:
    """A student soon learns its text by heart, so more lines help more than better ones."""
    options = teacher.options(beam=1)
    return lambda lines: translate_texts(teacher, lines, options)


def translate_sources(
    translate: TranslateLines,
    sources: Sequence[str],
    out: Path,
    seconds_left: Callable[[], float],
    count_time: Callable[[], None] = lambda: None,
) -> None:
    """Write a line for each source, from the first, until the text or the time ends. It resumes."""
    file = ResumableFile(out, "teacher")
    size = _FIRST_BLOCK
    with progress("Translating", len(sources), done=file.lines) as show:
        while file.lines < len(sources) and (seconds_left() > 0 or not file.lines):
            started = time.monotonic()
            block = list(enumerate(sources[file.lines : file.lines + size], file.lines + 1))
            found = translate(block)
            file.append("".join(f"{text}\n" for text in found).encode(), len(block))
            count_time()
            show(file.lines, f"{file.lines:,} lines")
            lines_per_second = len(block) / (time.monotonic() - started)
            size = max(1, round(lines_per_second * min(_SECONDS_PER_BLOCK, seconds_left())))
    file.finish()
    file.forget()


def faults(pairs: Sequence[Pair]) -> Iterator[str | None]:
    """For each source with its output, the kind of the first thing that is wrong with the output, if any."""
    checks = checks_for(statistics.median(length_ratio(*pair) for pair in pairs))
    for source, output in pairs:
        yield next((finding.kind for finding in run_checks(source, output, checks)), None)
