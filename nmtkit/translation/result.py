"""What translating gives: for a document's segment, and for a line."""

import dataclasses
import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nmtkit.search.request import FinishReason
from nmtkit.text.checks import Finding
from nmtkit.text.links import WordLinks
from nmtkit.text.segment import Segment
from nmtkit.translation.options import TranslateOptions
from nmtkit.translation.protocol import Output


class TranslatedSegment(NamedTuple):
    segment: Segment
    outputs: Sequence[Output]
    """The translator's answer for each sentence, with its origin and its confidence."""
    warnings: Sequence[Finding]
    alignment: WordLinks | None = None


@dataclasses.dataclass(frozen=True)
class Translation:
    """One translation of a line. A blank line's is empty, with scores of 0."""

    text: str
    score: float
    """What beam search ranks by: `log_prob` divided by the length penalty."""
    log_prob: float
    """The natural logarithm of its probability, with the end token."""
    tokens: list[str]
    """The subwords that the model wrote. Masks are among them, in place of protected strings."""
    alignment: WordLinks | None = None
    """If asked for: pairs of a source word's index and a target word's, counted from 0."""
    finish_reason: FinishReason = "end"
    """`end` if the model ended it, or `length` if it was cut off at the length limit."""
    warnings: list[Finding] = dataclasses.field(default_factory=list)
    """What may be wrong with it."""
    _outputs: Sequence[Output] = dataclasses.field(default=(), repr=False, compare=False)


def combine(
    text: str, outputs: Sequence[Output], alignment: WordLinks | None, warnings: Sequence[Finding]
) -> Translation:
    """A line's translation, from the outputs for its sentences."""
    return Translation(
        text=text,
        score=sum((output.score for output in outputs), 0.0),
        log_prob=sum((output.log_prob for output in outputs), 0.0),
        tokens=[token for output in outputs for token in output.tokens],
        alignment=alignment,
        finish_reason="length" if any(warning.kind == "cut off" for warning in warnings) else "end",
        warnings=list(dict.fromkeys(warnings)),
        _outputs=outputs,
    )


def as_segment(translation: Translation) -> TranslatedSegment:
    return TranslatedSegment(Segment(translation.text), translation._outputs, translation.warnings)


def format_alignment(alignment: WordLinks) -> str:
    return " ".join(f"{source}-{target}" for source, target in alignment)


def format_translations(
    number: int, found: Sequence[Translation], options: TranslateOptions
) -> Iterator[str]:
    """The lines of output for the input line with this number."""
    is_n_best = options.n_best is not None
    if options.format == "jsonl":
        yield _as_json(number, found, is_n_best)
        return
    for translation in found:
        columns = (
            [str(number), f"{translation.score:.6f}", translation.text] if is_n_best else [translation.text]
        )
        if translation.alignment is not None:
            columns.append(format_alignment(translation.alignment))
        # A translation keeps the tabs of its source, which must not be taken for columns.
        yield "\t".join(column.replace("\t", " ") for column in columns) if columns[1:] else translation.text


def _as_json(number: int, found: Sequence[Translation], is_n_best: bool) -> str:
    objects = [
        {name: value for name, value in vars(translation).items() if name != "_outputs"}
        for translation in found
    ]
    for fields in objects:
        if (alignment := fields.pop("alignment")) is not None:
            fields["alignment"] = format_alignment(alignment)
    record = {"line": number, **objects[0]}
    if is_n_best:
        record["n_best"] = objects
    text = json.dumps(record, ensure_ascii=False)
    # Some readers treat these characters as line ends, and an imported model's subwords can contain them.
    return text.translate({code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)})
