"""Choosing a direction, however its languages are spelt."""

import pytest

from nmtkit.errors import InputError
from nmtkit.store.directions import SOURCE_TOKEN, TARGET_TOKEN, Direction, Directions
from nmtkit.vocab import PLAIN_TEMPLATE, Template

LANGUAGES = [
    "eng_Latn",
    "deu_Latn",
    "cat_Latn",
    "fra_Latn",
    "zho_Hans",
    "zho_Hant",
    "arb_Arab",
    "ary_Arab",
    "nob_Latn",
    "por_Latn",
]
ANY_TWO = Directions(
    [Direction("mul", "mul", Template((SOURCE_TOKEN,), (2,), (2, TARGET_TOKEN), 2))],
    {language: 100 + index for index, language in enumerate(LANGUAGES)},
)
PREFIXED = Directions(
    [
        Direction("en", code, PLAIN_TEMPLATE._replace(source_prefix=(9, index)))
        for index, code in enumerate(("de", "fr"))
    ],
    {},
)


@pytest.mark.parametrize(
    "langs",
    [
        "en-de",
        "EN-DE",
        "eng-deu",
        "eng-ger",
        "en-de-DE",
        "en-US-de-AT",
        "en_GB-de",
        "eng_Latn-deu_Latn",
        "English-German",
    ],
)
def test_any_usual_spelling_finds_the_direction(langs):
    assert PREFIXED.choose(langs) == PREFIXED.entries[0]
    assert ANY_TWO.choose(langs) == ("eng_Latn", "deu_Latn", Template((100,), (2,), (2, 101), 2))


@pytest.mark.parametrize(
    ("langs", "source", "target"),
    [
        ("zh-ar", "zho_Hans", "arb_Arab"),
        ("zh-TW-no", "zho_Hant", "nob_Latn"),
        ("ary-zh-Hant", "ary_Arab", "zho_Hant"),
        ("fr-CA-de", "fra_Latn", "deu_Latn"),
        ("pt-br-en", "por_Latn", "eng_Latn"),
    ],
)
def test_scripts_regions_and_macrolanguages_are_understood(langs, source, target):
    assert ANY_TWO.choose(langs)[:2] == (source, target)


@pytest.mark.parametrize(
    ("langs", "problem"),
    [
        (None, "choose one with langs"),
        ("de-en", "does not translate de-en"),
        ("de", "expected two"),
        ("en-", "expected two"),
    ],
)
def test_a_missing_or_unsupported_direction_lists_those_on_offer(langs, problem):
    with pytest.raises(InputError, match=f"{problem}.* It offers en-de, en-fr"):
        PREFIXED.choose(langs)


def test_a_side_that_names_no_language_takes_any_unless_a_model_is_being_looked_for():
    group = Directions.only("ROMANCE", "en", PLAIN_TEMPLATE)
    assert group.find("fr-en") and group.find("ROMANCE-en", named_only=True)
    assert not group.find("fr-en", named_only=True) and not group.find("fr-de")
