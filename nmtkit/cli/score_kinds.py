"""The three kinds of `nmtkit score` (text metrics, bracket F1, perplexity), and how results are printed."""

import itertools
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from nmtkit.errors import InputError
from nmtkit.formats.files import display_name
from nmtkit.formats.lines import read_lines
from nmtkit.system.log import logger, printable
from nmtkit.system.stdout import print_lines
from nmtkit.translation.options import TranslateOptions

if TYPE_CHECKING:
    from nmtkit.scoring.metrics import Score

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


def _empty_file_error(path: Path) -> InputError:
    return InputError(f"{display_name(path)} is empty, so there is nothing to score.")


def score_text(
    references: list[Path],
    hyps: list[Path],
    source: Path | None,
    metrics: list[str],
    options: dict[str, Any],
    confidence: bool,
    encoding: str | None,
    report: Report,
) -> None:
    from nmtkit.formats.corpus.sgml import read_together
    from nmtkit.scoring.registry import make_scorer
    from nmtkit.scoring.sanity_checks import require_plain_text, warn_of_subwords
    from nmtkit.scoring.tokenizers import refuse_contradicted_language, refuse_country_code

    if options["language"]:
        refuse_country_code(options["language"])
    paths = [*references, *hyps]
    files = [list(map(list, sets)) for sets in read_together([*paths, source] if source else paths, encoding)]
    sources = files.pop()[0] if source else None
    require_plain_text({display_name(path): sets[0] for path, sets in zip(paths, files, strict=True)})
    reference_sets = [lines for sets in files[: len(references)] for lines in sets]
    systems = [sets[0] for sets in files[len(references) :]]
    for hyp, hypotheses in zip(hyps, systems, strict=True):
        for path, sets in zip(references, files, strict=False):
            if len(sets[0]) != len(hypotheses):
                raise InputError(
                    f"{display_name(hyp)} has {len(hypotheses):,} lines but {display_name(path)} has "
                    f"{len(sets[0]):,}. Each reference needs one hypothesis."
                )
    if source and sources is not None and len(sources) != len(systems[0]):
        raise InputError(
            f"{display_name(source)} has {len(sources):,} lines but {display_name(hyps[0])} has "
            f"{len(systems[0]):,}. Each hypothesis needs its source."
        )
    if not systems[0]:
        raise _empty_file_error(references[0])
    if options["language"] and not options["tokenize"]:
        refuse_contradicted_language(options["language"], reference_sets[0])
    for hypotheses in systems:
        warn_of_subwords(hypotheses)

    for hyp, hypotheses in zip(hyps[1:], systems[1:], strict=True):
        if hypotheses == systems[0]:
            logger.warning(
                f"{display_name(hyp)} is the same as {display_name(hyps[0])}, so its p-value means nothing."
            )

    scorers = {
        name: make_scorer(name, reference_sets, sources, by_line=report.per_line, **options)
        for name in metrics
    }
    if source and not any(scorer.reads_sources for scorer in scorers.values()):
        raise InputError("--source has no use without --model, or a metric that reads it.")
    if report.per_line:
        columns = [map(float, scorer.lines(systems[0])) for scorer in scorers.values()]
        report.print_line_scores(dict(zip(metrics, row, strict=True)) for row in zip(*columns, strict=True))
    elif confidence or systems[1:]:
        report.print_corpus_scores(
            {name: scorer.bootstrap(systems) for name, scorer in scorers.items()},
            list(map(display_name, hyps)),
        )
    else:
        report.print_corpus_scores({name: [scorer(systems[0])] for name, scorer in scorers.items()})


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
    from nmtkit.scoring.metrics import Score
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
        raise _empty_file_error(paths[0])
    value = perplexity(total.nll, total.tokens)
    subwords = decoder.target_subwords
    signature = f"vocabulary:{subwords.kind}-{len(subwords)}-{subwords.hash[:8]}"
    summary = f"perplexity = {value:.2f} ({total.tokens:,} tokens, {total.unknown:,} unknown)"
    report.print_corpus_scores({"perplexity": [Score(value, signature, summary, total._asdict())]})
