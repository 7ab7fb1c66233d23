"""What every metric does. `score`, validation, significance tests, MBR and `clean` use nothing else."""

import statistics
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nmtkit.errors import InputError
from nmtkit.system.unicode import fold_no_break_spaces, normalize

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

_RESAMPLES = 1000
_SEED = 12345  # these two are sacreBLEU's


@dataclass(frozen=True)
class Score:
    score: float
    signature: str
    summary: str
    details: dict[str, Any]

    def with_interval(self, signature: str, figures: dict[str, float], digits: int) -> "Score":
        """The figures are `mean`, `ci`, and for all systems but the first `p_value`."""
        summary = f"{self.summary}  95% interval {figures['mean']:.{digits}f} ± {figures['ci']:.{digits}f}"
        summary += f"  p = {figures['p_value']:.4f}" if "p_value" in figures else ""
        return Score(self.score, signature, summary, self.details | figures)


class Batch(NamedTuple):
    """Some translations, with what they are judged by."""

    hypotheses: Sequence[str]
    references: Sequence[Sequence[str]] = ()
    """Sets of references. Each has one for every hypothesis."""
    sources: Sequence[str] | None = None

    def prepared(self, prepare: Callable[[str], str]) -> "Batch":
        for others in self.references:
            if len(others) != len(self.hypotheses):  # sacreBLEU would score the lines that happen to pair up
                raise InputError(
                    f"There are {len(self.hypotheses):,} hypotheses for {len(others):,} references."
                )
        return self._changed(lambda lines: list(map(prepare, lines)))

    def at(self, indices: Sequence[int]) -> "Batch":
        return self._changed(lambda lines: [lines[index] for index in indices])

    def _changed(self, change: Callable[[Sequence[str]], list[str]]) -> "Batch":
        sources = None if self.sources is None else change(self.sources)
        return Batch(change(self.hypotheses), list(map(change, self.references)), sources)

    @classmethod
    def joined(cls, batches: Sequence["Batch"]) -> "Batch":
        sets = zip(*(batch.references for batch in batches), strict=True)
        return cls(
            [line for batch in batches for line in batch.hypotheses],
            [[line for lines in parts for line in lines] for parts in sets],
            None
            if batches[0].sources is None
            else [line for batch in batches for line in batch.sources or ()],
        )


def normalize_for_scoring(line: str) -> str:
    """Normalize a line so that no score depends on which kind of space it has."""
    return fold_no_break_spaces(normalize(line))


def mean_of(scores: Floats) -> Callable[[Indices], float]:
    return lambda indices: float(scores[indices].mean())


class Metric(ABC):
    """A subclass needs only `segment_scores` and a `signature`. A corpus then scores their mean."""

    name: str
    higher_is_better = True

    @property
    @abstractmethod
    def signature(self) -> str: ...

    @property
    def reads_sources(self) -> bool:
        return False

    @property
    def reads_references(self) -> bool:
        return True

    @abstractmethod
    def segment_scores(self, batch: Batch) -> Floats: ...

    def load(self) -> None:  # noqa: B027
        """Get any model now, so that a failure does not wait for the first score."""

    def _score(self, value: float) -> Score:
        return Score(value, self.signature, f"{self.name} = {value:.4f}", {})

    def corpus_score(self, batch: Batch) -> Score:
        return self._score(statistics.fmean(self.segment_scores(batch)))

    def system_scores(self, systems: Sequence[Batch]) -> Floats:
        """[systems, segments]. They are scored together, since they have much text in common."""
        return self.segment_scores(Batch.joined(systems)).reshape(len(systems), -1)

    def _resamplers(self, systems: Sequence[Batch]) -> list[Callable[[Indices], float]]:
        """For each system, a function that gives the corpus score of some of its segments."""
        return list(map(mean_of, self.system_scores(systems)))

    def bootstrap(self, systems: Sequence[Batch]) -> list[Score]:
        """Each system's score with its 95% interval and, after the first, its p-value against the first.

        This is the paired bootstrap of Koehn (2004), with the interval and the p-value as sacreBLEU has them.
        """
        count = len(systems[0].hypotheses)
        resamplers = self._resamplers(systems)
        scores = [resample(np.arange(count)) for resample in resamplers]
        rng = np.random.default_rng(_SEED)
        draws = (rng.choice(count, count) for _ in range(_RESAMPLES))
        samples = np.array([[resample(indices) for resample in resamplers] for indices in draws]).T
        results = []
        for number, (score, own) in enumerate(zip(scores, samples, strict=True)):
            low, high = np.sort(own)[[_RESAMPLES // 40, -1 - _RESAMPLES // 40]]
            figures = {"mean": float(own.mean()), "ci": float(high - low) / 2}
            if number:
                gaps = np.abs(own - samples[0])
                by_chance = np.count_nonzero(gaps - gaps.mean() >= abs(score - scores[0]))
                figures["p_value"] = (int(by_chance) + 1) / (_RESAMPLES + 1)
            signature = f"bs:{_RESAMPLES}|seed:{_SEED}|{self.signature}"
            results.append(self._score(score).with_interval(signature, figures, 4))
        return results

    def utilities(self, source: str, candidates: Sequence[str]) -> Floats:
        """For MBR: each candidate's mean score with all of them as references. Higher is better.

        A metric that reads no reference just scores each candidate.
        """
        counts = Counter(candidates)
        others = list(counts) if self.reads_references else [""]
        hypotheses = [text for text in counts for _ in others]
        references = [others * len(counts)] if self.reads_references else []
        scores = self.segment_scores(Batch(hypotheses, references, [source] * len(hypotheses)))
        weights = [counts[text] for text in others] if self.reads_references else None
        means = dict(zip(counts, np.average(scores.reshape(len(counts), -1), 1, weights), strict=True))
        sign = 1 if self.higher_is_better else -1
        return np.array([sign * means[text] for text in candidates])
