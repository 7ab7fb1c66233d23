"""The search settings that are stored with a model. They are a recipe's `search` section."""

import math

from pydantic import Field

from nmtkit.settings import Settings

USUAL_LENGTH_RATIO = 2.0
"""The `max_length_ratio` of imported models, and of recipes that do not set a limit of their own."""


class SearchSettings(Settings):
    beam: int = Field(
        default=4,
        gt=0,
        le=10_000,
        description="How many hypotheses are kept at each step. 1 is greedy search.",
    )
    length_penalty: float = Field(
        default=0.6,
        ge=0,
        le=10,
        description="The paper's alpha: scores are divided by ((5 + length) / 6) ^ alpha.",
    )
    max_extra_tokens: int = Field(
        default=50, ge=0, le=100_000, description="An output may have this many more tokens than its source."
    )
    max_length_ratio: float | None = Field(
        default=None,
        ge=1,
        le=10,
        description="An output may also be this many times as long as its source. "
        f"It is {USUAL_LENGTH_RATIO:g} in a recipe that does not set `max_extra_tokens`.",
    )
    beam_margin: float | None = Field(
        default=None,
        gt=0,
        le=1000,
        description="For speed, drop a beam whose log-probability is this far behind. Not for n-best lists.",
    )
    min_length: int = Field(
        default=0, ge=0, le=100_000, description="A translation has at least this many tokens."
    )
    no_repeat_ngram_size: int = Field(
        default=0,
        ge=0,
        le=1000,
        description="No sequence of this many tokens occurs twice in a translation. 0 allows any.",
    )
    repetition_penalty: float = Field(
        default=1.0,
        ge=1,
        le=1000,
        description="The factor that lowers the score of a token which a translation already has.",
    )

    def max_output_length(self, source_length: int) -> int:
        by_ratio = math.ceil(source_length * (self.max_length_ratio or 1))
        return max(max(source_length, self.min_length) + self.max_extra_tokens, by_ratio)
