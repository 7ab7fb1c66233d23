"""What a program reads in a string stays as it is, and every plural form of the target is there."""

import json
from pathlib import Path

import polib
import pytest
from helpers import case
from string_files import shout, texts, translated

from nmtkit import Translator
from nmtkit.errors import InputError
from nmtkit.formats.corpus.tables.columns import Wanted
from nmtkit.formats.corpus.xliff import read_xliff
from nmtkit.languages import tags_as_asked, with_region
from nmtkit.text.placeholders import find_protected
from nmtkit.translation.protocol import Output, SegmentTranslator


class Shouting(SegmentTranslator):
    languages = "en", "de"

    def translate(self, queries):
        return [[Output(query.text.upper())] for query in queries]


def through_pipeline(name, content):
    Path(name).write_text(content)
    Translator(Shouting()).translate_file(name, "out/")
    return Path("out", name.replace(".pot", ".po")).read_text()


def message(text, language="de", translator=shout):
    return json.loads(translated("json", json.dumps({"a": text}), translator, language))["a"]


@pytest.mark.parametrize(
    ("name", "content", "wanted"),
    [
        (
            "a.json",
            '{"a": "Total: %price% for user_name, or use -v"}',
            "TOTAL: %price% FOR user_name, OR USE -v",
        ),
        ("a.json", case("colon.json"), "IN :days DAYS"),
        ("a.json", case("flag.json"), "PASS --output-folder TO"),
        ("a.json", case("date.json"), '"MMM d, yyyy"'),
        ("a.json", '{"a": "Enter it as dd/mm/yyyy now"}', "AS dd/mm/yyyy NOW"),
        ("a.pot", case("rst.pot"), 'msgstr "FOR EXAMPLE::"'),
        ("a.pot", 'msgid "See :ref:`the intro` now"\nmsgstr ""\n', "SEE :ref:`the intro` NOW"),
        ("a.json", case("plural.json"), '"{0} NO APPLES|{1} ONE APPLE|[2,*] :count APPLES"'),
        ("a.json", '{"a": "one apple | {count} apples"}', '"ONE APPLE | {count} APPLES"'),
    ],
)
def test_a_librarys_syntax_is_copied(name, content, wanted):
    assert wanted in through_pipeline(name, content)


@pytest.mark.parametrize(
    "text", ["It was 10:30 - a good time", "I am", "Wait--what?", "A day", "Note: see below"]
)
def test_prose_is_not_taken_for_syntax(text):
    assert find_protected(text, []) == []


def test_an_apostrophe_before_a_tag_starts_no_quotation():
    def eliding(segment):
        (tag,) = segment.tags
        return segment._replace(text="l'appli", tags=[tag._replace(span=tag.span._replace(start=2, end=7))])

    assert message("the <b>application</b>", "fr", eliding) == "l’<b>appli</b>"


@pytest.mark.parametrize("language", ["fr", "ru"])
def test_a_singular_that_serves_other_counts_shows_its_count(language):
    icu = message("{n, plural, one {One file} other {# files}}", language)
    assert icu.startswith("{n, plural, =1 {ONE FILE} one {# FILES} ")
    keys = json.loads(
        translated("json", '{"k_one": "One file", "k_other": "{{count}} files"}', shout, language)
    )
    assert keys["k_one"] == "{{count}} FILES"
    po = 'msgid "One file"\nmsgid_plural "%d files"\nmsgstr[0] ""\nmsgstr[1] ""\n'
    assert polib.pofile(translated("po", po, shout, language).decode())[0].msgstr_plural[0] == "%d FILES"
    items = '<item quantity="one">One file</item><item quantity="other">%d files</item>'
    android = translated(
        "android", f'<resources><plurals name="a">{items}</plurals></resources>', shout, language
    )
    assert b'"one">%d FILES' in android


def test_every_category_of_the_target_is_written():
    assert "many {# FILES}" in message("{n, plural, one {# file} other {# files}}", "fr")
    inner = "{m, plural, one {# dog} other {# dogs}}"
    assert message(f"{{n, plural, one {{{inner}}} other {{{inner}}}}}", "ru").count("few {") == 5
    keys = json.loads(translated("json", '{"k_other": "{{count}} files", "sex_other": "Other"}', shout, "pl"))
    assert list(keys) == ["k_one", "k_few", "k_many", "k_other", "sex_other"]


def xliff(source, target=""):
    unit = f'<trans-unit id="a"><source>{source}</source>{target}</trans-unit>'
    return f'<xliff version="1.2"><file source-language="en" target-language="ru">{unit}</file></xliff>'


def test_angulars_plurals_get_every_category():
    source = '{VAR_PLURAL, plural, =1 {one file} other {<x id="INTERPOLATION"/> files}}'
    assert 'few {<x id="INTERPOLATION"/> FILES}' in translated("xliff", xliff(source), shout, "ru").decode()


def test_an_ordinal_gets_the_targets_categories(t5):
    ordinal = (
        "{n, selectordinal, one {You are #st.} two {You are #nd.} few {You are #rd.} other {You are #th.}}"
    )
    assert texts("json", json.dumps({"a": ordinal}), "fr") == ["You are # (=1)st.", "You are # (=37)th."]
    visit = ordinal.replace("You are #", "This is your #").replace(".}", " visit.}")
    Path("a.json").write_text(json.dumps([visit]))
    t5.translate_file("a.json", "de.json")
    assert "other {Dies ist Ihr #. Besuch.}}" in Path("de.json").read_text()


@pytest.mark.parametrize(
    ("label", "wanted"),
    [
        ("Close the win&dow", "CLOSE THE &WINDOW"),
        ("E&xit", "&EXIT"),
        ("Pre_ferences", "_PREFERENCES"),
        ("Ask R&D", "ASK R&D"),
    ],
)
def test_an_access_key_inside_a_word_is_kept_apart(label, wanted):
    assert polib.pofile(translated("po", f'msgid "{label}"\nmsgstr ""\n', shout).decode())[0].msgstr == wanted


@pytest.mark.parametrize(
    "target", ["<target>Open</target>", '<target state="needs-translation">Old</target>']
)
def test_a_filler_target_is_translated_and_is_no_training_text(target):
    output = translated("xliff", xliff("Open", target), shout, "ru").decode()
    assert ">OPEN</target>" in output
    for content in (xliff("Open", target), output):
        with pytest.raises(InputError, match="no translated unit"):
            list(read_xliff([content], "a.xlf", Wanted(("en", "ru"))))


def test_a_guess_of_msgmerge_is_translated_once():
    output = translated("po", '#, fuzzy\n#| msgid "Open"\nmsgid "Close"\nmsgstr "Öffnen"\n', shout)
    (entry,) = polib.pofile(output.decode())
    assert (entry.msgstr, entry.fuzzy, entry.previous_msgid) == ("CLOSE", True, None)
    assert texts("po", output) == []


def test_identifiers_in_json_stay():
    values = {"type": "button", "iconName": "trash", "on": "saveFile", "label": "delete", "size": "File size"}
    assert texts("json", json.dumps(values)) == ["delete", "File size"]


@pytest.mark.parametrize(
    ("langs", "label", "tag", "in_word"),
    [
        (None, "zho_Hant", "zh-Hant", "zh-TW"),
        (None, "deu_Latn", "de", "de-DE"),
        (None, "pt_XX", "pt", "pt-BR"),
        ("en-pt-PT", "pt", "pt-PT", "pt-PT"),
        ("en-en-GB", "en", "en-GB", "en-GB"),
        ("en-sr@latin", "sr", "sr-Latn", "sr-Latn-RS"),
        ("en-FR-CA", "fr", "fr-CA", "fr-CA"),
    ],
)
def test_a_script_and_a_region_are_kept(langs, label, tag, in_word):
    assert tags_as_asked(langs, ("en", label)) == ("en", tag)
    assert with_region(tag) == in_word


@pytest.mark.parametrize(("declared", "target"), [("zh_TW", "zh"), ("pt_BR", "pt-PT"), ("sr@latin", "sr")])
def test_two_varieties_are_never_mixed(declared, target):
    content = f'msgid ""\nmsgstr "Language: {declared}\\n"\n\nmsgid "Open"\nmsgstr ""\n'
    with pytest.raises(InputError, match=declared):
        texts("po", content, target)


def test_deeply_nested_tags_are_all_kept():
    nested = "<b>" * 3000 + "a" + "</b> b" * 3000
    assert message(nested) == nested.upper().replace("B>", "b>")


def test_a_count_that_starts_a_sentence_is_read_as_a_number():
    class Recording(Shouting):
        def translate(self, queries):
            self.read = [query.text for query in queries]
            return super().translate(queries)

    model = Recording()
    Path("a.json").write_text('["{n, plural, one {# file is gone} other {# files are gone}}"]')
    Translator(model).translate_file("a.json", "out/")
    assert model.read == ["1 file is gone", "37 files are gone"]
