"""Finding a metric by its name. Another package adds one through an entry point."""

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from importlib.metadata import EntryPoint, entry_points
from typing import Any, NamedTuple

from nmtkit.errors import InputError, NmtkitError, suggest
from nmtkit.scoring.metrics import METRICS, Score, Scorer, normalize_for_scoring, require_equal_counts

ENTRY_POINT_GROUP = "nmtkit.metrics"


class OutsideScorer:
    """Another package's metric with its references. It has the methods of a `Scorer`."""

    def __init__(
        self,
        entry: EntryPoint,
        references: Sequence[Sequence[str]],
        sources: Sequence[str] | None,
        lowercase: bool,
    ) -> None:
        self._name = entry.name.lower()
        try:
            self._function = entry.load()
        except (ImportError, AttributeError) as error:
            raise InputError(f"The metric {self._name} ({entry.value}) cannot be loaded: {error}.") from None
        if not callable(self._function):
            raise InputError(f"The metric {self._name} ({entry.value}) is not a function.")
        if references[1:]:
            raise InputError(f"The metric {self._name} takes only one set of references.")
        self.higher_is_better = bool(getattr(self._function, "higher_is_better", True))
        self.reads_sources = "sources" in inspect.signature(self._function).parameters
        if self.reads_sources and sources is None:
            raise InputError(f"The metric {self._name} needs the source sentences. Give them with --source.")
        self._lowercase = lowercase
        self._references = self._prepared(references[0])
        self._sources = self._prepared(sources or [])
        package = f"{entry.dist.name}-{entry.dist.version}" if entry.dist else entry.value
        self._signature = f"case:{'lc' if lowercase else 'mixed'}|package:{package}"

    def _prepared(self, lines: Sequence[str]) -> list[str]:
        return [normalize_for_scoring(line.lower() if self._lowercase else line) for line in lines]

    def _score(self, hypotheses: Sequence[str], lines: slice) -> float:
        require_equal_counts(hypotheses, self._references)
        keywords = {"sources": self._sources[lines]} if self.reads_sources else {}
        value = self._function(self._prepared(hypotheses[lines]), self._references[lines], **keywords)
        if not hasattr(value, "__float__") or not math.isfinite(value):
            raise NmtkitError(f"The metric {self._name} returned {value!r:.80}, which is not a number.")
        return float(value)

    def __call__(self, hypotheses: Sequence[str]) -> Score:
        value = self._score(hypotheses, slice(None))
        return Score(value, self._signature, f"{self._name} = {value:.4f}", {})

    def lines(self, hypotheses: Sequence[str]) -> list[float]:
        return [self._score(hypotheses, slice(index, index + 1)) for index in range(len(hypotheses))]

    def bootstrap(self, systems: Sequence[Sequence[str]]) -> list[Score]:
        raise InputError(f"The metric {self._name} has no significance test. Score one system at a time.")


def make_scorer(
    name: str, references: Sequence[Sequence[str]], sources: Sequence[str] | None = None, **options: Any
) -> Scorer | OutsideScorer:
    """A built-in or an outside metric with its references. The options are those of `Scorer`."""
    name = name.lower()
    if name in METRICS:
        return Scorer(name, references, **options)
    outside = {entry.name.lower(): entry for entry in entry_points(group=ENTRY_POINT_GROUP)}
    if name not in outside:
        raise InputError(f"There is no metric {name!r}. {suggest(name, [*METRICS, *outside])}")
    return OutsideScorer(outside[name], references, sources, options.get("lowercase", False))


class Metric(NamedTuple):
    score: Callable[[Sequence[str], Sequence[str]], float]
    """Takes the hypotheses and a reference for each."""
    higher_is_better: bool


def find_metric(
    name: str,
    *,
    language: str | None = None,
    lowercase: bool = False,
    tokenize: str | None = None,
    sources: Sequence[str] | None = None,
) -> Metric:
    """A metric for validation, which scores as `nmtkit score` does.

    An unknown name or a missing dependency is reported here, and not at the first score.
    """

    @functools.cache
    def scorer(references: tuple[str, ...]) -> Scorer | OutsideScorer:
        return make_scorer(
            name, [references], sources, language=language, lowercase=lowercase, tokenize=tokenize
        )

    def score(hypotheses: Sequence[str], references: Sequence[str]) -> float:
        return scorer(tuple(references))(hypotheses).score

    return Metric(score, scorer(()).higher_is_better)
