"""Running the search that the options ask for, and reporting its hypotheses."""

import functools
from collections.abc import Iterator, Sequence

from nmtkit.decoding.decoder import Decoder
from nmtkit.scoring.base import Metric
from nmtkit.search.request import Hypothesis, Request
from nmtkit.text.checks import Finding
from nmtkit.translation.protocol import Output
from nmtkit.vocab import Subwords

_CUT_OFF = Finding("cut off", "the translation reached the length limit, and was cut off.")


@functools.lru_cache(maxsize=8)
def _mbr_metric(name: str, model: str | None, language: str) -> Metric:
    from nmtkit.metrics.registry import MetricOptions, find_metric  # it reads every package's entry points

    return find_metric(name, MetricOptions(language, model=model))


def search(decoder: Decoder, requests: Sequence[Request]) -> Iterator[list[Hypothesis]]:
    """Each request's hypotheses, in the order in which they are listed. It is run once for each sample."""
    results = iter(
        decoder.decode(
            [
                request._replace(sample_key=(*request.sample_key, sample))
                if request.options.sample_count
                else request
                for request in requests
                for sample in range(request.options.sample_count or 1)
            ]
        )
    )
    for request in requests:
        options = request.options
        if not options.sample_count:
            yield next(results)
            continue
        samples = [next(results)[0] for _ in range(options.sample_count)]
        if options.mbr:
            candidates = [decoder.target_subwords.decode(sample.tokens) for sample in samples]
            metric = _mbr_metric(options.metric or "chrf", options.metric_model, decoder.direction.target)
            agreement = metric.utilities(decoder.source_subwords.decode(request.source), candidates)
            samples = [samples[index] for index in (-agreement).argsort(kind="stable")]
        yield samples[: options.n_best]


def as_output(text: str, parts: Sequence[Hypothesis], subwords: Subwords) -> Output:
    """The output for a text that is made of these hypotheses."""
    return Output(
        text,
        warnings=[_CUT_OFF] if any(part.finish_reason == "length" for part in parts) else [],
        score=sum((part.score for part in parts), 0.0),
        log_prob=sum((part.log_prob for part in parts), 0.0),
        tokens=[subwords.pieces[token] for part in parts for token in part.tokens],
    )
