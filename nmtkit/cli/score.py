"""`nmtkit score`: its options, and which of them go together. score_kinds.py does the scoring."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nmtkit.cli.common import Device, Encoding, Langs, Threads
from nmtkit.cli.score_kinds import Report, score_brackets, score_text, score_under_model
from nmtkit.errors import InputError
from nmtkit.formats.files import STDIN


def score(
    references: Annotated[
        list[Path],
        Argument(
            metavar="REFERENCE...",
            help="One file for each set of references. With --model, the text to score.",
        ),
    ],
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
            help="bleu, spbleu, chrf, chrf++, ter, paper-bleu, brackets for trees, or a metric that "
            "another package adds. Repeatable. Default: bleu.",
        ),
    ] = None,
    lang: Annotated[
        str | None,
        Option(metavar="CODE", help="The references' language, which decides how they are tokenized."),
    ] = None,
    lowercase: Annotated[bool, Option("--lowercase", help="Ignore case.")] = False,
    tokenize: Annotated[
        str | None,
        Option(metavar="NAME", help="sacreBLEU's tokenizer for bleu, such as 13a, intl, char or none."),
    ] = None,
    spm_model: Annotated[
        str | None,
        Option(metavar="FILE", help="For spbleu: a SentencePiece model, or flores101. Default: flores200."),
    ] = None,
    params: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="For brackets: an EVALB parameter file. Default: the settings of COLLINS.prm.",
        ),
    ] = None,
    reference_tags: Annotated[
        bool,
        Option(
            "--reference-tags",
            help="For brackets: use the references' tags to decide which words are punctuation.",
        ),
    ] = False,
    model: Annotated[
        list[str] | None,
        Option(metavar="DIR", help="Print this model's perplexity on the text. Repeat it for an ensemble."),
    ] = None,
    langs: Langs = None,
    source: Annotated[
        Path | None,
        Option(metavar="FILE", help="The source sentences, for a --model or a metric that reads them."),
    ] = None,
    column: Annotated[
        str | None, Option(metavar="NAME", help="With --model: the column of a CSV that holds the text.")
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
    encoding: Encoding = None,
    device: Device = None,
    threads: Threads = None,
) -> None:
    """Score translations or trees against references, or measure a model's perplexity."""
    names = list(dict.fromkeys(map(str.lower, metric or [])))
    report = Report(per_line, as_json)
    systems = hyp or [STDIN]
    resampling: dict[str, object] = {"--confidence": confidence, "A second --hyp": systems[1:]}
    for_text = {"--lang": lang, "--lowercase": lowercase, "--tokenize": tokenize} | resampling
    for_trees: dict[str, object] = {"--params": params, "--reference-tags": reference_tags}
    for_model: dict[str, object] = {
        "--column": column,
        "--device": device,
        "--langs": langs,
    }
    if "spbleu" not in names:
        _refuse_unused({"--spm-model": spm_model}, "without --metric spbleu")
    if model:
        others: dict[str, object] = {"--hyp": hyp, "--metric": names not in ([], ["perplexity"])}
        _refuse_unused(others | for_text | for_trees, "with --model")
        if source:
            _refuse_unused({"--column": column, "A second reference": references[1:]}, "with --source")
        score_under_model(model, langs, source, references, column, encoding, device, threads, report)
    elif "brackets" in names:
        others = {"Another --metric": names[1:], "A second reference": references[1:], "--source": source}
        _refuse_unused(for_text | for_model | others, "with --metric brackets")
        score_brackets(references[0], systems[0], params, reference_tags, encoding, report)
    else:
        _refuse_unused(for_trees, "without --metric brackets")
        _refuse_unused(for_model | {"--metric perplexity": "perplexity" in names}, "without --model")
        _refuse_unused(resampling if per_line else {}, "with --per-line")
        options = {"language": lang, "lowercase": lowercase, "tokenize": tokenize, "spm_model": spm_model}
        score_text(references, systems, source, names or ["bleu"], options, confidence, encoding, report)


def _refuse_unused(options: dict[str, object], circumstance: str) -> None:
    """Raise an error if any of these options was given, because it would have no effect."""
    for name, value in options.items():
        if value:
            raise InputError(f"{name} has no use {circumstance}.")
