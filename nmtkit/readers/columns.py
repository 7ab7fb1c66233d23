"""Which two of a header's names are the sides of parallel text."""

from collections.abc import Sequence

from nmtkit.readers.languages import naming

_ROLES = (
    ("source", "src", "source text", "source sentence", "original", "input"),
    ("target", "tgt", "trg", "target text", "target sentence", "translation", "reference", "output"),
)


def places_named(names: Sequence[str], wanted: str) -> list[int]:
    """Case matters only between names that differ in nothing else."""
    exact = [place for place, name in enumerate(names) if name == wanted]
    return exact or [place for place, name in enumerate(names) if name.lower() == wanted.lower()]


def find_columns(
    names: Sequence[str], languages: tuple[str, str], columns: Sequence[str] | None
) -> list[int] | None:
    """The places of the named `columns`, or else of the languages, or of a source and a target.

    Raises ValueError if several names would do for one side.
    """
    if columns:
        readings = [[places_named(names, column) for column in columns]]
    else:
        plain = [name.lower().replace("_", " ") for name in names]
        labels = [set(naming(language, names)) for language in languages]
        readings = [
            [[place for place, name in enumerate(names) if name in side] for side in labels],
            [[place for place, name in enumerate(plain) if name in side] for side in _ROLES],
        ]
    for first, second in readings:
        if first and second and first != second:
            if several := next((side for side in (first, second) if len(side) > 1), None):
                candidates = " or ".join(f"{names[place]!r:.40} ({place + 1})" for place in several[:5])
                raise ValueError(f"one side could be {candidates}. Choose by number with --columns A,B")
            return [first[0], second[0]]
    return None
