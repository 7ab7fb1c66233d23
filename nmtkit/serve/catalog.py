"""The models that a server has loaded, and which of them translates each pair of languages."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from nmtkit.decoding.decoder import Decoder
from nmtkit.decoding.runtime import Runtime
from nmtkit.errors import InputError
from nmtkit.search.options import DecodeOptions
from nmtkit.serve.http.errors import HttpError
from nmtkit.serve.languages import standard_code
from nmtkit.store.directions import SOURCE_TOKEN, TARGET_TOKEN, Directions


class Model:
    def __init__(self, folder: Path, runtime: Runtime, beam: int | None) -> None:
        self.decoder = Decoder.load_to_translate([folder], runtime, None)
        if self.decoder.task.writes_trees:
            raise InputError(f"{folder} is a parser, so it cannot be served.")
        self._usual = DecodeOptions.of(self.decoder.first.search, fast=runtime.fast, beam=beam)
        self._options: dict[tuple[int, bool], DecodeOptions] = {}

    def options(self, n_best: int = 1, *, alignments: bool = False) -> DecodeOptions:
        """The same object each time, since torch batches only requests that have the very same options."""
        if (n_best, alignments) not in self._options:
            changes = {"n_best": n_best, "beam": max(n_best, self._usual.beam), "alignments": alignments}
            self._options[n_best, alignments] = self._usual.model_copy(update=changes)
        return self._options[n_best, alignments]


class Route(NamedTuple):
    model: Model
    langs: str
    """The direction, as the model spells it."""


def _pairs(directions: Directions) -> Iterator[tuple[str, str]]:
    for entry in directions.entries:
        sources = list(directions.language_tokens) if entry.has(SOURCE_TOKEN) else [entry.source]
        targets = list(directions.language_tokens) if entry.has(TARGET_TOKEN) else [entry.target]
        yield from itertools.product(sources, targets)


class Catalog:
    """Languages go by their `standard_code`. Of the models that offer a pair, the first gets it."""

    def __init__(self, models: Sequence[Model]) -> None:
        self.routes: dict[tuple[str, str], Route] = {}
        for model in models:
            pairs = list(_pairs(model.decoder.first.directions))
            codes = {label: standard_code(label) for label in set(itertools.chain(*pairs))}
            for source, target in pairs:
                if codes[source] != codes[target] or len(pairs) == 1:
                    self.routes.setdefault((codes[source], codes[target]), Route(model, f"{source}-{target}"))
        self.sources = list(dict.fromkeys(source for source, _ in self.routes))
        self.targets = list(dict.fromkeys(target for _, target in self.routes))
        self.languages = list(dict.fromkeys(self.sources + self.targets))

    def sources_for(self, target: str) -> list[str]:
        return [source for source in self.sources if (source, target) in self.routes]

    def targets_for(self, source: str) -> list[str]:
        return [target for target in self.targets if (source, target) in self.routes]

    def language(self, label: str) -> str:
        """The code of a language that a client names."""
        code = standard_code(label)
        if code not in self.languages:
            raise HttpError(400, f"The language {label[:35]!r} is not supported.")
        return code

    def pair(self, source: str | None, target: str) -> tuple[str | None, str]:
        """The codes of a client's two languages. The source is None if it has to be detected."""
        target = self.language(target)
        if source is None or source.lower() == "auto":
            if target not in self.targets:
                raise HttpError(400, f"Translating into {target} is not supported.")
            return None, target
        source = self.language(source)
        self.route(source, target)
        return source, target

    def route(self, source: str, target: str) -> Route | None:
        """None if the languages are the same, so that there is nothing to do."""
        if source != target and (source, target) not in self.routes:
            raise HttpError(400, f"Translating from {source} into {target} is not supported.")
        return self.routes.get((source, target))
