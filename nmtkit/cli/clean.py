"""`nmtkit clean`: remove the noise from parallel text, and score every pair."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from nmtkit.cli.common import Device, Force, as_flag, with_flags
from nmtkit.cli.prepare import PREPARE_FLAGS
from nmtkit.errors import InputError, check_choice
from nmtkit.translation.options import FLAGS, TranslateOptions

if TYPE_CHECKING:
    from nmtkit.data.cleaning.verdicts import Scorer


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
    metric: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="similarity finds such pairs with a multilingual encoder, and needs no --model.",
        ),
    ] = None,
    metric_model: Annotated[str | None, Option(metavar="NAME|DIR", help=FLAGS["metric_model"].help)] = None,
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
    similarity = _similarity(metric, metric_model, languages, device) if metric or metric_model else None
    scorer = None
    if model:
        running = TranslateOptions(device=device, precision="int8" if is_surely_cpu(device) else "auto")
        scorer = AdequacyScorer(StoredModel([model], None, owns_process=True).decoder(running), languages)
    ignored = {reasons[label] for label in keep or []}
    criteria = Criteria(
        scorer=scorer,
        similarity=similarity,
        min_score=-math.inf if min_score is None else min_score,
        ignored=ignored,
    )
    clean_corpus(text, languages, criteria, out)


def _similarity(
    name: str | None, model: str | None, languages: tuple[str, str], device: str | None
) -> "Scorer":
    from nmtkit.languages import language_code, language_name
    from nmtkit.metrics.registry import MetricOptions, find_metric, knows_languages
    from nmtkit.scoring.base import Batch

    if (name or "").lower() != "similarity":
        raise InputError("--metric has to be similarity, which is the one that `clean` has limits for.")
    for code in map(language_code, languages):
        if not (model or knows_languages([code])):
            raise InputError(
                f"The default encoder does not know {language_name(code)}. Name one that does with "
                "--metric-model, or clean with a translation --model."
            )
    metric = find_metric("similarity", MetricOptions(model=model, device=device), None)
    metric.load()
    return lambda pairs: metric.segment_scores(
        Batch([target for _, target in pairs], (), [source for source, _ in pairs])
    )
