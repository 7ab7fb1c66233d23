"""A pipeline that is spread over several processes, each with its own copy of the model."""

import contextlib
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor
from pathlib import Path
from typing import Any

from nmtkit.errors import NmtkitError
from nmtkit.formats.corpus.glossary import load_glossary
from nmtkit.languages import language_code, tags_as_asked
from nmtkit.search.options import DecodeOptions
from nmtkit.store.model import LoadedModel
from nmtkit.system.hardware import core_count
from nmtkit.system.log import log_to_stderr
from nmtkit.system.processes import process_pool
from nmtkit.text.segment import Segment
from nmtkit.translation.options import TranslateOptions
from nmtkit.translation.pipeline import Pipeline
from nmtkit.translation.result import TranslatedSegment, Translation
from nmtkit.translation.seq2seq.stored import StoredModel, search_overrides
from nmtkit.translation.seq2seq.translator import Seq2SeqTranslator

_pipeline: Pipeline  # each worker process has its own


def _load(model: StoredModel, options: TranslateOptions, search: DecodeOptions, worker: int) -> None:
    global _pipeline
    decoder = StoredModel(model.folders, None, owns_process=True).decoder(options, worker)
    _pipeline = Pipeline(Seq2SeqTranslator(decoder, search), options)


def _call(method: str, items: Sequence[object]) -> Any:
    return getattr(_pipeline, method)(items)


class Workers:
    """It is used as a `Pipeline` is."""

    def __init__(self, pools: Sequence[Executor], languages: tuple[str, str]) -> None:
        self._pools = pools
        self.languages = languages

    def translate_lines(self, lines: Sequence[tuple[int, str]]) -> list[list[Translation]]:
        return self._share_out("translate_lines", lines)

    def translate_segments(self, segments: Sequence[tuple[int, Segment]]) -> list[TranslatedSegment]:
        return self._share_out("translate_segments", segments)

    def saving_progress(self, path: Path) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def _share_out(self, method: str, items: Sequence[object]) -> list[Any]:
        """Deal the items out to the workers in turn, and put the results back in order."""
        count = len(self._pools)
        futures = [
            pool.submit(_call, method, items[worker::count]) for worker, pool in enumerate(self._pools)
        ]
        shares = [future.result() for future in futures]
        return [shares[index % count][index // count] for index in range(len(items))]


@contextlib.contextmanager
def running_workers(model: StoredModel, options: TranslateOptions) -> Iterator[Workers]:
    """The seed and the glossary are settled here, so that all workers have the same."""
    count = options.workers or 1
    model.runtime(options).check_workers(count)
    direction = model.directions.choose(options.langs)
    languages = language_code(direction.source), language_code(direction.target)
    search = DecodeOptions.of(LoadedModel.load(model.folders[0]).search, **search_overrides(options))
    options = options.override(
        threads=options.threads or max(1, core_count() // count),
        glossary=options.glossary and load_glossary(options.glossary, languages, options.encoding),
    )
    with contextlib.ExitStack() as stack:
        pools = [stack.enter_context(process_pool(1, log_to_stderr)) for _ in range(count)]
        try:
            for loading in [
                pool.submit(_load, model, options, search, worker) for worker, pool in enumerate(pools)
            ]:
                loading.result()
            yield Workers(pools, tags_as_asked(options.langs, direction[:2]))
        except BrokenExecutor:
            raise NmtkitError("A translation worker was killed. It may have run out of memory.") from None
