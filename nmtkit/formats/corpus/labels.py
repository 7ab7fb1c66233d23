"""Finding a language among a file's labels: its column headers, its keys, or the parts of its name."""

import functools
import re
from collections.abc import Iterable

from nmtkit.errors import MissingLanguageError
from nmtkit.languages import COMMON, code_of_name, code_of_word
from nmtkit.system.unicode import fold_no_break_spaces

_FILLERS = {"text", "sentence", "sentences", "segment", "source", "target", "translation", "src", "tgt"}
_NOT_REGIONS = ("id", "len", "length", "score", "url")


def _words(label: str) -> list[str]:
    words = re.split(r"[-_ .()@]+", fold_no_break_spaces(label).lower())
    return [word for word in words if word and word not in _FILLERS] or [""]


@functools.lru_cache(maxsize=4096)
def _parts(label: str) -> tuple[str, ...]:
    """A label's language code, and then its other words, such as a region."""
    first, *rest = _words(label)
    return code_of_word(first), *rest


def known_language(label: str) -> str | None:
    """The code of the common language that a label names: `de` for `DE`, `de-AT`, `German` or `text_de`."""
    code, *region = _parts(label[:100])
    return code if code in COMMON and _is_region(region, label) else None


def is_language_name(label: str) -> bool:
    """Whether a label spells out a language, as `Hausa` and `English (US)` do, and `en` does not."""
    first, *region = _words(label[:100])
    return bool(code_of_name(first)) and _is_region(region, label)


def _is_region(parts: list[str], label: str) -> bool:
    """Whether `parts` name a region, as in `en-US` or `English (Canada)`, but not `En route` or `en_id`."""
    plausible = (
        len(label) < 40 and ("(" in label or " " not in label.strip()) and all(map(str.isalnum, parts))
    )
    return not parts or (plausible and parts[-1] not in _NOT_REGIONS)


def is_label_for(language: str, label: str) -> bool:
    """Whether a label names just this language: for `en`, `EN` and `English` do, and `en-US` does not."""
    if label.lower() == language.lower():
        return True
    return len(label) < 60 and _parts(label) == _parts(language) != ("",)


def labels_for(language: str, labels: Iterable[str]) -> list[str]:
    """The labels that name a language best: for `en`, `EN` if it is there, or else `en-US` and `en-GB`."""
    labels = [label for label in dict.fromkeys(labels) if len(label) < 60]
    if literal := [label for label in labels if label.lower() == language.lower()]:
        return literal
    if exact := [label for label in labels if is_label_for(language, label)]:
        return exact
    return [label for label in labels if _is_variety(language, label)]


def _is_variety(language: str, label: str) -> bool:
    wanted = _parts(language)
    found = _parts(label)
    return bool(wanted[0]) and all(map(str.__eq__, found, wanted)) and _is_region(list(found[1:]), label)


def is_reversed(declared: tuple[str, str], languages: tuple[str, str], name: str) -> bool:
    """Whether a file's source is the second of `languages`. The file may leave either of its own blank."""

    def fits(order: tuple[str, str]) -> bool:
        return all(
            not label or _parts(language) == ("",) or labels_for(language, [label])
            for label, language in zip(declared, order, strict=True)
        )

    if fits(languages):
        return False
    if fits(languages[::-1]):
        return True
    source, target = (f"{label:.40}" or "an unnamed language" for label in declared)
    raise MissingLanguageError(f"{name} goes from {source} into {target}, so it lacks {'-'.join(languages)}.")
