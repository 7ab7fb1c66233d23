"""Why a pair is rejected."""

import enum


class Reason(enum.IntEnum):
    """A pair with several faults is listed under the first. Users see the names in lowercase."""

    BLANK = enum.auto()
    MOJIBAKE = enum.auto()
    BOILERPLATE = enum.auto()
    UNTRANSLATED = enum.auto()
    WRONG_LANGUAGE = enum.auto()
    NUMBERS = enum.auto()
    LENGTH = enum.auto()
    MISALIGNED = enum.auto()
    LOW_SCORE = enum.auto()
    DUPLICATE = enum.auto()

    @property
    def label(self) -> str:
        return self.name.lower()


KEPT = 0
"""What stands for a kept pair in an array of reasons."""
