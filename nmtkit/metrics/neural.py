"""What the neural metrics have in common."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nmtkit.metrics.encoder import Settings
from nmtkit.scoring.base import Batch, Floats, Metric
from nmtkit.system.log import progress

_CASES_AT_ONCE = 1000  # this bounds the memory that their states take


class Case(NamedTuple):
    """One segment to score. What the metric does not read is empty."""

    source: str
    references: tuple[str, ...]
    hypothesis: str


class NeuralMetric(Metric):
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._latest: dict[Case, float] = {}
        """The scores of the last call, which a report asks for again."""

    @abstractmethod
    def _scores(self, cases: Sequence[Case]) -> list[float]: ...

    @abstractmethod
    def _describe(self) -> str:
        """Its model, and its settings, for the signature. This loads the model."""

    @property
    def signature(self) -> str:
        return f"case:{'lc' if self._settings.lowercase else 'mixed'}|{self._describe()}"

    def load(self) -> None:
        self._describe()

    def segment_scores(self, batch: Batch) -> Floats:
        hypotheses, references, sources = batch.prepared(self._settings.prepare)
        cases = [
            Case(
                sources[index] if sources and self.reads_sources else "",
                tuple(lines[index] for lines in references if self.reads_references),
                hypothesis,
            )
            for index, hypothesis in enumerate(hypotheses)
        ]
        # In this order, the cases that share a source or a reference come together.
        scores = dict(self._latest)
        distinct = sorted(set(cases) - scores.keys())
        with progress(self.name, len(distinct)) as show:
            for start in range(0, len(distinct), _CASES_AT_ONCE):
                some = distinct[start : start + _CASES_AT_ONCE]
                scores.update(zip(some, self._scores(some), strict=True))
                show(start + len(some), f"{start + len(some):,} segments")
        self._latest = {case: scores[case] for case in cases}
        return np.array([scores[case] for case in cases])
