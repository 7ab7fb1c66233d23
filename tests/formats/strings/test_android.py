"""Android's string resources."""

from xml.etree import ElementTree

import pytest
from string_files import adding, awkward, identity, opened, real_files, shout, swap, texts, translated

from nmtkit.errors import InputError

START = '<resources xmlns:xliff="urn:oasis:names:tc:xliff:document:1.2"><string name="a">'
END = "</string></resources>"
PLURALS = """<resources><plurals name="p">
  <item quantity="one">every day</item>
  <item quantity="other">every %d days</item>
</plurals></resources>"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_only_translatable_strings_change(encoding):
    layout = """\ufeff<?xml version='1.0'?>\r
<!DOCTYPE resources [<!ENTITY app "<b>Notes</b>">]>\r
<resources\r
    ><!-- <string> -->\r
  <string name='a' note="a > b">\r\n    {} &app;\r\n  </string>\r
  <string name="b" translatable="false">Kept</string><string name="c"/>\r
  <string name="d">@string/a</string><color name="e">#fff</color>\r
  <string-array name="f"><item>{}</item><item>?attr/g</item></string-array>\r
  <string-array name="h" translatable="false"><item>kept</item></string-array>\r
</resources>"""
    result = translated("android", layout.format("Open", "Thé").encode(encoding), shout)
    assert result.decode(encoding) == layout.format("OPEN", "THÉ")


@pytest.mark.parametrize(
    ("written", "text"),
    [
        (r"Don\'t \"go\" \\ \@ \u00e9\ud83d\ude00", 'Don\'t "go" \\ @ é😀'),
        ('"It\'s  so"  \n far', "It's  so far"),
        (r"One\nTwo &amp; &lt; 3", "One\nTwo & < 3"),
    ],
)
def test_the_model_reads_what_the_application_shows(written, text):
    assert texts("android", START + written + END) == [text]


@pytest.mark.parametrize(
    ("written", "translator", "expected"),
    [
        ("a", adding(' l\'eau "x" \\ & <'), r"A l\'eau \"x\" \\ &amp; &lt;"),
        ('" a  b "', shout, r"\u0020A \u0020B\u0020"),
        ("me and ?", swap, r"\? and me"),
        ("%1$s and %2$d x", swap, "%2$d x and %1$s"),
        ("%d done", adding(" 5%"), "%d DONE 5%%"),
        ('<b>a</b> and <a href="x">b <i>c</i></a>', swap, '<a href="x">b <i>c</i></a> and <b>a</b>'),
        ('Use <xliff:g id="n">Wi-Fi</xliff:g>', shout, 'USE <xliff:g id="n">Wi-Fi</xliff:g>'),
        (
            r"<![CDATA[<a href=\"x\">a</a> & b]]>",
            adding(" ]]>"),
            r"<![CDATA[<a href=\"x\">A</a> & B ]]]]><![CDATA[>]]>",
        ),
        ("&lt;b>a&lt;/b> b", shout, "&lt;b&gt;A&lt;/b&gt; B"),
    ],
)
def test_strings_keep_their_syntax(written, translator, expected):
    content = START + written + END
    assert translated("android", content, translator).decode() == START + expected + END
    assert translated("android", content, identity).decode() == content


def test_plurals_get_the_forms_of_the_target_language():
    assert texts("android", PLURALS) == ["every day", "every %d (=37) days"]
    items = ElementTree.fromstring(translated("android", PLURALS, shout, "ru")).iter("item")
    expected = dict.fromkeys(["one", "few", "many", "other"], "EVERY %d DAYS")
    assert {item.get("quantity"): item.text for item in items} == expected


def test_an_external_entity_is_not_read(tmp_path):
    (tmp_path / "private").write_text("secret")
    content = f'<!DOCTYPE resources [<!ENTITY e SYSTEM "{tmp_path}/private">]>{START}See &e;{END}'
    assert texts("android", content) == ["See &e;"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("<resources>\n<string>a & b</string></resources>", "line 2"),
        ("<manifest/>", "root element is <manifest>"),
        ('<resources xmlns:tools="http://schemas.android.com/tools" tools:locale="fr"/>', "language as 'fr'"),
        pytest.param(START + "<b>" * 5000, "depth", id="deep"),
    ],
)
def test_a_damaged_file_is_refused(content, cause):
    with pytest.raises(InputError, match=cause):
        opened("android", content)


@real_files("android")
def test_real_files_keep_their_structure(path):
    content = path.read_bytes()
    assert translated("android", content, identity) == content
    changed = ElementTree.fromstring(translated("android", content, awkward))
    for old, new in zip(ElementTree.fromstring(content).iter(), changed.iter(), strict=True):
        assert (old.tag, old.attrib) == (new.tag, new.attrib)
        assert (old.text != new.text) == (old.tag in ("string", "item") and "translatable" not in old.attrib)
