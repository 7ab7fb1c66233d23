"""Running a translation job's model, in this process or spread over one process for each device."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from nmtkit.decoding.decoder import Decoder
from nmtkit.decoding.runtime import Runtime
from nmtkit.errors import NmtkitError
from nmtkit.search.options import DecodeOptions
from nmtkit.store import formats
from nmtkit.store.directions import Direction, Directions
from nmtkit.store.search_settings import SearchSettings
from nmtkit.system.hardware import core_count
from nmtkit.system.log import log_to_stderr
from nmtkit.translation.options import TextOptions

if TYPE_CHECKING:
    from concurrent.futures import Executor

Item = TypeVar("Item")
Result = TypeVar("Result")

Translate = Callable[[Decoder, list[Item], DecodeOptions, TextOptions], list[Result]]
"""`translate_lines` or `translate_segments`."""


class Runner(Protocol):
    def __call__(self, translate: Translate[Item, Result], items: list[Item], /) -> list[Result]:
        """Call `translate` on the items, with the job's model and options."""


class Job(NamedTuple):
    models: Sequence[Path]
    runtime: Runtime
    langs: str | None
    decode_options: Mapping[str, Any]
    """The user's choices, for `DecodeOptions`."""
    text_options: Mapping[str, Any]
    """Those for `TextOptions`."""

    def direction(self) -> Direction:
        return Directions.parse(formats.MODEL.read(self.models[0])).choose(self.langs)

    def load(self) -> Decoder:
        return Decoder.load_to_translate(self.models, self.runtime, self.langs)

    def options(self, defaults: SearchSettings) -> DecodeOptions:
        return DecodeOptions.of(defaults, fast=self.runtime.fast, **self.decode_options)


@contextlib.contextmanager
def running(job: Job, workers: int) -> Iterator[Runner]:
    """Load the job's model, in this process or in each worker."""
    # A wrong direction is refused before the weights are loaded, or any input is awaited.
    text_options = TextOptions.of(job.direction(), **job.text_options)
    if workers > 1:
        with _running_in_workers(job, text_options, workers) as runner:
            yield runner
        return
    decoder = job.load()
    options = job.options(decoder.first.search)
    yield lambda translate, items: translate(decoder, items, options, text_options)


# Each worker process has its own.
_workers_ensemble: Decoder
_workers_text_options: TextOptions


def _load_in_worker(job: Job, text_options: TextOptions) -> SearchSettings:
    global _workers_ensemble, _workers_text_options
    _workers_text_options = text_options
    _workers_ensemble = job.load()
    return _workers_ensemble.first.search


def _run_in_worker(
    translate: Translate[Item, Result], items: list[Item], options: DecodeOptions
) -> list[Result]:
    return translate(_workers_ensemble, items, options, _workers_text_options)


def _share_out(
    pools: Sequence["Executor"], options: DecodeOptions, translate: Translate[Item, Result], items: list[Item]
) -> list[Result]:
    """Deal the items out to the workers in turn, and put the results back in order."""
    count = len(pools)
    futures = [
        pool.submit(_run_in_worker, translate, items[worker::count], options)
        for worker, pool in enumerate(pools)
    ]
    shares = [future.result() for future in futures]
    return [shares[index % count][index // count] for index in range(len(items))]


@contextlib.contextmanager
def _running_in_workers(job: Job, text_options: TextOptions, workers: int) -> Iterator[Runner]:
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
            yield functools.partial(_share_out, pools, job.options(defaults))
        except BrokenExecutor:
            raise NmtkitError("A translation worker was killed. It may have run out of memory.") from None
