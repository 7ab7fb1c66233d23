"""The options of translating. Each is a flag of `nmtkit translate`, and a keyword of `Translator`.

The command line is built from this module, so it imports nothing that is slow to load.
"""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any, NamedTuple, Self, get_args

from nmtkit.errors import InputError, check_choice, option, suggest
from nmtkit.text.glossary import Glossary
from nmtkit.text.segment import Markup


class Flag(NamedTuple):
    """An option's type, how it looks on the command line, and which values it takes."""

    type: object
    metavar: str | None
    help: str
    default: object = None
    minimum: int | None = None
    choices: tuple[str, ...] = ()


def _option(default: object, metavar: str | None, help: str, **limits: Any) -> Any:
    return dataclasses.field(default=default, metadata={"metavar": metavar, "help": help, **limits})


@dataclasses.dataclass(frozen=True)
class TranslateOptions:
    """None leaves the choice to the model. Those named like a field of `DecodeOptions` go to the search."""

    force: bool = _option(
        False, None, "Replace an output that has been edited, or that nmtkit did not write."
    )
    update: bool = _option(
        False, None, "Translate only what is new or has changed, and keep people's corrections."
    )
    check: bool = _option(
        False,
        None,
        "Change nothing. Exit with status 3 if a translation is missing, stale or lacks a placeholder.",
    )
    input_format: str | None = _option(
        None,
        "KIND",
        "The files' format, such as text, html, markdown, po or json. Default: by extension.",
    )
    langs: str | None = _option(
        None,
        "A-B",
        "The direction, such as en-de, or for files several, as en-de,fr. A model with only one needs none.",
    )
    split: str = _option(
        "sentences",
        "HOW",
        "sentences translates a line sentence by sentence. none keeps it whole.",
        choices=("sentences", "none"),
    )
    protect: bool = _option(
        True, None, "Keep placeholders, addresses, code, emoji, digits and capitals as they are."
    )
    markup: Markup | None = _option(
        None, "KIND", "html or xml: keep the tags, around the translated words.", choices=get_args(Markup)
    )
    glossary: str | os.PathLike[str] | Mapping[str, str] | Glossary | None = _option(
        None, "FILE", "Terms and their translations, in TSV, CSV or TBX."
    )
    memory: str | os.PathLike[str] | None = _option(
        None, "FILE", "Earlier translations to reuse: TMX, PO, XLIFF or any other corpus."
    )
    model_name: str | None = _option(None, "NAME", "Which model of a server to use. Default: its only one.")
    prompt: str | None = _option(
        None,
        "TEMPLATE",
        "A language model's prompt, with {text}, {source} and {target}, or the name of a family. "
        "Default: by the model's name.",
    )
    formality: str | None = _option(
        None, "HOW", "more or less, for a language model.", choices=("more", "less")
    )
    context: str | None = _option(None, "TEXT", "What a language model should know about the text.")
    report: str | os.PathLike[str] | None = _option(
        None, "FILE", "List every segment, the most doubtful first, in a .html or a .tsv file."
    )
    strict: bool = _option(False, None, "Exit with status 3 if any translation has a warning.")
    fast: bool = _option(
        False,
        None,
        "Trade a little quality for speed: int8, a vocabulary shortlist and a narrow beam margin.",
    )
    beam: int | None = _option(
        None, "N", "The beam size. 1 is greedy search. Default: the model's, usually 4."
    )
    beam_margin: float | None = _option(
        None,
        "NATS",
        "Search faster by pruning hypotheses whose log-probability is this far below the best. "
        "Default: the model's, if it has one.",
    )
    length_penalty: float | None = _option(
        None, "ALPHA", "Higher values favour longer output. Default: the model's, usually 0.6."
    )
    n_best: int | None = _option(
        None, "N", "Print the N best translations of each line, with line numbers and scores."
    )
    format: str = _option(
        "text",
        "F",
        "The output format: text, or jsonl for one JSON object per line.",
        choices=("text", "jsonl"),
    )
    alignments: bool = _option(False, None, "Add word alignments, such as 0-0 1-2.")
    sample: bool = _option(False, None, "Sample translations instead of using beam search.")
    mbr: int | None = _option(
        None, "N", "Minimum Bayes risk decoding: choose among N samples by their mean score."
    )
    metric: str | None = _option(None, "NAME", "The metric that --mbr chooses by. Default: chrf.")
    metric_model: str | None = _option(
        None,
        "NAME|DIR",
        "A neural metric's model, on the Hugging Face hub or in a folder. Default: the metric's own.",
    )
    temperature: float | None = _option(
        None, "T", "The sampling temperature. 0 always takes the likeliest token. Default: 1."
    )
    top_k: int | None = _option(None, "K", "Sample only from the K likeliest tokens.")
    top_p: float | None = _option(
        None, "P", "Sample only from the likeliest tokens whose probabilities add up to P."
    )
    seed: int | None = _option(
        None, "N", "The seed for sampling. The same seed gives the same text. Default: random.", minimum=0
    )
    batch_tokens: int | None = _option(None, "N", "The batch size, in source tokens.", minimum=1)
    precision: str | None = _option(
        None,
        "P",
        "fp32, int8 (on a CPU), bf16, fp16, or auto for the fastest on a GPU. "
        "Default: on a CPU, int8 for a published model that agrees with fp32, and otherwise fp32.",
    )
    workers: int | None = _option(
        None,
        "N",
        "Translating processes, each with its own GPU if there are any. Default: 1. "
        "For a language model, the requests at once. Default: 16.",
        minimum=1,
    )
    device: str | None = _option(None, "D", "cpu, cuda or cuda:N. Default: a GPU if there is one.")
    threads: int | None = _option(
        None, "N", "CPU threads for each worker. Default: the workers share all cores.", minimum=1
    )
    encoding: str | None = _option(None, "NAME", "The input's encoding, such as cp1252. Default: UTF-8.")

    def __post_init__(self) -> None:
        for name, flag in FLAGS.items():
            if (value := getattr(self, name)) is None:
                continue
            if flag.choices:
                check_choice(name, value, flag.choices)
            if flag.minimum is not None and not (isinstance(value, int) and value >= flag.minimum):
                raise InputError(f"{option(name)}: it has to be a whole number of at least {flag.minimum}.")
        if self.metric_model and not (self.metric or self.report):
            raise InputError(
                f"{option('metric_model')} has no use without {option('metric')} or {option('report')}."
            )

    def for_first_target(self) -> Self:
        return self.override(langs=self.langs and self.langs.partition(",")[0].strip())

    def override(self, **given: Any) -> Self:
        """A copy with the given values, except those that are None."""
        if unknown := given.keys() - FLAGS.keys():
            raise TypeError(f"There is no option {min(unknown)!r}. {suggest(min(unknown), FLAGS)}")
        return dataclasses.replace(
            self, **{name: value for name, value in given.items() if value is not None}
        )


FLAGS = {
    field.name: Flag(field.type, default=field.default, **field.metadata)
    for field in dataclasses.fields(TranslateOptions)
}
PLAIN_TEXT_OPTIONS = ("n_best", "alignments", "format", "markup")
DEFAULTS = TranslateOptions()
