"""The translated messages of a gettext catalog."""

import gettext
from collections.abc import Iterator

from nmtkit.errors import InputError
from nmtkit.formats.corpus.labels import is_reversed, known_language
from nmtkit.formats.syntax.po import (
    NOT_MESSAGES,
    PLURAL_FORMS,
    Entry,
    find_header,
    header_value,
    read_entries,
)
from nmtkit.system.log import logger

_ONE_AND_MANY = (1, 5)


def read_po(text: str, name: str, languages: tuple[str, str]) -> Iterator[tuple[str, str]]:
    """A pair for each message, and two for one with a plural. Fuzzy messages are left out."""
    try:
        entries = list(read_entries(text, "utf-8"))
    except InputError as error:
        raise InputError(f"{name} is not a valid gettext catalog. {error}") from None
    header = find_header(entries)
    lines = header.translations[0].text if header else ""
    reverse = is_reversed(_declared_languages(lines, languages, name), languages, name)
    forms = _plural_forms(lines)
    messages = [entry for entry in entries if entry.fields["msgid"].text not in ("", *NOT_MESSAGES)]
    left_out = 0
    for entry in messages:
        pairs = [] if "fuzzy" in entry.flags else list(filter(all, _pairs(entry, forms)))
        if not pairs:
            left_out += 1
        yield from (pair[::-1] if reverse else pair for pair in pairs)
    if left_out == len(messages):
        raise InputError(f"{name} has no message that is translated and not fuzzy.")
    if left_out:
        logger.info(f"{name}: left out {left_out:,} of its messages as untranslated or fuzzy.")


def _declared_languages(header: str, languages: tuple[str, str], name: str) -> tuple[str, str]:
    """A catalog rarely names the language of its msgids. By convention it is English."""
    source = header_value(header, "X-Source-Language")
    target = header_value(header, "Language")
    codes = list(map(known_language, languages))
    if not source and "en" in codes and known_language(target) != "en":
        source = "en"
    if not source and all(codes) and "en" not in codes:
        logger.warning(f"{name} does not name the language of its msgids. Check that they are not English.")
    return source, target


def _plural_forms(header: str) -> list[int]:
    """The numbers of the forms that translate msgid and msgid_plural."""
    rule = PLURAL_FORMS.match(header_value(header, "Plural-Forms"))
    try:
        return list(map(gettext.c2py(rule[2].strip() if rule else "n != 1"), _ONE_AND_MANY))
    except (ValueError, ArithmeticError, SyntaxError):
        return [0, 1]


def _pairs(entry: Entry, forms: list[int]) -> list[tuple[str, str]]:
    texts = {keyword: field.text for keyword, field in entry.fields.items()}
    if "msgid_plural" not in texts:
        return [(texts["msgid"], texts["msgstr"])]
    singular, plural = (texts.get(f"msgstr[{form}]", "") for form in forms)
    return [(texts["msgid"], singular), (texts["msgid_plural"], plural)]
