"""Translating a stream, in this process or spread over one process a device."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nmtkit.errors import NmtkitError, option
from nmtkit.inference.choices import Choices
from nmtkit.inference.ensemble import Ensemble
from nmtkit.inference.pipeline import Translation, translate_lines
from nmtkit.nn.device import choose_device, tune_process
from nmtkit.readers.lines import numbered
from nmtkit.search.settings import SearchSettings
from nmtkit.system.log import log_to_stderr
from nmtkit.system.processes import core_count, process_pool


@dataclass(frozen=True)
class Job:
    models: Sequence[Path]
    device: str | None
    precision: str
    threads: int | None
    options: Mapping[str, Any]
    """For `Choices`."""


_ensemble: Ensemble  # this process's


def _load(job: Job, worker: int, workers: int) -> SearchSettings:
    global _ensemble
    tune_process(job.threads or (max(1, core_count() // workers) if workers > 1 else None))
    _ensemble = Ensemble.load(job.models, choose_device(job.device, worker), job.precision)
    return _ensemble.first.search


def _translate(lines: list[tuple[int, str]], choices: Choices) -> list[list[Translation]]:
    return translate_lines(_ensemble, lines, choices)


def translate_stream(
    job: Job, blocks: Iterable[list[str]], workers: int
) -> Iterator[list[list[Translation]]]:
    """A block of translations for each block of lines, each given before the next is read."""
    if workers == 1:
        choices = Choices.of(_load(job, 0, 1), job.options, option)
        yield from (_translate(lines, choices) for lines in numbered(blocks))
        return
    with contextlib.ExitStack() as stack:
        pools = [stack.enter_context(process_pool(1, log_to_stderr)) for _ in range(workers)]
        try:
            loading = [pool.submit(_load, job, worker, workers) for worker, pool in enumerate(pools)]
            searches = [one.result() for one in loading]
            choices = Choices.of(searches[0], job.options, option)
            for lines in numbered(blocks):
                shares = [
                    pool.submit(_translate, lines[worker::workers], choices)
                    for worker, pool in enumerate(pools)
                ]
                outputs: list[list[Translation]] = [[] for _ in lines]
                for worker, share in enumerate(shares):
                    outputs[worker::workers] = share.result()
                yield outputs
        except BrokenExecutor:
            raise NmtkitError("A translation worker was killed. It may have run out of memory.") from None
