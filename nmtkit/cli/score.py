"""`nmtkit score`: its options, and which of them go together. score_kinds.py does the scoring."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from nmtkit.cli.common import Device, Encoding, Force, Threads, as_flag, with_flags
from nmtkit.cli.score_kinds import Report, score_brackets, score_text, score_under_model
from nmtkit.errors import InputError
from nmtkit.formats.files import STDIN
from nmtkit.system.outputs import check_report
from nmtkit.translation.options import FLAGS, Flag, TranslateOptions

_FOR_TEXT = {
    "lang": Flag(str, "CODE", "The references' language, which decides how they are tokenized."),
    "lowercase": Flag(bool, None, "Ignore case.", False),
    "tokenize": Flag(str, "NAME", "sacreBLEU's tokenizer for bleu, such as 13a, intl, char or none."),
    "spm_model": Flag(str, "FILE", "For spbleu: a SentencePiece model, or flores101. Default: flores200."),
}
_FOR_NEURAL = {
    "metric_model": FLAGS["metric_model"],
    "precision": Flag(
        str,
        "P",
        "A neural metric's: fp32, int8 (on a CPU), bf16 or fp16. Default: the fastest that is sound.",
    ),
}
_FOR_TREES = {
    "params": Flag(str, "FILE", "For brackets: an EVALB parameter file. Default: that of COLLINS.prm."),
    "reference_tags": Flag(bool, None, "For brackets: the references' tags say what is punctuation.", False),
}
_FOR_MODEL = {
    "column": Flag(str, "NAME", "With --model: the column of a CSV that holds the text."),
    "langs": FLAGS["langs"],
}


@with_flags(_FOR_TEXT | _FOR_NEURAL | _FOR_TREES | _FOR_MODEL)
def score(
    references: Annotated[
        list[Path] | None,
        Argument(
            metavar="[REFERENCE]...",
            help="One file for each set of references, unless the metric needs none. "
            "With --model, the text to score.",
        ),
    ] = None,
    hyp: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE",
            help="The system output to score. Default: standard input. "
            "Repeat it to test whether each system differs significantly from the first.",
        ),
    ] = None,
    metric: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="bleu, spbleu, chrf, chrf++, ter, paper-bleu, comet, bertscore, similarity, "
            "brackets for trees, or a metric that another package adds. Repeatable. Default: bleu.",
        ),
    ] = None,
    model: Annotated[
        list[str] | None,
        Option(metavar="DIR", help="Print this model's perplexity on the text. Repeat it for an ensemble."),
    ] = None,
    source: Annotated[
        Path | None,
        Option(metavar="FILE", help="The source sentences, for a --model or a metric that reads them."),
    ] = None,
    per_line: Annotated[
        bool, Option("--per-line", help="Print each line's score or, with --model, its log-probability.")
    ] = False,
    confidence: Annotated[
        bool, Option("--confidence", help="Add a 95% bootstrap confidence interval.")
    ] = False,
    as_json: Annotated[
        bool, Option("--json", help="Print one JSON object, keyed by metric, with unrounded scores.")
    ] = False,
    page: Annotated[
        Path | None,
        Option("--report", metavar="FILE.html", help="Write a page that compares two or more systems."),
    ] = None,
    force: Force = False,
    device: Device = None,
    encoding: Encoding = None,
    threads: Threads = None,
    **flags: Any,
) -> None:
    """Score translations or trees against references, or measure a model's perplexity."""
    names = list(dict.fromkeys(map(str.lower, metric or [])))
    report = Report(per_line, as_json)
    systems = hyp or [STDIN]
    resampling: dict[str, object] = {"--confidence": confidence, "A second --hyp": systems[1:]}
    for_text, for_neural, for_trees, for_model = (
        {as_flag(name): flags[name] for name in group}
        for group in (_FOR_TEXT, _FOR_NEURAL, _FOR_TREES, _FOR_MODEL)
    )
    for_text |= resampling | for_neural | {"--report": page}
    references = references or []
    if not references and (model or "brackets" in names or not source):
        raise InputError("Name a file of references. Or give --source, for a metric that needs no reference.")
    if "spbleu" not in names:
        _refuse_unused({"--spm-model": flags["spm_model"]}, "without --metric spbleu")
    if model:
        others: dict[str, object] = {"--hyp": hyp, "--metric": names not in ([], ["perplexity"])}
        _refuse_unused(others | for_text | for_trees, "with --model")
        if source:
            _refuse_unused(
                {"--column": flags["column"], "A second reference": references[1:]}, "with --source"
            )
        options = TranslateOptions(langs=flags["langs"], device=device, threads=threads, encoding=encoding)
        score_under_model(model, options, source, references, flags["column"], report)
    elif "brackets" in names:
        others = {"Another --metric": names[1:], "A second reference": references[1:], "--source": source}
        _refuse_unused(for_text | for_model | others | {"--device": device}, "with --metric brackets")
        score_brackets(references[0], systems[0], flags["params"], flags["reference_tags"], encoding, report)
    else:
        _refuse_unused(for_trees, "without --metric brackets")
        _refuse_unused(for_model | {"--metric perplexity": "perplexity" in names}, "without --model")
        _refuse_unused(resampling if per_line else {}, "with --per-line")
        from nmtkit.metrics.registry import NEURAL_METRICS, MetricOptions, require_one_neural_metric
        from nmtkit.scoring.files import ScoredFiles

        if not set(names) & set(NEURAL_METRICS):
            _refuse_unused(for_neural | {"--device": device}, "without a neural metric")
        require_one_neural_metric(names, flags["metric_model"])
        files = ScoredFiles(references, systems, source, encoding)
        if page:
            if not systems[1:]:
                raise InputError("--report compares systems, so it needs --hyp at least twice.")
            check_report(page, (".html", ".htm"), files.paths, force=force)
        settings = MetricOptions(
            language=flags["lang"],
            lowercase=flags["lowercase"],
            tokenize=flags["tokenize"],
            spm_model=flags["spm_model"],
            model=flags["metric_model"],
            precision=flags["precision"],
            device=device,
            threads=threads,
        )
        score_text(files, names or ["bleu"], settings, confidence, page, report)


def _refuse_unused(options: dict[str, object], circumstance: str) -> None:
    """Raise an error if any of these options was given, because it would have no effect."""
    for name, value in options.items():
        if value:
            raise InputError(f"{name} has no use {circumstance}.")
