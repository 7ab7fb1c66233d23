"""Models that are ready to decode. A single model is an ensemble of one."""

import copy
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

from nmtkit.decoding.runtime import Runtime
from nmtkit.decoding.scheduler import Caller, Scheduler
from nmtkit.errors import InputError, NmtkitError, is_out_of_memory, option
from nmtkit.search.backend import Backend
from nmtkit.search.options import DecodeOptions
from nmtkit.search.request import Hypothesis, Request
from nmtkit.search.rules import Rules
from nmtkit.store.directions import Direction
from nmtkit.store.model import LoadedModel
from nmtkit.system.hardware import thread_count
from nmtkit.tasks import find_task
from nmtkit.vocab import Template

Value = TypeVar("Value")


class Decoder:
    """The models share a vocabulary and directions. The first one's search settings are the defaults."""

    def __init__(
        self,
        models: Sequence[LoadedModel],
        backend: Backend,
        threads: int | None = None,
        widest_margin: float = math.inf,
    ) -> None:
        self.first = models[0]
        self._widest_margin = widest_margin
        self.task = find_task(self.first.task, str(self.first.folder))
        self.source_subwords = self.first.source_subwords
        self.target_subwords = self.first.target_subwords
        self.warned_of_tags = False
        self._models = models
        self._backend = backend
        self._scheduler = Scheduler(backend)
        self._threads = threads
        self._caller: Caller | None = None
        self._banned: dict[str, tuple[int, ...]] = {}
        self._direction = self.first.directions.default
        self._views: dict[str, Self] = {}
        self._remembered: dict[tuple[str, Template], Any] = {}

    def in_direction(self, langs: str | None) -> Self:
        """A view of the ensemble that translates `langs`, such as `en-de`. Views share batches."""
        if langs is None:
            return self
        if langs not in self._views:
            view = copy.copy(self)
            view._direction = self.first.directions.choose(langs)
            view.warned_of_tags = view.warned_of_tags or bool(view.template.source_prefix)
            self._views[langs] = view
        return self._views[langs]

    def with_source_prefix(self, ids: Sequence[int]) -> Self:
        """A view that puts a line's own tags before each source."""
        view = copy.copy(self)
        view._direction = self.direction._replace(template=self.template._replace(source_prefix=tuple(ids)))
        return view

    def for_caller(self, caller: Caller) -> Self:
        """A view whose decoding has the caller's priority, and stops if the caller cancels it."""
        view = copy.copy(self)
        view._caller = caller
        view._views = {}
        return view

    def remember(self, name: str, compute: Callable[[], Value]) -> Value:
        """A fact about the models in this direction. It is computed when it is first needed."""
        key = name, self.template
        if key not in self._remembered:
            self._remembered[key] = compute()
        value: Value = self._remembered[key]
        return value

    @property
    def direction(self) -> Direction:
        """Raises InputError, with those on offer, if one has to be chosen and none has been."""
        return self._direction or self.first.directions.choose(None)

    @property
    def template(self) -> Template:
        return self.direction.template

    @property
    def max_length(self) -> int:
        """The most tokens that a source or a given target may have."""
        return self.remember("max length", self._max_length)

    def _max_length(self) -> int:
        return self._limit(min(model.max_length for model in self._models), self.template.most_added)

    @classmethod
    def load(cls, folders: Sequence[Path], runtime: Runtime) -> Self:
        models = [LoadedModel.load(folder) for folder in folders]
        for model in models[1:]:
            if difference := model.vocabulary_mismatch(models[0]):
                raise InputError(
                    f"{folders[0]} and {model.folder} cannot make an ensemble: their {difference} differ. "
                    "Train its members on one prepared folder, or on data prepared with one vocabulary."
                )
        return cls(models, runtime.backend(models), runtime.threads, runtime.widest_margin(models))

    @classmethod
    def load_to_translate(cls, folders: Sequence[Path], runtime: Runtime, langs: str | None) -> Self:
        decoder = cls.load(folders, runtime)
        if not decoder.task.has_source:
            raise InputError(
                f"{folders[0]} is a language model, so it cannot translate. Use `nmtkit generate`."
            )
        return decoder.in_direction(langs)

    def _limit(self, length: int, special_tokens: int) -> int:
        """`length`, or the most tokens that the models' positions allow beside the template's."""
        limit = self._backend.limit(length + special_tokens - 1) - (special_tokens - 1)
        if limit < min(length, 1):
            raise InputError(f"{self.first.folder} has too few positions for its template.")
        return limit

    def options(self, **overrides: object) -> DecodeOptions:
        """The first model's search settings, with the `overrides` that are not None."""
        return DecodeOptions.of(self.first.search, widest_margin=self._widest_margin, **overrides)

    def rules(self, max_length: int) -> Rules:
        """The rules that hold for every output."""
        max_length = self._limit(max_length, len(self.template.target_prefix))
        language = self.direction.target
        if language not in self._banned:
            by_models = {index for model in self._models for index in model.banned}
            self._banned[language] = (*self.target_subwords.banned_in(language), *by_models)
        return Rules(max_length, self._banned[language], self.target_subwords.blank)

    def decode(self, requests: Sequence[Request]) -> list[list[Hypothesis]]:
        """Each request's hypotheses, the best first. Several threads may call this at once."""
        try:
            results = self._scheduler.run(requests, self._threads or thread_count(), self._caller)
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            remedy = f"Lower {option('beam')}, or set a small {option('batch_tokens')}, such as 64."
            raise NmtkitError(f"There is too little memory to translate. {remedy}") from None
        if not all(results):
            cause = (
                "Half precision can overflow: try fp32."
                if self._backend.half_precision
                else "Its training has diverged."
            )
            raise NmtkitError(f"The model's scores are NaN or infinite. {cause}")
        return results
