"""From a metric's name to the metric. Nothing that is slow to import is loaded unless it is asked for."""

import functools
from collections.abc import Iterable, Sequence
from importlib.metadata import entry_points
from typing import NamedTuple

from nmtkit.errors import InputError, needing_extra, option, suggest
from nmtkit.scoring.base import Metric
from nmtkit.scoring.plugins import ENTRY_POINT_GROUP, PluginMetric

SURFACE_METRICS = ("bleu", "spbleu", "chrf", "chrf++", "ter", "paper-bleu")
NEURAL_METRICS = ("comet", "bertscore", "similarity")
_SIMILARITY_LANGUAGES = frozenset(
    """ar bg ca cs da de el en es et fa fi fr gl gu he hi hr hu hy id it ja ka ko ku lt lv mk mn mr ms my
    nb nl pl pt ro ru sk sl sq sr sv th tr uk ur vi zh""".split()
)
"""Those that the default encoder was trained on (Reimers and Gurevych, 2020)."""


class MetricOptions(NamedTuple):
    """Each metric takes those that apply to it."""

    language: str | None = None
    lowercase: bool = False
    tokenize: str | None = None
    spm_model: str | None = None
    model: str | None = None
    precision: str | None = None
    device: str | None = None
    threads: int | None = None


_DEFAULTS = MetricOptions()


def find_metric(
    name: str, options: MetricOptions = _DEFAULTS, references: Sequence[str] | None = ()
) -> Metric:
    """The script of the `references` decides a tokenizer. None says that there will be none."""
    name = name.lower()
    if name in SURFACE_METRICS:
        from nmtkit.scoring.sacre import SacreMetric

        return SacreMetric(name, references or (), *options[:4])
    if name in NEURAL_METRICS:
        return _neural_metric(name, options._replace(language=None), has_references=references is not None)
    plugins = {entry.name.lower(): entry for entry in entry_points(group=ENTRY_POINT_GROUP)}
    if name not in plugins:
        raise InputError(
            f"There is no metric {name!r}. {suggest(name, [*SURFACE_METRICS, *NEURAL_METRICS, *plugins])}"
        )
    return PluginMetric(plugins[name], lowercase=options.lowercase)


def knows_languages(codes: Iterable[str]) -> bool:
    """Whether the default encoder of `similarity` does."""
    return _SIMILARITY_LANGUAGES.issuperset(codes)


def require_one_neural_metric(names: Sequence[str], model: str | None) -> None:
    if model and sum(name.lower() in NEURAL_METRICS for name in names) != 1:
        raise InputError(
            f"{option('metric_model')} needs exactly one of the metrics {', '.join(NEURAL_METRICS)}."
        )


@functools.lru_cache(maxsize=3)  # the sets of a validation, and the requests of a server, share the model
def _neural_metric(name: str, options: MetricOptions, *, has_references: bool) -> Metric:
    with needing_extra("metrics", f"The metric {name}"):
        from nmtkit.metrics.comet import Comet
        from nmtkit.metrics.encoder import Settings
        from nmtkit.metrics.matching import BertScore, Similarity

    settings = Settings(options.precision or "auto", options.device, options.threads, options.lowercase)
    if name == "comet":
        return Comet(options.model, settings, has_references=has_references)
    return (BertScore if name == "bertscore" else Similarity)(options.model, settings)
