"""Another package's metric: a function of a whole corpus, which an entry point names."""

import inspect
import math
from collections.abc import Callable, Sequence
from importlib.metadata import EntryPoint

import numpy as np

from nmtkit.errors import InputError, NmtkitError
from nmtkit.scoring.base import Batch, Floats, Indices, Metric, Score, mean_of, normalize_for_scoring

ENTRY_POINT_GROUP = "nmtkit.metrics"


class PluginMetric(Metric):
    def __init__(self, entry: EntryPoint, *, lowercase: bool) -> None:
        self.name = entry.name.lower()
        try:
            self._function = entry.load()
        except (ImportError, AttributeError) as error:
            raise InputError(f"The metric {self.name} ({entry.value}) cannot be loaded: {error}.") from None
        if not callable(self._function):
            raise InputError(f"The metric {self.name} ({entry.value}) is not a function.")
        self.higher_is_better = bool(getattr(self._function, "higher_is_better", True))
        self._reads_sources = "sources" in inspect.signature(self._function).parameters
        self._lowercase = lowercase
        self._package = f"{entry.dist.name}-{entry.dist.version}" if entry.dist else entry.value

    @property
    def signature(self) -> str:
        return f"case:{'lc' if self._lowercase else 'mixed'}|package:{self._package}"

    @property
    def reads_sources(self) -> bool:
        return self._reads_sources

    def _prepared(self, batch: Batch) -> Batch:
        if batch.references[1:]:
            raise InputError(f"The metric {self.name} takes only one set of references.")
        return batch.prepared(lambda line: normalize_for_scoring(line.lower() if self._lowercase else line))

    def _call(self, batch: Batch) -> float:
        keywords = {"sources": batch.sources} if self.reads_sources else {}
        value = self._function(batch.hypotheses, batch.references[0], **keywords)
        if not hasattr(value, "__float__") or not math.isfinite(value):
            raise NmtkitError(f"The metric {self.name} returned {value!r:.80}, which is not a number.")
        return float(value)

    def corpus_score(self, batch: Batch) -> Score:
        return self._score(self._call(self._prepared(batch)))

    def segment_scores(self, batch: Batch) -> Floats:
        prepared = self._prepared(batch)
        return np.array([self._call(prepared.at([index])) for index in range(len(batch.hypotheses))])

    def _resamplers(self, systems: Sequence[Batch]) -> list[Callable[[Indices], float]]:
        return list(map(self._resampler, systems))

    def _resampler(self, batch: Batch) -> Callable[[Indices], float]:
        """A function that is not a mean over segments, such as an error rate, is called on each resample."""
        prepared = self._prepared(batch)
        whole = self._call(prepared)
        scores = self.segment_scores(batch)
        if math.isclose(scores.mean(), whole, rel_tol=1e-6):
            return mean_of(scores)
        return lambda indices: self._call(prepared.at(indices.tolist()))
