"""How to translate: the options of `translate`, which are also the arguments of `Translator`'s methods."""

import secrets
from collections.abc import Callable, Mapping
from typing import Any, Self

from pydantic import Field

from nmtkit.errors import InputError
from nmtkit.models.search.sample import SampleSettings
from nmtkit.search.settings import SearchSettings
from nmtkit.system.log import logger


class Choices(SearchSettings, SampleSettings):
    batch_tokens: int | None = Field(None, gt=0)
    n_best: int = Field(1, gt=0, le=10_000)
    sample: bool = False
    mbr: int | None = Field(None, gt=0, le=10_000)
    seed: int = Field(0, ge=0)
    alignments: bool = False

    @property
    def samples(self) -> int:
        """How many to draw for each line."""
        return self.mbr or self.n_best * self.sample

    @classmethod
    def of(
        cls, search: SearchSettings, options: Mapping[str, Any], place: Callable[[str], str] = str
    ) -> Self:
        """A model's own search, with the `options` that are not None. `place` names one to its user."""
        given = {key: value for key, value in options.items() if value is not None}
        choices = cls.parse(search.model_dump() | given, place)
        if choices.samples:
            if given.get("beam", 1) != 1:
                raise InputError(f"{place('beam')} has no use in sampling.")
            if choices.n_best > choices.samples:
                raise InputError(
                    f"{place('n_best')} {choices.n_best} needs at least as many samples from {place('mbr')}."
                )
            if "seed" not in given and choices.temperature:
                choices = choices.override(place, seed=secrets.randbelow(10**6))
                logger.info(f"Using {place('seed')} {choices.seed}")
        elif idle := [key for key in SampleSettings.model_fields if key in given]:
            raise InputError(f"{place(idle[0])} has no use without {place('sample')} or {place('mbr')}.")
        elif choices.n_best > choices.beam:
            if "beam" in given:
                raise InputError(
                    f"{place('n_best')} {choices.n_best} needs a {place('beam')} at least as wide."
                )
            logger.info(f"Using {place('beam')} {choices.n_best}, to find that many translations")
            choices = choices.override(place, beam=choices.n_best)
        return choices
