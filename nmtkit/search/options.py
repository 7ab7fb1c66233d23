"""How to decode: the options of `translate`, which are also the keywords of `Translator`'s methods."""

import math
import secrets
from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field

from nmtkit.errors import InputError, option
from nmtkit.store.search_settings import SearchSettings
from nmtkit.system.log import logger

_ONLY_FOR_SAMPLING = ("temperature", "top_k", "top_p")


class DecodeOptions(SearchSettings):
    """A model's search settings (`beam`, `length_penalty` and the like), with the caller's choices."""

    n_best: int = Field(default=1, gt=0, le=10_000)
    sample: bool = False
    mbr: int | None = Field(default=None, gt=0, le=10_000)
    metric: str | None = None
    metric_model: str | None = None
    temperature: float = Field(default=1.0, ge=0)
    top_k: int | None = Field(default=None, gt=0)
    top_p: float = Field(default=1.0, gt=0, le=1)
    seed: int = Field(default=0, ge=0)
    alignments: bool = False
    batch_tokens: int | None = Field(default=None, gt=0)

    @property
    def sample_count(self) -> int:
        """How many samples to draw for each sentence. It is 0 for a beam search."""
        if self.mbr:
            return self.mbr
        return self.n_best if self.sample else 0

    @property
    def effective_beam_margin(self) -> float:
        """An n-best list has to be filled, so its search drops nothing."""
        return self.beam_margin if self.beam_margin and self.n_best == 1 else math.inf

    @classmethod
    def of(cls, defaults: SearchSettings, /, *, widest_margin: float = math.inf, **overrides: object) -> Self:
        """A model's settings, with the `overrides` that are not None."""
        given = {key: value for key, value in overrides.items() if value is not None}
        settings = defaults.model_dump()
        if widest_margin < math.inf and given.get("n_best", 1) == 1:
            settings["beam_margin"] = min(defaults.beam_margin or math.inf, widest_margin)
        options = cls.parse(settings | given, option)
        if options.metric and not options.mbr:
            raise InputError(f"{option('metric')} has no use without {option('mbr')}.")
        return options._for_sampling(given) if options.sample_count else options._for_beam_search(given)

    def _for_sampling(self, given: Mapping[str, Any]) -> Self:
        if given.get("beam", 1) != 1:
            raise InputError(f"{option('beam')} has no use in sampling.")
        if self.n_best > self.sample_count:
            raise InputError(
                f"{option('n_best')} {self.n_best} needs at least as many samples from {option('mbr')}."
            )
        if "seed" in given or self.temperature == 0:
            return self
        seed = secrets.randbelow(10**6)
        logger.info(f"Using {option('seed')} {seed}")
        return self.override(option, seed=seed)

    def _for_beam_search(self, given: Mapping[str, Any]) -> Self:
        if unused := [key for key in _ONLY_FOR_SAMPLING if key in given]:
            raise InputError(f"{option(unused[0])} has no use without {option('sample')} or {option('mbr')}.")
        if self.n_best > self.beam and "beam" in given:
            raise InputError(f"{option('n_best')} {self.n_best} needs a {option('beam')} at least as wide.")
        if self.n_best > 1 and self.beam_margin:
            logger.warning(
                f"To fill an n-best list, the search ignores the beam margin of {self.beam_margin:g}. "
                f"The first entry can therefore differ from the translation without {option('n_best')}."
            )
        if self.n_best <= self.beam:
            return self
        logger.info(f"Using {option('beam')} {self.n_best}, to find that many translations")
        return self.override(option, beam=self.n_best)
