from pydantic import Field

from nmtkit.settings import Settings


class SearchSettings(Settings):
    beam: int = Field(
        4, gt=0, le=10_000, description="How many hypotheses are kept at each step. 1 is greedy search."
    )
    length_penalty: float = Field(
        0.6, ge=0, le=10, description="The paper's alpha: scores are divided by ((5 + length) / 6) ^ alpha."
    )
    max_extra_tokens: int = Field(
        50, ge=0, le=100_000, description="An output has at most this many more tokens than its input."
    )
