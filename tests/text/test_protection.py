"""Placeholders, addresses, numbers and capitals. The toy model cannot copy, so it needs every repair."""

import re

import pytest
from helpers import nmtkit
from hypothesis import given, settings
from hypothesis import strategies as st

from nmtkit import Translator
from nmtkit.text.placeholders import find_protected, is_numeric
from nmtkit.text.requirements import MaskMaker, find_numbers, missing_from
from nmtkit.text.segment import Span

PROTECTED = [
    *("%d", "%s", "%1$s", "%(name)s", "%.2f", "%@", "%1", "%{count}", "{}", "{0}", "{count}", "{{user}}"),
    *("{{ count }}", "${path}", "$1", "$HOME", "{% if a %}", "{n, plural, one {# a} other {# b}}", "\\n"),
    *("%Y", "%L1", "%<name>s", "$(HOME)", "Example.com", "example.com.au/help", "C:\\Program Files\\a.txt"),
    *("help@example.org", "https://example.org/a_b?x=1&y=2", "www.example.org", "https://a.org/b_(c)"),
    *(
        "/usr/bin/env",
        "~/notes.txt",
        "src/main.py",
        "C:\\new\\table.txt",
        "`a. B`",
        "😀",
        "👨‍👩‍👧",
        "🇩🇪",
        "1️⃣",
    ),
]


@pytest.fixture(scope="module")
def translator(trained):
    return Translator.load(trained)


def protected_in(text):
    return [one.span.of(text) for one in find_protected(text, [])]


@pytest.mark.parametrize("string", PROTECTED)
@pytest.mark.parametrize("context", ["See {} now.", "See {}.", "({})", "{}, then"])
def test_a_string_is_recognized_without_the_punctuation_around_it(string, context):
    assert protected_in(context.replace("{}", string)) == [string]


@pytest.mark.parametrize(
    "text",
    ["50% of us", "a 5%discount", "100 % sure", "and/or", "km/h", "$1,299.50", "$3 million", "e.g. U.S."],
)
def test_ordinary_text_is_not_protected(text):
    assert protected_in(text) == []


@pytest.mark.parametrize(
    ("text", "strings"),
    [
        ("请访问https://example.org/a了解更多", ["https://example.org/a"]),
        ("请发邮件到help@example.org联系我们", ["help@example.org"]),
        (
            "See https://a.org/b\\nThen https://a.org/c—it is good",
            ["https://a.org/b", "\\n", "https://a.org/c"],
        ),
        ("100%%, 5%s left", ["%%", "%s"]),
        ("Don`t go, it isn`t safe", []),
    ],
)
def test_a_string_ends_where_its_neighbour_begins(text, strings):
    assert protected_in(text) == strings


def test_only_placeholders_for_numbers_count_as_plurals():
    names = [
        "%d",
        "%(n)s",
        "{count}",
        "{{ fileCount }}",
        "%s",
        "{country}",
        "{account}",
        "https://a.org/count",
    ]
    assert list(filter(is_numeric, names)) == names[:4]


@pytest.mark.parametrize(
    "unit", ["{", "%00000000", "{{", "%(", "a.", "a/", "`", "a@", "http://)", "\\", "{%", "1", "😀 "]
)
def test_a_long_odd_line_is_scanned_to_its_end(unit):
    assert protected_in(unit * 20_000 + " \n %(last)s")[-1] == "%(last)s"


@settings(max_examples=25)
@given(
    st.lists(st.sampled_from(PROTECTED), min_size=1, max_size=3, unique=True),
    st.sampled_from([{}, {"beam": 1}, {"split": "none"}, {"sample": True, "seed": 1}]),
)
def test_each_string_comes_out_once(translator, strings, options):
    words = ["Der Hund", "sieht", "die Katze"]
    line = " ".join(f"{word} {string}" for word, string in zip(words, strings, strict=False)) + " heute."
    (output,) = translator.translate([line], **options)
    assert sorted(protected_in(output)) == sorted(strings), output


def test_placeholders_without_numbers_keep_their_order(translator):
    for found in translator.hypotheses(["Der %s sieht %d Katzen und %f Hunde."], n_best=4)[0]:
        assert re.findall("%[sdf]", found.text) == ["%s", "%d", "%f"]


def test_what_had_to_be_put_back_is_named(translator):
    ((found,),) = translator.hypotheses(["Der Hund sieht {name}."], sample=True, temperature=0)
    assert found.text.count("{name}") == 1
    assert "left out '{name}'" in found.warnings[0]


@pytest.mark.parametrize("line", ["---", "42", "😀", "https://example.org/a", "...", "%s: %d", "  * * *"])
def test_a_line_without_words_is_copied(translator, line):
    assert translator.translate([line]) == [line]


def test_protection_can_be_turned_off(trained):
    out = nmtkit("translate", "--model", trained, "--no-protect", stdin="Der Hund sieht {name}.").ok().out
    assert out.strip() and "{name}" not in out


@pytest.mark.parametrize(
    ("source", "output", "missing"),
    [
        ("It costs $1,299.50.", "Es kostet 1 299,50 $.", []),
        ("From 1990-2000", "Von 1990 bis 2000", []),
        ("At 5 p.m.", "Um 17 Uhr", []),
        ("Order 48213", "Bestellung 4821", ["48213"]),
        ("3 dogs and 3 cats", "3 Hunde und drei Katzen", ["3"]),
    ],
)
def test_digits_are_compared_without_their_separators(source, output, missing):
    numbers = list(find_numbers(source, [Span(0, 0)], MaskMaker(source)))
    assert [one.wanted for one in missing_from(output, numbers)] == missing


def test_digits_survive(translator):
    (output,) = translator.translate(["Der Hund 48213 sieht 7 Katzen."])
    assert sorted(re.findall(r"\d+", output)) == ["48213", "7"]


def test_capitals_are_translated_like_other_text(translator):
    (ordinary,) = translator.translate(["Der Hund sieht die Katze."])
    assert translator.translate(["DER HUND SIEHT DIE KATZE."]) == [ordinary.upper()]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("Delete %d of %s?", "%d von %s"),
        ("First line\\nSecond line", "^Erste Zeile\\\\nZweite Zeile$"),
        (
            "Write to help@example.org or see https://a.org/b?x=1.",
            r"help@example.org .*https://a.org/b\?x=1\.$",
        ),
        ("Order 48213-B costs $1,299.50 and ships on 2031-04-09.", r"48213-B.*1.?299.50.*2031-04-09"),
        ("DO NOT OPEN THE DOOR", "^[^a-z]*TÜR[^a-z]*$"),
        ("WARNING: the oven is hot.", "^WARNUNG: Der Ofen"),
        ("NATO and the EU", "^NATO und (die )?EU$"),
        ("Add ¼ of the water to 80 m² of soil.", "¼.*80 m²"),
        ("The size is %d%s today.", "%d%s"),
        ("If a < b then use ~ here.", "a < b.*~"),
    ],
)
def test_with_a_real_model(t5, line, expected):
    ((found,),) = t5.hypotheses([line])
    assert re.search(expected, found.text) and not found.warnings, found
