import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nmtkit.cli.common import Encoding, print_lines
from nmtkit.errors import InputError


def score(
    references: Annotated[
        list[Path], Argument(metavar="REFERENCE...", help="One file for each set of references.")
    ],
    hyp: Annotated[
        Path, Option(metavar="FILE", help="The hypotheses. By default standard input.", show_default=False)
    ] = Path("-"),
    metric: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="bleu (the default), chrf, ter or paper-bleu. Repeatable."),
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
    as_json: Annotated[
        bool, Option("--json", help="Print one object, keyed by metric, with unrounded scores.")
    ] = False,
    encoding: Encoding = None,
) -> None:
    """Score translations against references."""
    from nmtkit.scoring.metrics import Scorer, warn_of_subwords
    from nmtkit.text.lines import display_name, read_lines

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
        for name in map(str.lower, metric or ["bleu"])
    }
    scores = {name: scorer(hypotheses) for name, scorer in scorers.items()}
    if as_json:
        objects = {
            name: {"score": one.score, "signature": one.signature, **one.details}
            for name, one in scores.items()
        }
        print_lines([json.dumps(objects)])
    else:
        print_lines(f"{one.summary}  {one.signature}" for one in scores.values())
