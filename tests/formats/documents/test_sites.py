"""Site generators' dialects, forms, directions, Word's other parts, and subtitles as people save them."""

import re

import pytest
from helpers import case
from prose import between, read, saying, texts, translate, upper

from nmtkit.errors import InputError
from nmtkit.formats.documents import html
from nmtkit.text.html import MarkupRules, Page
from nmtkit.text.tags import tokenize

MDX = """import Tabs from '@theme/Tabs';

export const Note = ({children}) => (
  <span style={{color: 'red'}}>{children}</span>
);

<Tabs values={[
  {label: 'x', value: 'y'},
]}>
  <TabItem value="a" label="Apples">
    Eat <Link to="/a">the {props.kind} fruit</Link>.
  </TabItem>
</Tabs>

{/* not this */}

:::tip[Be quick]

Run.

:::
"""


@pytest.mark.parametrize(
    ("kind", "content", "wanted"),
    [
        ("mdx", case("mdx.mdx"), ["The garden"]),
        ("mdx", MDX, ["Apples", "Eat the {props.kind} fruit.", "Be quick", "Run."]),
        ("markdown", case("esm.md"), ["The shop is open."]),
        ("markdown", case("highlight.md"), []),
        ("markdown", case("tabs.md"), ["Summer", "Cut the grass every week.", "Winter", "Feed the birds."]),
        ("markdown", case("admonition.md"), ["Cold nights", "Bring the plants into the house."]),
        ("markdown", case("alert.md"), ["Save time\nYou can close the window."]),
        (
            "markdown",
            case("labels.md"),
            ["Our new office", "We have moved to a larger house.", "The new house", "A red house"],
        ),
        ("markdown", "[^1]: First.\n\n    Second.\n\n        code\n", ["First.", "Second."]),
        ("markdown", '```\n!!! note "Code"\nimport a from "b"\n```\nText.\n', ["Text."]),
        ("markdown", "import duties are high.\n", ["import duties are high."]),
    ],
)
def test_a_dialects_text_is_translated_and_its_syntax_stays(kind, content, wanted):
    assert texts(kind, content) == wanted
    assert translate(kind, content, upper).lower() == content.lower().replace(
        "title: the garden", 'title: "the garden"'
    )


def test_a_translation_cannot_start_javascript():
    assert translate("mdx", "Hello\n", saying("a {b} <c")) == "a \\{b\\} &lt;c\n"


def test_a_heading_keeps_the_id_that_links_use():
    content = "## Set up\n\n## Set up\n\n## Own {#own}\n"
    output = translate("markdown", content, saying("Einrichten"))
    assert output.split("\n\n") == [
        '## <a id="set-up"></a>Einrichten',
        '## <a id="set-up-1"></a><a id="set-up_1"></a>Einrichten',
        "## Einrichten {#own}\n",
    ]


@pytest.mark.parametrize(
    ("page", "wanted"),
    [
        (
            "<p>Hi <%= user.name %> you <% if a > b %>go</p>",
            "<p>HI <%= user.name %> YOU <% if a > b %>GO</p>",
        ),
        ('<p title="<?= $a ?>">Hi <?php echo $b; ?></p>', '<p title="<?= $a ?>">HI <?php echo $b; ?></p>'),
        ("---\nlayout: page\n---\n<p>Hi</p>", "---\nlayout: page\n---\n<p>HI</p>"),
        (
            '<span class="material-icons">search</span> Find',
            '<span class="material-icons">search</span> FIND',
        ),
        (case("url.html"), case("url.html").replace("Look at", "LOOK AT").replace("today", "TODAY")),
        (
            "<select><option>Small<option value=b>Big</select>",
            '<select><option value="Small">SMALL<option value=b>BIG</select>',
        ),
        ('<textarea placeholder="Name">keep</textarea>', '<textarea placeholder="NAME">keep</textarea>'),
        (
            '<div translate="no">a <p translate="yes">b</p> c</div>',
            '<div translate="no">a <p translate="yes">B</p> c</div>',
        ),
    ],
)
def test_templates_icons_and_forms_work_as_before(page, wanted):
    assert translate("html", page, upper) == wanted


def test_a_doctype_is_copied_and_cdata_is_translated():
    text = case("doctype.xmltext") + "<a><![CDATA[Fish & chips]]></a>"
    page = Page(tokenize(text, "xml"), ("en", "de"), MarkupRules("xml"))
    wanted = text.replace("The house is red", "THE HOUSE IS RED").replace("Fish & chips", "FISH & CHIPS")
    assert page.write(map(upper, page.segments)) == wanted


def test_the_direction_is_that_of_the_targets_script():
    assert between("html", b'<html lang="en"><p>a', "en", "ar") == b'<html lang="ar" dir="rtl"><p>A'
    assert between("html", b'<html dir="rtl"><p dir="rtl">a', "he", "en") == b'<html dir="ltr"><p dir="ltr">A'


def srt(*cues):
    return "".join(f"{n}\n00:00:0{n},000 --> 00:00:0{n},900\n{text}\n\n" for n, text in enumerate(cues, 1))


def test_cues_are_merged_if_the_translation_has_too_few_words():
    output = translate("srt", srt("Thank you", "very much.", "Bye."), saying("Danke."))
    assert (
        output == "1\n00:00:01,000 --> 00:00:02,900\nDanke.\n\n2\n00:00:03,000 --> 00:00:03,900\nDanke.\n\n"
    )


@pytest.mark.parametrize(
    ("content", "wanted"),
    [
        (srt("I spoke with Mr.", "Smith about it."), ["I spoke with Mr. Smith about it."]),
        (srt("I spoke with Tom.", "He left."), ["I spoke with Tom.", "He left."]),
        (srt("WARNING: Hot.", "ANNA: Yes."), ["WARNING: Hot.", "Yes."]),
        (srt("One\nline.", "Two.").replace("\n", "\n\n"), ["One line.", "Two."]),
        (srt("One.", "Two.").replace("-->", "—>"), ["One.", "Two."]),
    ],
)
def test_subtitles_are_read_as_a_viewer_would(content, wanted):
    assert texts("srt", content) == wanted


def test_word_times_stay_on_words():
    output = translate("vtt", case("wordtimes.vtt"), saying("heute backen wir Brot"))
    timed = "heute<00:00:00.400><c> backen</c><00:00:00.800><c> wir</c><00:00:01.200><c> Brot</c>"
    assert timed in output and output.count("\nheute backen wir Brot\n") == 2
    assert re.findall(".*-->.*", output) == re.findall(".*-->.*", case("wordtimes.vtt"))


@pytest.mark.parametrize(
    ("kind", "nested", "limit"),
    [
        ("html", lambda depth: "<b>" * depth + "a" + "</b>" * depth, 100),
        (
            "xliff",
            lambda depth: "<xliff>" + "<group>" * (depth - 1) + "</group>" * (depth - 1) + "</xliff>",
            100,
        ),
        ("markdown", lambda depth: "".join(f"{'  ' * level}- a\n" for level in range(depth)), 40),
    ],
)
def test_the_stated_limit_of_nesting_is_the_real_one(kind, nested, limit):
    read(kind, nested(limit))
    with pytest.raises(InputError, match=f"limit of {limit} levels"):
        read(kind, nested(limit + 1))


def test_an_output_whose_structure_has_changed_is_not_given_out(monkeypatch):
    monkeypatch.setattr(html.Page, "write", lambda page, translations: "<p>A")
    with pytest.raises(InputError, match="change its structure at 'p'"):
        translate("html", "<p>a</p>", upper)
