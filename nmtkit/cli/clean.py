"""`nmtkit clean`: remove the noise from parallel text, and score every pair."""

import math
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from nmtkit.cli.common import Device, Force, as_flag, with_flags
from nmtkit.cli.prepare import PREPARE_FLAGS
from nmtkit.errors import InputError, check_choice
from nmtkit.translation.options import TranslateOptions


@with_flags(PREPARE_FLAGS, "columns", "header", "encoding")
def clean(
    path: Annotated[
        str,
        Argument(metavar="PATH", help="Parallel text, in any format that `nmtkit prepare --train` takes."),
    ],
    langs: Annotated[str, Option(metavar="A-B", help="Its two languages, such as en-de.")],
    out: Annotated[
        Path, Option(metavar="DIR", help="The folder for the kept pairs, the rejected ones and the scores.")
    ],
    model: Annotated[
        str | None,
        Option(
            metavar="DIR|NAME",
            help="A model for either direction, to find pairs that are not translations of each other.",
        ),
    ] = None,
    min_score: Annotated[
        float | None, Option(metavar="X", help="Also reject pairs whose number in scores.txt is below X.")
    ] = None,
    keep: Annotated[
        list[str] | None,
        Option(metavar="REASON", help="Reject no pair for this reason, such as duplicate. Repeatable."),
    ] = None,
    device: Device = None,
    force: Force = False,
    **flags: Any,
) -> None:
    """Remove noise from parallel text, and score every pair."""
    from nmtkit.data.cleaning.corpus import check_input_survives, clean_corpus, require_unedited_results
    from nmtkit.data.cleaning.reasons import Reason
    from nmtkit.data.cleaning.verdicts import Criteria
    from nmtkit.data.options import PrepareOptions
    from nmtkit.data.pairs import find_text
    from nmtkit.languages import parse_pair
    from nmtkit.system.hardware import is_surely_cpu
    from nmtkit.translation.seq2seq.adequacy import AdequacyScorer
    from nmtkit.translation.seq2seq.stored import StoredModel

    languages = parse_pair(langs)
    reasons = {reason.label: reason for reason in Reason}
    for label in keep or []:
        check_choice("keep", label, reasons)
    if min_score is not None and not min_score <= 0:
        raise InputError(f"--min-score: no score is above 0, so {min_score:g} would keep nothing.")
    options = PrepareOptions.parse(flags, as_flag)
    check_input_survives(path, languages, out)
    if not force:
        require_unedited_results(languages, out)
    text = find_text(path, languages, options.encoding, options.columns, header=options.header)
    scorer = None
    if model:
        running = TranslateOptions(device=device, precision="int8" if is_surely_cpu(device) else "auto")
        scorer = AdequacyScorer(StoredModel([model], None, owns_process=True).decoder(running), languages)
    ignored = {reasons[label] for label in keep or []}
    criteria = Criteria(
        scorer=scorer, min_score=-math.inf if min_score is None else min_score, ignored=ignored
    )
    clean_corpus(text, languages, criteria, out)
