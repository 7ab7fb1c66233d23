"""Finding the two columns of a header that hold the sides of parallel text."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from nmtkit.errors import option
from nmtkit.formats.corpus.labels import is_language_name, known_language, labels_for
from nmtkit.system.unicode import fold_no_break_spaces

_ROLES = (
    ("source", "src", "source text", "source sentence", "original", "input"),
    ("target", "tgt", "trg", "target text", "target sentence", "translation", "reference", "output"),
)


class Wanted(NamedTuple):
    """What the user has said about the two sides of a corpus."""

    languages: tuple[str, str]
    columns: Sequence[str] | None = None
    has_header: bool | None = None
    part: str = ""
    """The name of one sheet of a workbook, or of one key of a JSON file."""
    keeps_markup: bool = False
    """Whether a string keeps its line ends, and TMX and XLIFF give their inline codes, as tags."""

    @property
    def indices(self) -> list[int] | None:
        """The columns, counted from 0, if they are given by number."""
        if self.columns and all(map(str.isdecimal, self.columns)):
            return [int(column) - 1 for column in self.columns]
        return None


def indices_named(names: Sequence[str], wanted: str) -> list[int]:
    """The indices of the names that equal `wanted`. Case is ignored if there is no exact match."""
    names = [fold_no_break_spaces(name) for name in names]
    wanted = fold_no_break_spaces(wanted)
    exact = [index for index, name in enumerate(names) if name == wanted]
    return exact or [index for index, name in enumerate(names) if name.lower() == wanted.lower()]


def find_columns(
    names: Sequence[str], languages: tuple[str, str], columns: Sequence[str] | None
) -> list[int] | None:
    """The indices of the named `columns`, or else of the languages, or of a source and a target.

    Raises ValueError if several names match one side.
    """
    names = [fold_no_break_spaces(name) for name in names]
    if columns:
        attempts = [[indices_named(names, column) for column in columns]]
    else:
        plain = [re.sub("[_.]", " ", name.lower()) for name in names]
        labels = [set(labels_for(language, names)) for language in languages]
        attempts = [
            [[index for index, name in enumerate(names) if name in side] for side in labels],
            [[index for index, name in enumerate(plain) if name in side] for side in _ROLES],
        ]
    for first, second in attempts:
        if first and second and first != second:
            if several := next((side for side in (first, second) if len(side) > 1), None):
                candidates = " or ".join(f"{names[index]!r:.40} ({index + 1})" for index in several[:5])
                raise ValueError(f"one side could be {candidates}. Choose by number with {option('columns')}")
            return [first[0], second[0]]
    return None


def find_columns_by_one_language(names: Sequence[str], languages: tuple[str, str]) -> list[int] | None:
    """The indices of two columns of which only one names its language, as in `English,Übersetzung`."""
    filled = [index for index, name in enumerate(names) if name]
    if len(filled) != 2:
        return None
    for named, other in (filled, filled[::-1]):
        sides = [side for side, language in enumerate(languages) if labels_for(language, [names[named]])]
        # A short code, such as `it` or `en`, is also a word, so the other name has to confirm it.
        is_certain = is_language_name(names[named]) or any(names[other].lower() in role for role in _ROLES)
        is_other_language = known_language(names[other]) or is_language_name(names[other])
        if len(sides) == 1 and is_certain and looks_like_label(names[other]) and not is_other_language:
            return [named, other] if sides == [0] else [other, named]
    return None


def looks_like_label(cell: str) -> bool:
    return cell.count(" ") < 2 and cell[-1:].isalnum()
