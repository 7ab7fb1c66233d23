"""Translating a stream, in this process or spread over one process for each device."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from nmtkit.errors import NmtkitError
from nmtkit.inference.ensemble import Ensemble
from nmtkit.inference.pipeline import translate_lines
from nmtkit.inference.runtime import Runtime
from nmtkit.inference.translation import Translation
from nmtkit.readers.lines import numbered
from nmtkit.search.options import DecodeOptions
from nmtkit.store.search_settings import SearchSettings
from nmtkit.system.hardware import core_count
from nmtkit.system.log import log_to_stderr

Block = list[list[Translation]]
"""The translations of each of several lines."""


def translate_stream(
    models: Sequence[Path],
    runtime: Runtime,
    chosen: Mapping[str, Any],
    blocks: Iterable[list[str]],
    workers: int,
) -> Iterator[Block]:
    """Translate blocks of lines with the `chosen` options. Each is answered before the next is read."""
    if workers > 1:
        yield from _translate_in_workers(models, runtime, chosen, blocks, workers)
        return
    ensemble = Ensemble.load_to_translate(models, runtime)
    options = DecodeOptions.of(ensemble.first.search, **chosen)
    for lines in numbered(blocks):
        yield translate_lines(ensemble, lines, options)


_workers_ensemble: Ensemble  # each worker process has its own


def _load_in_worker(models: Sequence[Path], runtime: Runtime) -> SearchSettings:
    global _workers_ensemble
    _workers_ensemble = Ensemble.load_to_translate(models, runtime)
    return _workers_ensemble.first.search


def _translate_in_worker(lines: list[tuple[int, str]], options: DecodeOptions) -> Block:
    return translate_lines(_workers_ensemble, lines, options)


def _translate_in_workers(
    models: Sequence[Path],
    runtime: Runtime,
    chosen: Mapping[str, Any],
    blocks: Iterable[list[str]],
    workers: int,
) -> Iterator[Block]:
    from concurrent.futures import BrokenExecutor

    from nmtkit.system.processes import process_pool

    threads = runtime.threads or max(1, core_count() // workers)
    with contextlib.ExitStack() as stack:
        pools = [stack.enter_context(process_pool(1, log_to_stderr)) for _ in range(workers)]
        try:
            loading = [
                pool.submit(
                    _load_in_worker, models, dataclasses.replace(runtime, worker=worker, threads=threads)
                )
                for worker, pool in enumerate(pools)
            ]
            defaults, *_ = [future.result() for future in loading]
            options = DecodeOptions.of(defaults, **chosen)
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
