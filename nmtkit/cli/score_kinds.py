"""The three kinds of `nmtkit score` (text metrics, bracket F1, perplexity), and how results are printed."""

import itertools
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from nmtkit.errors import InputError
from nmtkit.formats.files import display_name
from nmtkit.formats.lines import read_lines
from nmtkit.system.log import logger, printable
from nmtkit.system.stdout import print_lines
from nmtkit.translation.options import TranslateOptions

if TYPE_CHECKING:
    from nmtkit.metrics.registry import MetricOptions
    from nmtkit.scoring.base import Batch, Metric, Score
    from nmtkit.scoring.files import ScoredFiles

_LINES_AT_ONCE = 2000


class Report(NamedTuple):
    """Prints scores in the format that the user chose."""

    per_line: bool
    as_json: bool

    def print_corpus_scores(
        self, scores: Mapping[str, Sequence["Score"]], systems: Sequence[str] = ("",)
    ) -> None:
        """Print each system's score for each metric."""
        objects = {}
        lines = []
        width = max(map(len, systems))
        for metric, row in scores.items():
            each = [{"score": one.score, "signature": one.signature, **one.details} for one in row]
            objects[metric] = each[0]
            if len(row) == 1:
                lines.append(f"{row[0].summary}  {row[0].signature}")
                continue
            objects[metric] = each[0] | {
                "systems": [{"name": name} | one for name, one in zip(systems, each, strict=True)]
            }
            lines += [
                printable(f"{name:{width}}  {one.summary}").replace("\n", " ")
                for name, one in zip(systems, row, strict=True)
            ]
            lines.append(row[0].signature)
        print_lines([json.dumps(objects)] if self.as_json else lines)

    def print_line_scores(self, rows: Iterable[Mapping[str, float]]) -> None:
        """Print one line for each row of scores. Only JSON includes the token counts."""
        printed = (
            json.dumps({"line": number, **row})
            if self.as_json
            else "\t".join(f"{value:.6f}" for value in row.values() if isinstance(value, float))
            for number, row in enumerate(rows, 1)
        )
        while block := list(itertools.islice(printed, _LINES_AT_ONCE)):
            print_lines(block)


def score_text(
    files: "ScoredFiles",
    names: list[str],
    options: "MetricOptions",
    confidence: bool,
    page: Path | None,
    report: Report,
) -> None:
    from nmtkit.metrics.registry import find_metric
    from nmtkit.scoring.tokenizers import refuse_contradicted_language, refuse_country_code

    if options.language:
        refuse_country_code(options.language)
    systems = files.read()
    first = systems[0]
    sample = first.references[0] if first.references else None
    if options.language and sample and not options.tokenize:
        refuse_contradicted_language(options.language, sample)
    metrics = {name: find_metric(name, options, sample) for name in names}
    _require_what_is_read(metrics, first, has_page=bool(page))
    labels = list(map(display_name, files.hypotheses))
    if report.per_line:
        columns = [metric.segment_scores(first).tolist() for metric in metrics.values()]
        report.print_line_scores(dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True))
    elif confidence or systems[1:]:
        scores = {name: metric.bootstrap(systems) for name, metric in metrics.items()}
        report.print_corpus_scores(scores, labels)
        if page:
            from nmtkit.reports.systems import write_comparison

            write_comparison(page, labels, systems, scores, metrics[names[0]])
    else:
        report.print_corpus_scores({name: [metric.corpus_score(first)] for name, metric in metrics.items()})


def _require_what_is_read(metrics: Mapping[str, "Metric"], batch: "Batch", *, has_page: bool) -> None:
    for name, metric in metrics.items():
        if metric.reads_sources and batch.sources is None:
            raise InputError(f"The metric {name} needs the source sentences. Give them with --source.")
        if metric.reads_references and not batch.references:
            raise InputError(
                f"The metric {name} needs a file of references. Without one, use --metric similarity."
            )
    if batch.sources and not (has_page or any(metric.reads_sources for metric in metrics.values())):
        raise InputError("--source has no use without --model, or a metric that reads it.")
    if batch.references and not any(metric.reads_references for metric in metrics.values()):
        logger.warning(
            "No metric reads the references. The translations are those of --hyp, or standard input."
        )


def score_brackets(
    reference: Path, hyp: Path, params: str | None, reference_tags: bool, encoding: str | None, report: Report
) -> None:
    from nmtkit.formats.corpus.trees import read_trees
    from nmtkit.scoring import brackets
    from nmtkit.scoring.evalb_params import COLLINS, parse_params

    rules = parse_params(read_lines(Path(params)), params) if params else COLLINS
    names = display_name(reference), display_name(hyp)
    pairs = brackets.pair_trees(read_trees(reference, encoding), read_trees(hyp, encoding), names)
    if report.per_line:
        report.print_line_scores(
            {"brackets": f1} for f1 in brackets.f1_by_tree(pairs, rules, reference_tags=reference_tags)
        )
    else:
        report.print_corpus_scores(
            {"brackets": [brackets.score_brackets(pairs, rules, reference_tags=reference_tags)]}
        )


def score_under_model(
    models: list[str],
    options: TranslateOptions,
    source: Path | None,
    paths: list[Path],
    column: str | None,
    report: Report,
) -> None:
    from nmtkit.convert.resolve import resolve_model
    from nmtkit.data.pairs import read_sides
    from nmtkit.decoding.decoder import Decoder
    from nmtkit.decoding.runtime import Runtime
    from nmtkit.formats.corpus.tables.texts import read_texts
    from nmtkit.scoring.base import Score
    from nmtkit.translation.seq2seq.likelihood import Likelihood, likelihoods, perplexity

    runtime = Runtime(options.device, threads=options.threads, owns_process=True)
    decoder = Decoder.load(list(map(resolve_model, models)), runtime).in_direction(options.langs)
    if source and not decoder.task.has_source:
        raise InputError(f"{models[0]} is a language model, so --source has no use.")
    if not source and decoder.task.has_source:
        raise InputError(f"{models[0]} is not a language model. Give the text that it reads as --source.")
    pairs = (
        read_sides((source, paths[0]), (display_name(source), display_name(paths[0])), options.encoding)
        if source
        else (("", text) for path in paths for text in read_texts(path, column, options.encoding))
    )
    found = likelihoods(decoder, pairs)
    if report.per_line:
        report.print_line_scores({"log_prob": 0.0 - one.nll, "tokens": one.tokens} for one in found)
        return
    total = Likelihood(0.0, 0, 0)
    for one in found:
        total = Likelihood(total.nll + one.nll, total.tokens + one.tokens, total.unknown + one.unknown)
    if not total.tokens:
        raise InputError(f"{display_name(paths[0])} is empty, so there is nothing to score.")
    value = perplexity(total.nll, total.tokens)
    subwords = decoder.target_subwords
    signature = f"vocabulary:{subwords.kind}-{len(subwords)}-{subwords.hash[:8]}"
    summary = f"perplexity = {value:.2f} ({total.tokens:,} tokens, {total.unknown:,} unknown)"
    report.print_corpus_scores({"perplexity": [Score(value, signature, summary, total._asdict())]})
