"""The models that a server has loaded, and which of them translates each pair of languages."""

import dataclasses
import itertools
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from nmtkit.decoding.scheduler import Caller
from nmtkit.errors import InputError, option
from nmtkit.languages import code_with_script
from nmtkit.serve.http.errors import HttpError
from nmtkit.translation.pipeline import Pipeline
from nmtkit.translation.protocol import Ability, SegmentTranslator
from nmtkit.translation.translator import Translator

_MAX_MEMORY_ROUTES = 50  # the memory is read once for each
_OLD_CODES = {"zt": "zh-Hant", "pb": "pt"}  # of LibreTranslate


class Hints(NamedTuple):
    """What a client would like a language model to follow."""

    formality: str | None = None
    context: str | None = None


class Route(NamedTuple):
    translator: Translator
    langs: str
    """The direction, as the model spells it."""
    has_memory: bool = False

    def can(self, ability: Ability) -> bool:
        options = self.translator.options.override(langs=self.langs)
        return self.translator.model.configured(options).can(ability)

    def usable(self, hints: Hints) -> dict[str, str | None]:
        """As options, those that its model can follow."""
        return {
            "formality": hints.formality if hints.formality and self.can("formality") else None,
            "context": hints.context if hints.context and self.can("context") else None,
        }

    def pipeline(self, caller: Caller | None = None, **options: Any) -> Pipeline:
        chosen = self.translator.options.override(langs=self.langs, **options)
        if not self.has_memory:
            chosen = dataclasses.replace(chosen, memory=None)
        model = self.translator.model.configured(chosen)
        return Pipeline(model.for_caller(caller) if caller else model, chosen)


class Catalog:
    """Languages go by their `code_with_script`. Of the models that offer a pair, the first gets it."""

    def __init__(self, translators: Sequence[Translator], directions: Sequence[str] = ()) -> None:
        """A language model offers the `directions`, if there are any."""
        self.routes: dict[tuple[str, str], Route] = {}
        for translator in translators:
            pairs = translator.model.language_pairs()
            if directions and isinstance(translator.model, SegmentTranslator):
                pairs = [Route(translator, langs).pipeline().languages for langs in directions]
            # This also loads the model, so that no request has to wait for that.
            first = Route(translator, "-".join(pairs[0])).pipeline().translator
            if not first.writes_prose:
                raise InputError("A parser cannot be served.")
            first.translate([])
            codes = {label: code_with_script(label) for label in set(itertools.chain(*pairs))}
            for source, target in pairs:
                if codes[source] != codes[target] or len(pairs) == 1:
                    self.routes.setdefault(
                        (codes[source], codes[target]), Route(translator, f"{source}-{target}")
                    )
        if memory := translators[0].options.memory:
            self._add_memory(memory)
        self.sources = list(dict.fromkeys(source for source, _ in self.routes))
        self.targets = list(dict.fromkeys(target for _, target in self.routes))
        self.languages = list(dict.fromkeys(self.sources + self.targets))

    def _add_memory(self, memory: str | os.PathLike[str]) -> None:
        """It is indexed now, for each direction that it has."""
        from nmtkit.translation.memory.index import covered_pairs

        if len(self.routes) > _MAX_MEMORY_ROUTES:
            limit = f"{_MAX_MEMORY_ROUTES} directions, and these have {len(self.routes):,}"
            raise InputError(f"{option('memory')} can serve models with up to {limit}.")
        tags = {pair: route.pipeline().languages for pair, route in self.routes.items()}
        covered = covered_pairs(memory, list(tags.values()))
        for pair, route in self.routes.items():
            self.routes[pair] = route._replace(has_memory=tags[pair] in covered)

    def sources_for(self, target: str) -> list[str]:
        return [source for source in self.sources if (source, target) in self.routes]

    def targets_for(self, source: str) -> list[str]:
        return [target for target in self.targets if (source, target) in self.routes]

    def has_formality(self, source: str | None, target: str) -> bool:
        """Without a `source`, whether it has for all."""
        sources = [source] if source else self.sources_for(target)
        return all(self.routes[own, target].can("formality") for own in sources if own != target)

    def language(self, label: str) -> str:
        """The code of a language that a client names."""
        code = code_with_script(_OLD_CODES.get(label.lower(), label))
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
