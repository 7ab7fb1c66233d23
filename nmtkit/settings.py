"""The base of every group of settings: typed, described, frozen, and strict about unknown keys."""

from collections.abc import Callable, Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator

from nmtkit.errors import InputError, suggest


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @field_validator("*")
    @classmethod
    def _fits_in_64_bits(cls, value: Any, info: ValidationInfo) -> Any:
        """Refuse an integer that would overflow in torch, NumPy or C. Only a seed is unsigned there."""
        limit = 2**64 if info.field_name == "seed" else 2**63
        if isinstance(value, int) and not -limit <= value < limit:
            raise ValueError(f"the number does not fit in 64 bits. The largest is {limit - 1}.")
        return value

    @classmethod
    def parse(cls, values: Mapping[str, Any], place: Callable[[str], str]) -> Self:
        """Validate users' values. `place(key)` says where a key was set, such as a file and a line."""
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
        """A copy with `values` applied, except those that are None. `place` is as in `parse`."""
        given = {key: value for key, value in values.items() if value is not None}
        return self.parse(self.model_dump() | given, place)
