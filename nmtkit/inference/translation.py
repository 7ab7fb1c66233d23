"""The result of translating a line."""

from dataclasses import dataclass

from nmtkit.search.request import FinishReason


@dataclass(frozen=True)
class Translation:
    """One translation of a line. A blank line's is empty, with scores of 0."""

    text: str
    score: float
    """What beam search ranks by: `log_prob` divided by the length penalty."""
    log_prob: float
    """The natural logarithm of its probability, with the end token."""
    tokens: list[str]
    """Its subwords."""
    alignment: list[tuple[int, int]] | None = None
    """If asked for: pairs of a source word's index and a target word's, counted from 0."""
    finish_reason: FinishReason = "end"
    """`end` if the model ended it, or `length` if it was cut off at the length limit."""
