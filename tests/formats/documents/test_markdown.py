import re

import lxml.html
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from prose import (
    MARKUP,
    identity,
    read,
    real_files,
    rewriting,
    saying,
    swapping,
    texts,
    translate,
    unruly,
    upper,
)

from nmtkit.errors import InputError

READER = MarkdownIt().enable(["table", "strikethrough"])


def rendered(text):
    # kramdown reads Markdown right after these tags, where CommonMark needs a blank line.
    text = text.replace('markdown="1">\n', 'markdown="1">\n\n').replace("</div>\n", "</div>\n\n")
    text = re.sub('<a id="[^"]*"></a>', "", text)  # they keep the links to headings alive
    return lxml.html.fromstring(f"<main>{READER.render(text)}</main>")


def structure(text):
    return sorted(
        (one.tag, len(one), one.get("href", ""), one.get("src", ""), one.text if one.tag == "code" else "")
        for one in rendered(text).iter("*")
    )


@real_files("markdown")
def test_a_real_file_keeps_its_structure(path):
    text = path.read_text()
    assert translate("markdown", text, identity) == text
    _, front_matter, body = text.split("---\n", 2)
    _, new_front_matter, new_body = translate("markdown", text, unruly).split("---\n", 2)
    assert structure(new_body) == structure(body)
    assert yaml.safe_load(new_front_matter) | {"title": ""} == yaml.safe_load(front_matter) | {"title": ""}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# a *b* #\nc\n===\n", "# A *B* #\nC\n===\n"),
        ("## 1. a {#id}", "## 1. A {#id}"),
        ("\ufeff> 1. a\r\n>    b  \r\n>    c\r\n", "\ufeff> 1. A B  \r\n>    C\r\n"),
        ("- [x] a\n\t- b\\\n\tc", "- [x] A\n\t- B\\\n\tC"),
        ("a `b  c` d\n\n    e\n\n```f\ng\n```", "A `b  c` D\n\n    e\n\n```f\ng\n```"),
        ("| a | a |\n|:-|-|\n| `b\\|c` d | e \\| f |", "| A | A |\n|:-|-|\n| `b\\|c` D | E \\| F |"),
        ('[a](b_c "d") ![e *f*](g) <http://h.i> j', '[A](b_c "D") ![E F](g) <http://h.i> J'),
        ("[![a](b)](c)", "[![A](b)](c)"),
        ("[a] [b][] [c][a] ![b]\n\n[a]: x\n[b]: y", "[A][a] [B][b] [C][a] ![B][b]\n\n[a]: x\n[b]: y"),
        ("see http://a.b/c_d_*e, [1] and snake_case", "SEE http://a.b/c_d_*e, [1] AND SNAKE_CASE"),
        ("a \\* b &lt;c&gt;", "A \\* B &lt;C>"),
        (
            '<div markdown="1">\na *b*\n</div>\n```c\nd\n\ne\n```\nf',
            '<div markdown="1">\nA *B*\n</div>\n```c\nd\n\ne\n```\nF',
        ),
        ("a <kbd>b</kbd> <span title='c'>d</span><br>e", 'A <kbd>b</kbd> <span title="C">D</span><br>E'),
        ("> <div>\n>   <p>a\n>   b</p>\n> </div>", "> <div>\n>   <p>A B</p>\n> </div>"),
        ("<!-- a\n\nb -->\n<div\n\nc", "<!-- a\n\nb -->\n<div\n\nC"),
        (
            "* a\n{: .b }\n\n[c]({% link d.md %}){: .e} {{ f }}",
            "* A\n{: .b }\n\n[C]({% link d.md %}){: .e} {{ f }}",
        ),
        ("{% if a %}\nb\n{% endif %}", "{% if a %}\nB\n{% endif %}"),
        (
            "a\n{% highlight c %}\nb\n\nc\n{% endhighlight %}\nd",
            "A\n{% highlight c %}\nb\n\nc\n{% endhighlight %}\nD",
        ),
        ("a[^n] b\n\n[^n]: c d\n[^m]: e f", "A[^n] B\n\n[^n]: C D\n[^m]: E F"),
        ("> [!NOTE]\n> a $x_i$ :smile: $5 or $6", "> [!NOTE]\n> A $x_i$ :smile: $5 OR $6"),
        (":::tip\na\n:::\n\n$$\nx\n\ny\n$$", ":::tip\nA\n:::\n\n$$\nx\n\ny\n$$"),
        (
            "---\ntitle: a\nb: c\nsummary: >\n  d\n  e\n---\nf",
            '---\ntitle: "A"\nb: c\nsummary: "D E"\n---\nF',
        ),
        ('+++\ntitle = "a"\n+++\nb', '+++\ntitle = "A"\n+++\nB'),
        ("---\n\na\n\n---\n", "---\n\nA\n\n---\n"),
        ("</div>\r```c\rd\r```\re", "</div>\r```c\rd\r```\rE"),
        ("", ""),
    ],
)
def test_only_the_words_change(text, expected):
    assert translate("markdown", text, identity) == text
    assert translate("markdown", text, upper) == expected


def test_a_line_wrap_does_not_end_a_sentence():
    assert texts("markdown", "> One **long\n> line**.") == ["One long line."]


def test_emphasis_still_parses_after_the_words_move():
    assert translate("markdown", "a **b** [c](d) e", swapping) == "A [C](d) **B** E"
    unspaced = rewriting(str.strip)
    assert translate("markdown", "a _b_ c", unspaced) == "a*b*c"
    assert translate("markdown", 'a **"b"** c', unspaced) == 'a<strong>"b"</strong>c'


@pytest.mark.parametrize(
    "said", [MARKUP, "# a", "1. a", "- a", "> a", "---", "***", "[a]: b", "~~~", "a #", "<p"]
)
@pytest.mark.parametrize("text", ["a * b", "# a", "- a", "| a |\n|-|", "a\n="])
def test_the_models_text_stays_text(text, said):
    translated = translate("markdown", text, saying(said))
    assert structure(translated) == structure(text)
    assert rendered(translated).text_content().strip() == said


FRAGMENTS = [
    "a",
    "b c",
    " ",
    "\t",
    "\n",
    "\r\n",
    "\n\n",
    "|-|\n",
    "](u)",
    "![",
    "<b>",
    "</b>",
    "<p>",
    "&amp;",
]
FRAGMENTS += ["{{ x }}", "{: .y}", "[^1]", "~~", "> ", "- ", "# ", "\xa0", "$$\n", *"*_`[]|\\<"]


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=20).map("".join))
def test_any_text_comes_back_unchanged_from_a_translator_that_changes_nothing(text):
    assert translate("markdown", text, identity) == text


@pytest.mark.parametrize(
    ("text", "cause"),
    [("a\n\n" + ">" * 5000 + " b", "Line 3 .* limit of 40"), (b"a\n\0", "Line 2 .* not text")],
    ids=range(2),
)
def test_a_damaged_file_is_refused_with_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        read("markdown", text)
