"""The base of every group of settings: typed, described, frozen, and strict about unknown keys."""

from collections.abc import Callable, Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from nmtkit.errors import InputError, suggest


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, values: Mapping[str, Any], place: Callable[[str], str]) -> Self:
        """Validate users' values. `place` turns a key into the words that say where they wrote it."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problems = []
            for problem in error.errors():
                key = str(problem["loc"][0]) if problem["loc"] else ""
                if problem["type"] == "extra_forbidden":
                    cause = f"there is no such key. {suggest(key, cls.model_fields)}"
                elif problem["type"] == "missing":
                    cause = "a value is required."
                elif problem["type"] == "value_error":
                    cause = str(problem["ctx"]["error"])
                else:
                    cause = f"{problem['msg'].removeprefix('Input ')}, not {problem['input']!r:.80}."
                problems.append(f"{place(key)}: {cause}" if place(key) else cause[0].upper() + cause[1:])
            raise InputError("\n".join(problems)) from None

    def override(self, place: Callable[[str], str], /, **values: Any) -> Self:
        """These settings, with each of `values` that is not None."""
        given = {key: value for key, value in values.items() if value is not None}
        return self.parse(self.model_dump() | given, place)
