"""The two kinds of teacher: a model that nmtkit runs, and a language model."""

import contextlib
import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path

from nmtkit.convert.resolve import resolve_model
from nmtkit.data.pairs import Pair
from nmtkit.decoding.decoder import Decoder
from nmtkit.decoding.runtime import Runtime
from nmtkit.errors import Stopped, Unavailable
from nmtkit.languages import posix_tag
from nmtkit.store.model import LoadedModel, weights_checksum
from nmtkit.training.distill.comparison import Figures, measure, measure_lines
from nmtkit.training.teacher import TranslateLines, greedy_translator
from nmtkit.translation.models import open_model
from nmtkit.translation.options import TranslateOptions
from nmtkit.translation.pipeline import Pipeline
from nmtkit.translation.protocol import SegmentTranslator


class Teacher(ABC):
    languages: tuple[str, str]
    model: LoadedModel | None = None
    """What the student starts from, unless the user names something else."""

    @abstractmethod
    def identity(self) -> object: ...

    @abstractmethod
    def translating(self, folder: Path) -> contextlib.AbstractContextManager[TranslateLines]:
        """A line that it doubts is followed by a tab, and the kind of its warning."""

    @abstractmethod
    def measure(self, pairs: Sequence[Pair]) -> Figures: ...


class _StoredTeacher(Teacher):
    def __init__(self, names: Sequence[str], langs: str | None, runtime: Runtime) -> None:
        self._folders = list(map(resolve_model, names))
        self._runtime = runtime
        self._langs = langs
        self.model = LoadedModel.load(self._folders[0])
        self.languages = self.model.directions.choose(langs)[:2]

    def identity(self) -> object:
        return list(map(weights_checksum, self._folders))

    def translating(self, folder: Path) -> contextlib.AbstractContextManager[TranslateLines]:
        runtime = dataclasses.replace(self._runtime, fast=True)
        return contextlib.nullcontext(
            greedy_translator(Decoder.load_to_translate(self._folders, runtime, self._langs))
        )

    def measure(self, pairs: Sequence[Pair]) -> Figures:
        return measure(self._folders, self._runtime, "-".join(self.languages), pairs)


class _LanguageModelTeacher(Teacher):
    def __init__(self, model: SegmentTranslator, options: TranslateOptions) -> None:
        # To translate a new line takes less time than to repair a bad one.
        self._pipeline = Pipeline(model.configured(options), options, repairs=False)
        source, target = map(posix_tag, self._pipeline.languages)
        self.languages = source, target

    def identity(self) -> object:
        return [self._pipeline.translator.identity(), self._pipeline.options.prompt]

    @contextlib.contextmanager
    def translating(self, folder: Path) -> Iterator[TranslateLines]:
        def translate(lines: Sequence[tuple[int, str]]) -> list[str]:
            found = (best for (best,) in self._pipeline.translate_lines(lines))
            return [
                "\t".join([best.text.replace("\t", " "), *(warning.kind for warning in best.warnings[:1])])
                for best in found
            ]

        answers = folder / "answers.jsonl"
        try:
            with self._pipeline.saving_progress(answers):
                yield translate
        except Unavailable as error:
            raise Stopped.by(error) from None
        answers.unlink(missing_ok=True)

    def measure(self, pairs: Sequence[Pair]) -> Figures:
        return measure_lines(
            lambda lines: [best.text for (best,) in self._pipeline.translate_lines(lines)],
            pairs,
            self.languages[1],
        )


def open_teacher(names: Sequence[str], options: TranslateOptions, runtime: Runtime) -> Teacher:
    model = open_model(names, options)
    if isinstance(model, SegmentTranslator):
        return _LanguageModelTeacher(model, options)
    model.runtime(options)  # it refuses the options of a language model
    return _StoredTeacher(names, options.langs, runtime)
