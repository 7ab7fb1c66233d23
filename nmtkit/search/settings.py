import math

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
    beam_margin: float | None = Field(
        None,
        gt=0,
        le=1000,
        description="For speed, drop a beam whose log-probability is this far behind. Not for n-best lists.",
    )

    def margin_for(self, n_best: int) -> float:
        """A list has to be filled, so its search drops nothing."""
        return self.beam_margin if self.beam_margin and n_best == 1 else math.inf
