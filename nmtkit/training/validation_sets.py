"""Validating on several sets and in several directions, with the means that choose the best checkpoint."""

import statistics
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from nmtkit.data.mixture import LanguagePair, Mixture
from nmtkit.data.options import PrepareOptions
from nmtkit.data.pairs import Pair, ParallelText, read_held_out
from nmtkit.errors import InputError, MissingLanguageError
from nmtkit.models.base import Model
from nmtkit.recipe.schema import TrainSettings
from nmtkit.recipe.texts import require_named_languages, texts_in
from nmtkit.store.model import LoadedModel
from nmtkit.store.search_settings import SearchSettings
from nmtkit.training.validation import Validation, Validator
from nmtkit.training.world import World


class HeldOut(NamedTuple):
    name: str
    """It is empty for the main set."""
    languages: LanguagePair
    pairs: list[Pair]


def prepared_sets(data: Mixture, split: str) -> list[HeldOut]:
    return [HeldOut("", (part.source, part.target), part.held_out(split)) for part in data.parts]


def sets_at(path: str, name: str, directions: list[LanguagePair], options: PrepareOptions) -> list[HeldOut]:
    """The text at a path, in each of the directions whose languages it holds."""
    texts: dict[LanguagePair, ParallelText] = {}
    error = None
    for source, target in directions:
        if (target, source) in texts:  # a table with no header has its columns in the first direction's order
            continue
        try:
            (texts[source, target],) = texts_in([path], (source, target), options, f"The set {name or path}")
        except MissingLanguageError as missing:
            error = missing
    if not texts:
        raise InputError(str(error))
    require_named_languages(texts.items())
    pairs = {}
    for (source, target), text in texts.items():
        pairs[source, target] = read_held_out(text, (source, target))
        pairs[target, source] = [(right, left) for left, right in pairs[source, target]]
    return [HeldOut(name, languages, pairs[languages]) for languages in directions if languages in pairs]


class ValidationSets:
    def __init__(
        self, sets: list[HeldOut], model: LoadedModel, search: SearchSettings, settings: TrainSettings
    ) -> None:
        directions = {(entry.source, entry.target): entry for entry in model.directions.entries}
        self._has_several_directions = len(directions) > 1
        self._validators = [
            (one, Validator(one.pairs, model, directions[one.languages], search, settings)) for one in sets
        ]
        self.tokens = sum(validator.tokens for _, validator in self._validators)

    def __call__(
        self, model: LoadedModel, module: Model, world: World, interrupted: Callable[[], bool]
    ) -> Validation | None:
        """The main set's scores, as means over its directions, and then others such as `news/de-en/bleu`."""
        main = defaultdict(list)
        details = {}
        samples = []
        for held_out, validator in self._validators:
            result = validator(model, module, world, interrupted)
            if result is None:
                return None
            samples += result.samples
            direction = "-".join(held_out.languages) if self._has_several_directions else ""
            label = "/".join(filter(None, (held_out.name, direction)))
            for metric, score in result.scores.items():
                if not held_out.name:
                    main[metric].append(score)
                if label:
                    details[f"{label}/{metric}"] = score
        means = {metric: statistics.fmean(scores) for metric, scores in main.items()}
        return Validation(means | details, samples)
