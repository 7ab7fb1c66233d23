"""Translating a stream, in this process or spread over one process a device."""

import contextlib
from collections.abc import Iterable, Iterator
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass
from pathlib import Path

from nmtkit.checkpoint.folder import Bundle
from nmtkit.errors import NmtkitError
from nmtkit.log import log_to_stderr
from nmtkit.nn.device import choose_device, tune_process
from nmtkit.processes import core_count, process_pool
from nmtkit.settings import as_flag
from nmtkit.text.lines import numbered
from nmtkit.translator import load_bundle, translate_lines

Numbered = list[tuple[int, str]]


@dataclass(frozen=True)
class Job:
    model: Path
    device: str | None
    precision: str
    threads: int | None
    beam: int | None
    length_penalty: float | None
    batch_tokens: int | None


_bundle: Bundle  # this process's model


def _load(job: Job, worker: int, workers: int) -> None:
    global _bundle
    tune_process(job.threads or (max(1, core_count() // workers) if workers > 1 else None))
    _bundle = load_bundle(job.model, choose_device(job.device, worker), job.precision, with_source=True)
    _translate(job, [])  # so that a bad option is refused before any input is waited for


def _translate(job: Job, lines: Numbered) -> list[str]:
    search = _bundle.search.override(as_flag, beam=job.beam, length_penalty=job.length_penalty)
    return translate_lines(_bundle, lines, search, job.batch_tokens)


def translate_stream(job: Job, blocks: Iterable[list[str]], workers: int) -> Iterator[list[str]]:
    """A block of translations for each block of lines, each given before the next is read."""
    if workers == 1:
        _load(job, 0, 1)
        yield from (_translate(job, lines) for lines in numbered(blocks))
        return
    with contextlib.ExitStack() as stack:
        pools = [stack.enter_context(process_pool(1, log_to_stderr)) for _ in range(workers)]
        try:
            for loading in [pool.submit(_load, job, worker, workers) for worker, pool in enumerate(pools)]:
                loading.result()
            for lines in numbered(blocks):
                shares = [
                    pool.submit(_translate, job, lines[worker::workers]) for worker, pool in enumerate(pools)
                ]
                outputs = [""] * len(lines)
                for worker, share in enumerate(shares):
                    outputs[worker::workers] = share.result()
                yield outputs
        except BrokenExecutor:
            raise NmtkitError("A translation worker was killed. It may have run out of memory.") from None
