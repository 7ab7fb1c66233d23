"""The one translator behind the command line, the server and Python."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from nmtkit.convert.resolve import ModelName
from nmtkit.errors import InputError, option
from nmtkit.formats.files import STDIN
from nmtkit.languages import split_targets
from nmtkit.system.unicode import normalize_given
from nmtkit.translation.command import translate_files
from nmtkit.translation.files.job import FileJob, Runner, require_no_warnings, translate_and_warn
from nmtkit.translation.models import Model, open_model
from nmtkit.translation.options import DEFAULTS, TranslateOptions
from nmtkit.translation.pipeline import Pipeline
from nmtkit.translation.result import Translation
from nmtkit.translation.review.report import require_writable
from nmtkit.translation.seq2seq.likelihood import likelihoods
from nmtkit.translation.seq2seq.stored import StoredModel

FilePath = str | os.PathLike[str]


def _as_list(lines: Iterable[str]) -> list[str]:
    if isinstance(lines, str):
        raise TypeError("This takes a list of sentences. For one, write translate([sentence])[0].")
    listed = list(lines)
    for number, line in enumerate(listed, 1):
        if not isinstance(line, str):
            raise TypeError(f"Each sentence has to be a str, but number {number} is {line!r:.40}.")
    return listed


class _Backend:
    """Sets a model up for some options."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def _chosen(self, options: TranslateOptions) -> Model:
        return self._model.for_langs(options.langs) if isinstance(self._model, StoredModel) else self._model

    def direction(self, options: TranslateOptions) -> tuple[str, str]:
        model = self._chosen(options)
        if isinstance(model, StoredModel):
            return model.directions.choose(options.langs)[:2]
        return model.configured(options).languages

    def files(self, options: TranslateOptions) -> Sequence[Path]:
        return self._chosen(options).files

    def running(self, options: TranslateOptions) -> contextlib.AbstractContextManager[Runner]:
        model = self._chosen(options)
        if (options.workers or 1) == 1 or not isinstance(model, StoredModel):
            return contextlib.nullcontext(Pipeline(model.configured(options), options))
        from nmtkit.translation.workers import running_workers

        return running_workers(model, options)

    @contextlib.contextmanager
    def job(self, options: TranslateOptions) -> Iterator[FileJob]:
        with self.running(options) as runner:
            yield FileJob(runner, options, self._chosen(options).identity)


class Translator:
    """A model or an ensemble, made with `Translator.load`. Threads may share it, and it can be pickled.

    Each method's `options` are those of `nmtkit translate`. They override the ones that it was made with.
    """

    def __init__(self, model: Model, options: TranslateOptions = DEFAULTS) -> None:
        self.model = model
        self.options = options

    @classmethod
    def load(cls, path: ModelName | Sequence[ModelName] | None = None, **options: Any) -> Self:
        """Open a model folder, a checkpoint, a run, or a model on the hub by its name. A list is an ensemble.

        An address or a `.gguf` file is a language model. With no `path`, the model is chosen as
        `nmtkit translate` chooses it.
        """
        names = [path] if isinstance(path, str | os.PathLike) else path
        if names is not None and not names:
            raise InputError("An ensemble needs at least one model.")
        chosen = DEFAULTS.override(**options)
        model = open_model(names or (), chosen)
        if isinstance(model, StoredModel):
            model.decoder(chosen.for_first_target())
        return cls(model, chosen)

    def translate(self, lines: Iterable[str], **options: Any) -> list[str]:
        """A translation for each line, in order."""
        return [best.text for best, *_ in self.hypotheses(lines, **options)]

    def hypotheses(self, lines: Iterable[str], **options: Any) -> list[list[Translation]]:
        """For each line its `n_best` translations, with their scores. Samples come as they were drawn."""
        chosen = self.options.override(**options)
        if len(split_targets(chosen.langs or "")) > 1:
            raise InputError(
                f"Only files can be translated into several languages at once. Give {option('langs')} one."
            )
        numbered = list(enumerate(_as_list(lines), 1))
        require_writable(chosen, [])
        with _Backend(self.model).running(chosen) as runner:
            found = translate_and_warn(runner, numbered, chosen)
            job = FileJob(runner, chosen, self.model.identity)
            job.record_lines(STDIN, numbered, found)
            job.write_report()
        require_no_warnings(sum(len(best.warnings) for best, *_ in found), chosen)
        return found

    def translate_file(self, path: FilePath, out: FilePath, **options: Any) -> None:
        """Translate a text file or a document. `out` is a file, or a folder to put one in."""
        self.translate_files([path], out, **options)

    def translate_files(self, paths: Iterable[FilePath], out: FilePath | None, **options: Any) -> None:
        """What `nmtkit translate` does with its files and folders."""
        written = None if out is None else os.fspath(out)
        translate_files(
            _Backend(self.model), list(map(Path, paths)), written, self.options.override(**options)
        )

    def score(self, sources: Iterable[str], targets: Iterable[str], **options: Any) -> list[float]:
        """The natural logarithm of each target's probability, given its source."""
        sources, targets = _as_list(sources), _as_list(targets)
        if len(sources) != len(targets):
            raise InputError(f"There are {len(sources):,} sources and {len(targets):,} targets.")
        if not isinstance(self.model, StoredModel):
            raise InputError("This translator cannot score a given translation.")
        decoder = self.model.exact_decoder(self.options.override(**options))
        pairs = zip(map(normalize_given, sources), map(normalize_given, targets), strict=True)
        return [0.0 - likelihood.nll for likelihood in likelihoods(decoder, pairs)]
