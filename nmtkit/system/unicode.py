"""The normal form in which text is stored, scored and given to a model."""

import unicodedata

_MOST_MARKS = 500


def normalize(line: str) -> str:
    """All that is ever changed in a sentence: it becomes NFC, and each run of white space one space."""
    if len(line) > _MOST_MARKS and not line.isascii():
        return " ".join("".join(unicodedata.normalize("NFC", part) for part in _cut_marks(line)).split())
    return " ".join(unicodedata.normalize("NFC", line).split())


def normalize_given(line: str) -> str:
    """For text that no decoder has checked, which may hold half of a surrogate pair."""
    return normalize(line.encode(errors="replace").decode())


def is_blank(line: str) -> bool:
    """Whether a line shows nothing: it has only white space and invisible marks, such as U+200B."""
    return all(character.isspace() or unicodedata.category(character) == "Cf" for character in line)


def _cut_marks(line: str) -> list[str]:
    """Sorting a run of combining marks takes the square of its length, so an absurd one is taken in parts."""
    import regex

    return regex.split(rf"(\p{{M}}{{{_MOST_MARKS}}})", line)
