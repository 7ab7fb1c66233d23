"""XLIFF 1.2 and 2.0."""

import re
from xml.etree import ElementTree

import pytest
from string_files import adding, awkward, identity, opened, real_files, shout, swap, texts, translated

from nmtkit.errors import InputError

REVIEW = 'state="needs-review-translation" state-qualifier="mt-suggestion"'


def version_1(units, attributes=""):
    root = '<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">'
    return f'{root}<file source-language="en-US"{attributes}><body>{units}</body></file></xliff>'


def version_2(units, attributes=""):
    root = f'<xliff version="2.0" xmlns="urn:oasis:names:tc:xliff:document:2.0" srcLang="en"{attributes}>'
    return f'{root}<file id="f">{units}</file></xliff>'


def unit(source, rest="", attributes=""):
    return f'<trans-unit id="u"{attributes}><source>{source}</source>{rest}</trans-unit>'


def targets(content, translator=shout):
    return re.findall(
        r"<target[^>]*>(.*?)</target>", translated("xliff", content, translator).decode(), re.DOTALL
    )


def test_a_target_is_added_for_review_in_version_1():
    units = "<trans-unit id='u'>\r\n\t<source>Hi</source>{}\r\n\t<note>Kept</note></trans-unit>"
    expected = version_1(units.format(f"\r\n\t<target {REVIEW}>HI</target>"), ' target-language="de"')
    assert translated("xliff", "\ufeff" + version_1(units.format("")), shout).decode() == "\ufeff" + expected


def test_a_target_is_added_for_review_in_version_2():
    units = "<unit><segment{}><source>Hi</source>{}</segment><ignorable><source> </source></ignorable></unit>"
    after = units.format(' state="translated" subState="nmtkit:needs-review"', "<target>HI</target>")
    assert translated("xliff", version_2(units.format("", "")), shout).decode() == version_2(
        after, ' trgLang="de"'
    )


def test_translations_and_untranslatable_units_are_kept():
    units = [
        unit("Yes", "<target>Ja</target>"),
        unit("OK", '<target state="translated">OK</target>'),
        unit("No", '<target state="new">Nein</target>'),
        unit("Brand", attributes=' translate="no"'),
        f'<group translate="no">{unit("Code")}</group>',
    ]
    content = version_1("".join(units), ' target-language="de-CH"')
    assert translated("xliff", content, shout).decode() == content


def test_empty_and_copied_targets_are_filled():
    units = [
        unit("a", "<target />"),
        unit("b", '<target state="needs-translation">b</target>'),
        unit("c", "<alt-trans><target>other</target></alt-trans>"),
        '<group translate="no">' + unit("d", attributes=' translate="yes"') + "</group>",
    ]
    assert targets(version_1("".join(units))) == ["A", "B", "C", "other", "D"]


def test_a_file_for_the_source_language_is_translated_from_its_targets():
    assert targets(version_1(unit("menu.open", "<target>Open</target>"), ' target-language="en"')) == ["OPEN"]


@pytest.mark.parametrize(
    "inline",
    [
        '<g id="1">A <g id="2">B</g></g>',
        '<x id="1" equiv-text="a &gt; b"/>',
        '<bx id="1" rid="r"/>A<ex id="2" rid="r"/>',
        '<bpt id="1">&lt;b></bpt>A<ept id="1">&lt;/b></ept>',
        '<ph id="1">&lt;img alt="<sub>kept</sub>"></ph>',
        '<x id="START_LINK_1" ctype="x-a"/>A<x id="CLOSE_LINK" ctype="x-a"/>',
        '<mrk mtype="protected">kept</mrk>',
        '<mrk id="1" translate="no">kept</mrk>',
        '<sm id="1" translate="no"/>kept &amp; safe<em startRef="1"/>',
        '<pc id="1">A</pc>',
        '<sc id="1"/>A<ec startRef="1"/>',
        "&lt;b&gt;A&lt;/b&gt; %s",
    ],
)
def test_inline_elements_move_with_their_words(inline):
    content = version_1(unit(f"{inline} and so"))
    assert targets(content, swap) == [f"so and {inline}"]
    assert targets(content, shout) == [f"{inline} AND SO"]


def test_the_model_reads_sentences_without_their_codes_and_layout():
    source = '<it id="1" pos="open">&lt;i></it>Read <x id="START_LINK"/>the\n   guide<x id="CLOSE_LINK"/>'
    assert texts("xliff", version_1(unit(source))) == ["Read the guide"]
    assert texts("xliff", version_1(unit(source, attributes=' xml:space="preserve"'))) == [
        "Read the\n   guide"
    ]


def test_what_the_model_writes_stays_text():
    assert targets(version_1(unit("a")), adding(" & < \0<g>")) == ["A &amp; &lt;  ＜g&gt;"]


def test_a_segmented_source_gives_a_segmented_target():
    segmented = '<mrk mtype="seg" mid="1">{}</mrk> <mrk mtype="seg" mid="2">{}</mrk>'
    content = version_1(unit("a b", f"<seg-source>{segmented.format('a', 'b')}</seg-source>"))
    assert (
        f"</seg-source><target {REVIEW}>{segmented.format('A', 'B')}"
        in translated("xliff", content, shout).decode()
    )
    assert texts("xliff", content) == ["a\n \nb"]


def test_the_branches_of_an_angular_plural_are_translated():
    plural = '{{VAR_PLURAL, plural, =1 {{{}}} other {{<x id="INTERPOLATION"/> {}}} }}'
    assert targets(version_1(unit(plural.format("a cat", "cats")))) == [plural.format("A CAT", "CATS")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (version_1("\n<trans-unit>"), "line 2"),
        (version_1("\n<trans-unit/>"), "line 2, a <trans-unit> has no <source>"),
        ("<tmx/>", "root element is <tmx>"),
        ('<xliff version="3.0"/>', "XLIFF 3.0"),
        (version_1("", ' target-language="fr"'), "target language as 'fr'"),
        (version_2("", ' trgLang="fr-CA"'), "target language as 'fr-CA'"),
        (version_1("").replace("en-US", "ja"), "source language as 'ja'"),
    ],
)
def test_a_damaged_file_is_refused(content, cause):
    with pytest.raises(InputError, match=cause):
        opened("xliff", content)


@real_files("xliff")
def test_real_files_get_targets_with_the_same_inline_elements(path):
    def pairs(translator):
        root = ElementTree.fromstring(translated("xliff", path.read_bytes(), translator))
        return [(one.find("{*}source"), one.find("{*}target")) for one in root.iterfind(".//{*}source/..")]

    for source, target in pairs(awkward):
        assert [one.attrib for one in source.iter()][1:] == [one.attrib for one in target.iter()][1:]
    for source, target in pairs(identity):
        assert list(source.itertext()) == list(target.itertext()) or b"<target>" in path.read_bytes()
