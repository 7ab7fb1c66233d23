"""Inline tags in HTML and XML."""

import re
from xml.etree import ElementTree

import pytest
from helpers import nmtkit
from hypothesis import given, settings
from hypothesis import strategies as st

from nmtkit import Translator
from nmtkit.text.html import MarkupRules, Page
from nmtkit.text.tags import tokenize

TEXT = st.sampled_from(
    ["Der Hund", " sieht", " die Katze", ". ", " ", "&amp;", "&#160;", "%s", "Ka", "tze", " 7 ", "😀", "\t"]
)
FRAGMENTS = st.recursive(
    TEXT | st.sampled_from(['<x id="1"/>', "<br/>", "<!-- c -->", "<code>a &lt; <b>b</b></code>"]),
    lambda inner: st.builds(
        lambda name, parts: f'<{name} a="1&amp;2">{"".join(parts)}</{name}>',
        st.sampled_from("bip"),
        st.lists(inner, max_size=4),
    ),
    max_leaves=10,
)
LINES = st.lists(FRAGMENTS, min_size=1, max_size=4).map("".join)


@pytest.fixture(scope="module")
def translator(trained):
    return Translator.load(trained)


def structure(line):
    """The elements and their nesting, whatever the order of siblings. It fails unless the line is XML."""

    def of(element):
        return element.tag, sorted(element.attrib.items()), sorted(map(of, element))

    return of(ElementTree.fromstring(f"<root>{line}</root>"))


@given(LINES | st.text(alphabet="<>/ab &;\"'=!-"), st.sampled_from(["html", "xml"]))
def test_a_line_keeps_its_tags_when_it_is_written_back(line, markup):
    page = Page(tokenize(line, markup), ("de", "en"), MarkupRules(markup))
    assert page.write(iter(page.segments)) == line


@settings(max_examples=60)
@given(LINES, st.sampled_from(["html", "xml"]))
def test_every_tag_comes_back_nested_as_it_was(translator, line, markup):
    (output,) = translator.translate([line], markup=markup, beam=2)
    assert structure(output) == structure(line)
    for kept in ("&#160;", "%s", "<!-- c -->", "<code>a &lt; <b>b</b></code>"):
        assert output.count(kept) == line.count(kept)


def test_tags_do_not_change_the_translation(translator):
    (output,) = translator.translate(["Der <b>Hund</b> sieht <x/>die <i>Katze</i>."], markup="xml")
    assert [re.sub("<.*?>", "", output)] == translator.translate(["Der Hund sieht die Katze."])


@pytest.mark.parametrize(
    "line",
    ["Der <b>Hund", "Hund</i> sieht", "<b><i>Der</b> Hund</i>", "<a>" * 3000 + "Hund" + "</a>" * 3000],
    ids=range(4),
)
def test_broken_markup_loses_no_tag(translator, line):
    (output,) = translator.translate([line], markup="html")
    assert sorted(re.findall("<.*?>", output)) == sorted(re.findall("<.*?>", line))


def test_plain_text_keeps_the_elements_that_it_surely_has(translator):
    line = "Der <b>{name}</b> sieht die Katze."
    assert translator.translate([line]) == translator.translate([line], markup="html")
    assert "`<b>a</b>`" in translator.translate(["Der Hund sieht `<b>a</b>`."])[0]


def test_text_never_becomes_a_tag():
    page = Page(tokenize("a < b"), ("de", "en"))
    assert page.write(iter([page.segments[0]._replace(text="<b> a < b & c")])) == "&lt;b&gt; a < b &amp; c"


def test_an_unknown_kind_is_refused(trained):
    nmtkit("translate", "--model", trained, "--markup", "htm").refused("--markup", "html")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            'Click <b>Save</b>, then <a href="/x?a=1&amp;b=2">log <i>out</i></a>.<br>',
            r'<b>Speichern</b>.*<a href="/x\?a=1&amp;b=2">.*<i>\w+</i>.*</a>\.<br>$',
        ),
        ("I have <b>read</b> the <i>red book</i>.", "<i>rote Buch</i> <b>gelesen</b>"),
        ("Water is H<sub>2</sub>O.", "H<sub>2</sub>O"),
        ('Say <span translate="no">Good Morning</span> to her.', '<span translate="no">Good Morning</span>'),
        (
            "<h1>Our team</h1><p>We are <em>small</em></p>",
            "^<h1>Unser Team</h1><p>Wir sind <em>klein</em></p>$",
        ),
        ("<p>Visit us</p><p>https://example.org/a is the address</p>", "^<p>Besuchen Sie uns</p><p>https://"),
        ("The price is 5&nbsp;km and <b>10&nbsp;euros</b> today.", "5&nbsp;km.*10&nbsp;Euro"),
        ("If a < b, wait 10&nbsp;seconds.", "a < b.*10&nbsp;Sekunden"),
    ],
)
def test_with_a_real_model(t5, line, expected):
    (output,) = t5.translate([line], markup="html")
    assert re.search(expected, output), output
