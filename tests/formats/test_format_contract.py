"""What holds for every format in the registry. Each output is read by a parser that is not ours."""

import io
import json
import re
import zipfile
from html.parser import HTMLParser

import docx
import openpyxl
import polib
import pptx
import pytest
import yaml
from archives import book, presentation, workbook
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree
from markdown_it import MarkdownIt
from string_files import adding, identity, opened, shout, swap, translated

from nmtkit.formats.registry import FORMATS


def word_file():
    document = docx.Document()
    paragraph = document.add_paragraph("Cats and ")
    paragraph.add_run("dogs").bold = True
    document.add_table(1, 1).cell(0, 0).text = "Birds and bees"
    saved = io.BytesIO()
    document.save(saved)
    return saved.getvalue()


def xml_shape(content):
    return sorted((element.tag, element.items()) for element in etree.fromstring(content).iter())


def docx_shape(content):
    document = docx.Document(io.BytesIO(content))
    bold = [run for paragraph in document.paragraphs for run in paragraph.runs if run.bold]
    return len(document.paragraphs), len(document.tables), len(bold)


def html_shape(content):
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, [name for name, _ in attributes]))
    parser.handle_endtag = lambda tag: tags.append((f"/{tag}", []))
    parser.handle_comment = lambda comment: tags.append(("!", []))
    parser.feed(content.decode())
    return sorted(tags)


def markdown_shape(content):
    without_anchors = re.sub('<a id="[^"]*"></a>', "", content.decode())
    return html_shape(MarkdownIt("commonmark").enable("table").render(without_anchors).encode())


def cue_shape(content):
    cues = content.decode().strip().split("\n\n")
    return [(re.findall(".*-->.*", cue), sorted(re.findall("</?[a-z]+>", cue))) for cue in cues]


def po_shape(content):
    return [(entry.msgid, entry.comment) for entry in polib.pofile(content.decode())]


def xliff_shape(content):
    """A unit's target, if it has one, has to be like its source."""
    units = etree.fromstring(content).iter("{*}trans-unit")
    return [{tuple(inner.tag for inner in side) for side in unit} for unit in units]


def json_shape(content):
    return json.loads(content, object_pairs_hook=lambda pairs: [(key, type(value)) for key, value in pairs])


def pptx_shape(content):
    shapes = pptx.Presentation(io.BytesIO(content)).slides[0].shapes
    paragraphs = [paragraph for shape in shapes for paragraph in shape.text_frame.paragraphs]
    return [sum(bool(run.font.bold) for run in paragraph.runs) for paragraph in paragraphs]


def xlsx_shape(content):
    cells = (cell for row in openpyxl.load_workbook(io.BytesIO(content)).active for cell in row)
    return [cell.data_type == "s" or cell.value for cell in cells]


def epub_shape(content):
    archive = zipfile.ZipFile(io.BytesIO(content))
    return archive.namelist(), xml_shape(archive.read("OPS/page one.xhtml"))


def yaml_shape(content):
    (strings,) = yaml.safe_load(content).values()
    return json_shape(json.dumps(strings))


def properties_shape(content):
    """A backslash at the end of a line would join it to the next."""
    return re.findall(rb"(?m)^(\w+)=(?:[^\\\r\n]|\\.)+$", content), content.count(b"\n")


def strings_shape(content):
    return re.sub(rb'= "(?:[^"\\]|\\.)+";', b"", content)


def xcstrings_shape(content):
    return list(json.loads(content)["strings"])


CUES = """1
00:00:01{0}000 --> 00:00:02{0}000
Cats and <i>dogs</i>.

2
00:00:03{0}000 --> 00:00:04{0}000
Birds and bees
"""
XLIFF = """<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">
<file original="a" source-language="en" target-language="de" datatype="plaintext"><body>
<trans-unit id="a"><source>Cats and <g id="1">dogs</g></source></trans-unit>
<trans-unit id="b"><source>Birds and bees</source></trans-unit>
</body></file></xliff>
"""
SAMPLES = {
    "text": ("Cats and dogs\n\nBirds and bees\n", lambda content: content.count(b"\n")),
    "srt": (CUES.format(","), cue_shape),
    "vtt": ("WEBVTT\n\n" + CUES.format("."), cue_shape),
    "po": ('#. Pets\nmsgid "Cats and dogs"\nmsgstr ""\n\nmsgid "Birds and bees"\nmsgstr ""\n', po_shape),
    "xliff": (XLIFF, xliff_shape),
    "html": ('<p title="Birds and bees">Cats and <b>dogs</b></p>\n<!-- note -->\n', html_shape),
    "markdown": ("# Cats and *dogs*\n\n| Birds and bees |\n| --- |\n", markdown_shape),
    "mdx": ("import A from 'a'\n\n# Cats and *dogs*\n\n<A b={1} />\n\n- Birds and bees\n", markdown_shape),
    "docx": (word_file(), docx_shape),
    "json": ('{"a": "Cats and dogs", "b": {"c": "Birds and bees"}, "d": 1}\n', json_shape),
    "xhtml": (
        '<html><body><p title="Birds and bees">Cats and <b>dogs</b><br/></p></body></html>',
        html_shape,
    ),
    "epub": (book("<p>Cats and <b>dogs</b></p>", "Birds and bees"), epub_shape),
    "pptx": (presentation(["Cats and ", "dogs"], "Birds and bees"), pptx_shape),
    "xlsx": (workbook([["Cats and dogs", 2], ["Birds and bees", "=B1*2"]]), xlsx_shape),
    "yaml": ("app:\n  a: Cats and dogs # pets\n  b:\n    c: |\n      Birds and bees\n  d: 1\n", yaml_shape),
    "properties": ("# Pets\na=Cats and dogs\nb=Birds and bees\n", properties_shape),
    "strings": ('/* Pets */\n"a" = "Cats and dogs";\n"b" = "Birds and bees";\n', strings_shape),
    "xcstrings": (
        '{"sourceLanguage": "en", "strings": {"Cats and dogs": {}, "Birds and bees": {"comment": "A"}}}',
        xcstrings_shape,
    ),
    "android": (
        '<resources>\n<string name="a">Cats and <b>dogs</b></string>\n'
        '<string name="b">Birds and bees</string>\n</resources>\n',
        xml_shape,
    ),
}
HOLDS_BOTH_LANGUAGES = {"po", "xliff", "xcstrings"}
SYNTAX = [
    "<b>",
    "</p>",
    "<!--",
    "&",
    "]]>",
    '"',
    "'",
    "\\",
    "\n\n",
    "\r",
    "\0",
    "-->",
    "|",
    "*",
    "`",
    "[a](b)",
    "{",
    "# ",
    "a",
]

every_format = pytest.mark.parametrize("kind", FORMATS)


def sample(kind):
    content, shape = SAMPLES[kind]
    return content.encode() if isinstance(content, str) else content, shape


@every_format
def test_an_identity_translation_keeps_every_byte(kind):
    content, _ = sample(kind)
    output = translated(kind, content, identity)
    if kind in HOLDS_BOTH_LANGUAGES:  # such a file gains its targets
        remaining = iter(output)
        assert all(byte in remaining for byte in content)
    else:
        assert output == content


@every_format
@pytest.mark.parametrize("translator", [shout, swap])
def test_a_translation_keeps_the_structure(kind, translator):
    content, shape = sample(kind)
    output = translated(kind, content, translator)
    assert output != content
    assert shape(output) == shape(content)


@every_format
@given(hostile=st.lists(st.sampled_from(SYNTAX), min_size=1, max_size=6).map("".join))
def test_hostile_text_stays_text(kind, hostile):
    content, shape = sample(kind)
    assert shape(translated(kind, content, adding(f" {hostile}"))) == shape(content)


@every_format
def test_each_segment_has_a_key_a_location_and_its_neighbours(kind):
    first, second = (segment for segment in opened(kind, sample(kind)[0]).segments)
    assert first.context.key != second.context.key
    assert first.context.location and second.context.location
    assert (first.context.after, second.context.before) == (second.text, first.text)


def test_a_key_stays_when_other_text_changes():
    def keys(content):
        return [segment.context.key for segment in opened("markdown", content).segments]

    assert keys("One\n\nTwo\n")[1] == keys("Zero\n\nUno\n\nTwo\n")[2]


@pytest.mark.parametrize(
    ("kind", "content"),
    [
        ("po", '#. A verb\nmsgid "Open"\nmsgid_plural "Opens"\nmsgstr[0] "Cats and dogs"\nmsgstr[1] ""\n'),
        (
            "xliff",
            XLIFF.replace(
                "</source>", '</source><target state="new">Cats and dogs</target><note>A verb</note>', 1
            ),
        ),
    ],
)
def test_a_segment_has_the_developers_note_and_any_old_translation(kind, content):
    context = opened(kind, content).segments[0].context
    assert (context.note, context.target) == ("A verb", "Cats and dogs")
