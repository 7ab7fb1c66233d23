"""The result of translating a line."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from nmtkit.search.request import FinishReason, Hypothesis
from nmtkit.vocab import Subwords


@dataclass(frozen=True)
class Translation:
    """One translation of a line. A blank line's is empty, with scores of 0."""

    text: str
    score: float
    """What beam search ranks by: `log_prob` divided by the length penalty."""
    log_prob: float
    """The natural logarithm of its probability, with the end token."""
    tokens: list[str]
    """The subwords that the model wrote. Stand-ins are among them, in place of protected strings."""
    alignment: list[tuple[int, int]] | None = None
    """If asked for: pairs of a source word's index and a target word's, counted from 0."""
    finish_reason: FinishReason = "end"
    """`end` if the model ended it, or `length` if it was cut off at the length limit."""
    warnings: list[str] = field(default_factory=list)
    """What may be wrong with it."""


def combine(
    text: str,
    outputs: Sequence[Hypothesis],
    subwords: Subwords,
    alignment: list[tuple[int, int]] | None,
    warnings: Sequence[str],
) -> Translation:
    """A line's translation, from the hypotheses for its sentences."""
    return Translation(
        text=text,
        score=sum((output.score for output in outputs), 0.0),
        log_prob=sum((output.log_prob for output in outputs), 0.0),
        tokens=[subwords.pieces[token] for output in outputs for token in output.tokens],
        alignment=alignment,
        finish_reason="length" if any(output.finish_reason == "length" for output in outputs) else "end",
        warnings=list(dict.fromkeys(warnings)),
    )
