"""Validating on several sets and in several directions, with the means that choose the best checkpoint."""

import statistics
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from nmtkit.data.dataset.mixture import LanguagePair, Mixture
from nmtkit.data.options import PrepareOptions
from nmtkit.data.pairs import Pair, ParallelText, read_held_out
from nmtkit.errors import InputError, MissingLanguageError
from nmtkit.models.base import Model
from nmtkit.recipe.schema import TrainSettings
from nmtkit.recipe.texts import require_named_languages, texts_in
from nmtkit.store.model import LoadedModel
from nmtkit.store.search_settings import SearchSettings
from nmtkit.training.distributed.world import World
from nmtkit.training.validation.validator import Validation, Validator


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
    """Each set has a label, such as `news/de-en`. That of a model's only main set is empty."""

    def __init__(
        self, sets: list[HeldOut], model: LoadedModel, search: SearchSettings, settings: TrainSettings
    ) -> None:
        directions = {(entry.source, entry.target): entry for entry in model.directions.entries}
        self.validators: dict[str, Validator] = {}
        self._main_labels = []
        for name, languages, pairs in sets:
            direction = "-".join(languages) if len(directions) > 1 else ""
            label = "/".join(filter(None, (name, direction)))
            self.validators[label] = Validator(pairs, model, directions[languages], search, settings)
            if not name:
                self._main_labels.append(label)
        self.tokens = sum(validator.tokens for validator in self.validators.values())

    def __call__(
        self, model: LoadedModel, module: Model, world: World, interrupted: Callable[[], bool]
    ) -> Validation | None:
        """The main set's scores, as means over its directions, and then others such as `news/de-en/bleu`."""
        main = defaultdict(list)
        details = {}
        samples = []
        outputs = {}
        for label, validator in self.validators.items():
            result = validator(model, module, world, interrupted)
            if result is None:
                return None
            samples += result.samples
            outputs[label] = result.outputs.get("", [])
            for metric, score in result.scores.items():
                if label in self._main_labels:
                    main[metric].append(score)
                if label:
                    details[f"{label}/{metric}"] = score
        means = {metric: statistics.fmean(scores) for metric, scores in main.items()}
        return Validation(means | details, samples, outputs)


def by_label(scores: dict[str, float]) -> dict[str, dict[str, float]]:
    """Group scores such as `news/de-en/bleu` by the label of their set."""
    groups: dict[str, dict[str, float]] = defaultdict(dict)
    for key, value in scores.items():
        label, _, name = key.rpartition("/")
        groups[label][name] = value
    return groups
