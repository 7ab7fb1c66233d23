import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from nmtkit.cli.common import Device, Encoding, Threads, print_lines
from nmtkit.errors import InputError
from nmtkit.text.lines import STDIN, display_name, read_lines

if TYPE_CHECKING:
    from nmtkit.scoring.metrics import Score


def score(
    references: Annotated[
        list[Path],
        Argument(
            metavar="REFERENCE...", help="One file for each set of references, or a language model's text."
        ),
    ],
    hyp: Annotated[
        Path | None, Option(metavar="FILE", help="The hypotheses. By default standard input.")
    ] = None,
    metric: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="bleu (the default), chrf, ter or paper-bleu. Repeatable. Or brackets."),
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
    params: Annotated[
        Path | None,
        Option(metavar="FILE", help="For brackets: EVALB's parameters, if not those of COLLINS.prm."),
    ] = None,
    reference_tags: Annotated[
        bool,
        Option("--reference-tags", help="For brackets: let the references' tags say what is punctuation."),
    ] = False,
    model: Annotated[
        Path | None, Option(metavar="DIR", help="Give this language model's perplexity on the text.")
    ] = None,
    column: Annotated[
        str | None, Option(metavar="NAME", help="With --model: the column of a CSV that holds the text.")
    ] = None,
    as_json: Annotated[
        bool, Option("--json", help="Print one object, keyed by metric, with unrounded scores.")
    ] = False,
    encoding: Encoding = None,
    device: Device = None,
    threads: Threads = None,
) -> None:
    """Score translations or trees against references, or text under a language model."""
    names = list(dict.fromkeys(map(str.lower, metric or [])))
    for_text: dict[str, object] = {"--lang": lang, "--lowercase": lowercase, "--tokenize": tokenize}
    for_trees: dict[str, object] = {"--params": params, "--reference-tags": reference_tags}
    for_model: dict[str, object] = {"--column": column, "--device": device}
    if model:
        others: dict[str, object] = {"--hyp": hyp, "--metric": names not in ([], ["perplexity"])}
        _refuse_unused(for_text | for_trees | others, "with --model")
        scores = {"perplexity": _perplexity(model, references, column, encoding, device, threads)}
    elif "brackets" in names:
        others = {"Another --metric": names[1:], "A second reference": references[1:]}
        _refuse_unused(for_text | for_model | others, "with --metric brackets")
        scores = {"brackets": _brackets(references[0], hyp or STDIN, params, reference_tags, encoding)}
    else:
        _refuse_unused(for_trees, "without --metric brackets")
        _refuse_unused(for_model | {"--metric perplexity": "perplexity" in names}, "without --model")
        scores = _text_scores(
            references, hyp or STDIN, names or ["bleu"], lang, lowercase, tokenize, encoding
        )

    if as_json:
        objects = {
            name: {"score": one.score, "signature": one.signature, **one.details}
            for name, one in scores.items()
        }
        print_lines([json.dumps(objects)])
    else:
        print_lines(f"{one.summary}  {one.signature}" for one in scores.values())


def _refuse_unused(options: dict[str, object], circumstance: str) -> None:
    for name, value in options.items():
        if value:
            raise InputError(f"{name} has no use {circumstance}.")


def _text_scores(
    references: list[Path],
    hyp: Path,
    names: list[str],
    lang: str | None,
    lowercase: bool,
    tokenize: str | None,
    encoding: str | None,
) -> dict[str, "Score"]:
    from nmtkit.scoring.metrics import Scorer, warn_of_subwords

    reference_sets = [list(read_lines(path, encoding)) for path in references]
    hypotheses = list(read_lines(hyp, encoding))
    for path, lines in zip(references, reference_sets, strict=True):
        if len(lines) != len(hypotheses):
            raise InputError(
                f"{display_name(hyp)} has {len(hypotheses):,} lines but {display_name(path)} has "
                f"{len(lines):,}. Each reference needs one hypothesis."
            )
    if not hypotheses:
        raise InputError(f"{display_name(references[0])} is empty, so there is nothing to score.")
    warn_of_subwords(hypotheses)
    scorers = {
        name: Scorer(name, reference_sets, language=lang, lowercase=lowercase, tokenize=tokenize)
        for name in names
    }
    return {name: scorer(hypotheses) for name, scorer in scorers.items()}


def _brackets(
    reference: Path, hyp: Path, params: Path | None, reference_tags: bool, encoding: str | None
) -> "Score":
    from nmtkit.scoring.brackets import pair_trees, score_brackets
    from nmtkit.scoring.evalb_params import COLLINS, parse_params
    from nmtkit.text.trees import read_trees

    rules = parse_params(read_lines(params), str(params)) if params else COLLINS
    names = display_name(reference), display_name(hyp)
    pairs = pair_trees(read_trees(reference, encoding), read_trees(hyp, encoding), names)
    return score_brackets(pairs, rules, reference_tags=reference_tags)


def _perplexity(
    model: Path,
    paths: list[Path],
    column: str | None,
    encoding: str | None,
    device: str | None,
    threads: int | None,
) -> "Score":
    from nmtkit.checkpoint.locate import find_model
    from nmtkit.likelihood import perplexity, text_likelihood
    from nmtkit.nn.device import choose_device, tune_process
    from nmtkit.scoring.metrics import Score
    from nmtkit.text.tables import read_texts
    from nmtkit.translator import load_bundle

    tune_process(threads)
    bundle = load_bundle(find_model(model), choose_device(device), "fp32", with_source=False)
    found = text_likelihood(bundle, (text for path in paths for text in read_texts(path, column, encoding)))
    if not found.tokens:
        raise InputError(f"{display_name(paths[0])} is empty, so there is nothing to score.")
    value, subwords = perplexity(found.nll, found.tokens), bundle.target_subwords
    return Score(
        value,
        f"vocabulary:{subwords.kind}-{len(subwords)}-{subwords.hash[:8]}",
        f"perplexity = {value:.2f} ({found.tokens:,} tokens, {found.unknown:,} unknown)",
        found._asdict(),
    )
