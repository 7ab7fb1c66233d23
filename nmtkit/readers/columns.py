"""Finding the two columns of a header that hold the sides of parallel text."""

from collections.abc import Sequence

from nmtkit.errors import option
from nmtkit.readers.languages import labels_for
from nmtkit.system.unicode import fold_no_break_spaces

_ROLES = (
    ("source", "src", "source text", "source sentence", "original", "input"),
    ("target", "tgt", "trg", "target text", "target sentence", "translation", "reference", "output"),
)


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
        plain = [name.lower().replace("_", " ") for name in names]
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
