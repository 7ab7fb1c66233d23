"""A language's plural forms, each with a number that the model can read in place of the count."""

import contextlib
import functools
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import babel

from nmtkit.languages import posix_tag, without_script

ANY_COUNT = 37  # for a form that serves most numbers

# In order of preference. A model is likely to spell a small number out.
_NUMBERS = (ANY_COUNT, 1, *range(3, ANY_COUNT), 2, *range(ANY_COUNT + 1, 200), 0)
CATEGORIES = ("zero", "one", "two", "few", "many", "other")

Key = TypeVar("Key")


class Form(NamedTuple):
    example: int = ANY_COUNT
    is_wide: bool = True
    """Whether it covers several counts, as the Russian singular does, so that its text has to show one."""


def forms_of(rule: Callable[[int], Key]) -> dict[Key, Form]:
    """The forms that a plural rule chooses for whole numbers."""
    numbers: dict[Key, list[int]] = {}
    for number in _NUMBERS:
        numbers.setdefault(rule(number), []).append(number)
    return {key: Form(served[0], is_wide=len(served) > 1) for key, served in numbers.items()}


def locale_of(language: str) -> babel.Locale | None:
    for name in (posix_tag(language), without_script(language)):
        with contextlib.suppress(ValueError, babel.UnknownLocaleError):
            return babel.Locale.parse(name)
    return None


@functools.cache
def categories_of(language: str, *, ordinal: bool = False) -> dict[str, Form]:
    """The forms by their CLDR names, in CLDR's order. An unknown language gets those of English."""
    locale = locale_of(language) or babel.Locale("en")
    rule = locale.ordinal_form if ordinal else locale.plural_form
    forms = forms_of(rule)
    # Some forms serve only millions or fractions.
    return {
        category: forms.get(category, Form()) for category in CATEGORIES if category in {*rule.tags, "other"}
    }


def example_of(category: str, language: str) -> int:
    """A number for a CLDR category, or for an exact selector such as `=0`."""
    if category.startswith("=") and category[1:].isdecimal() and len(category) < 10:
        return int(category[1:])
    if category in ("zero", "one", "two"):
        return CATEGORIES.index(category)
    return categories_of(language).get(category, Form()).example
