"""Translating a stream, in this process or spread over one process for each device."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from nmtkit.errors import NmtkitError
from nmtkit.inference.ensemble import Ensemble
from nmtkit.inference.pipeline import translate_lines
from nmtkit.inference.runtime import Runtime
from nmtkit.inference.text_options import TextOptions
from nmtkit.inference.translation import Translation
from nmtkit.readers.lines import numbered
from nmtkit.search.options import DecodeOptions
from nmtkit.store import formats
from nmtkit.store.directions import Directions
from nmtkit.store.search_settings import SearchSettings
from nmtkit.system.hardware import core_count
from nmtkit.system.log import log_to_stderr

Block = list[list[Translation]]
"""The translations of each of several lines."""


class Job(NamedTuple):
    models: Sequence[Path]
    runtime: Runtime
    langs: str | None
    decode_options: Mapping[str, Any]
    """The user's choices, for `DecodeOptions`."""
    text_options: Mapping[str, Any]
    """Those for `TextOptions`."""

    def load(self) -> Ensemble:
        return Ensemble.load_to_translate(self.models, self.runtime, self.langs)


def translate_stream(job: Job, blocks: Iterable[list[str]], workers: int) -> Iterator[Block]:
    """Translate blocks of lines. Each block is answered before the next is read."""
    # A wrong direction is refused before the weights are loaded, or any input is awaited.
    direction = Directions.parse(formats.MODEL.read(job.models[0])).choose(job.langs)
    text_options = TextOptions.of(direction, **job.text_options)
    if workers > 1:
        yield from _translate_in_workers(job, text_options, blocks, workers)
        return
    ensemble = job.load()
    options = DecodeOptions.of(ensemble.first.search, fast=job.runtime.fast, **job.decode_options)
    for lines in numbered(blocks):
        yield translate_lines(ensemble, lines, options, text_options)


# Each worker process has its own.
_workers_ensemble: Ensemble
_workers_text_options: TextOptions


def _load_in_worker(job: Job, text_options: TextOptions) -> SearchSettings:
    global _workers_ensemble, _workers_text_options
    _workers_text_options = text_options
    _workers_ensemble = job.load()
    return _workers_ensemble.first.search


def _translate_in_worker(lines: list[tuple[int, str]], options: DecodeOptions) -> Block:
    return translate_lines(_workers_ensemble, lines, options, _workers_text_options)


def _translate_in_workers(
    job: Job, text_options: TextOptions, blocks: Iterable[list[str]], workers: int
) -> Iterator[Block]:
    from concurrent.futures import BrokenExecutor

    from nmtkit.system.processes import process_pool

    threads = job.runtime.threads or max(1, core_count() // workers)
    runtimes = [dataclasses.replace(job.runtime, worker=worker, threads=threads) for worker in range(workers)]
    with contextlib.ExitStack() as stack:
        pools = [stack.enter_context(process_pool(1, log_to_stderr)) for _ in range(workers)]
        try:
            loading = [
                pool.submit(_load_in_worker, job._replace(runtime=runtime), text_options)
                for pool, runtime in zip(pools, runtimes, strict=True)
            ]
            defaults, *_ = [future.result() for future in loading]
            options = DecodeOptions.of(defaults, fast=job.runtime.fast, **job.decode_options)
            for lines in numbered(blocks):
                shares = [
                    pool.submit(_translate_in_worker, lines[worker::workers], options)
                    for worker, pool in enumerate(pools)
                ]
                block: Block = [[] for _ in lines]
                for worker, share in enumerate(shares):
                    block[worker::workers] = share.result()
                yield block
        except BrokenExecutor:
            raise NmtkitError("A translation worker was killed. It may have run out of memory.") from None
