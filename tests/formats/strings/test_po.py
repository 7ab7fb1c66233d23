"""gettext catalogs. polib and msgfmt are the independent readers."""

import shutil
import subprocess

import polib
import pytest
from string_files import adding, awkward, identity, opened, real_files, shout, swap, texts, translated

from nmtkit.errors import InputError
from nmtkit.text.masking import MaskedSentence
from nmtkit.text.placeholders import Protected

GERMAN = r"""# A comment
msgid ""
msgstr ""
"Language: de_CH\n"
"Content-Type: text/plain; charset=utf-8\n"
"Plural-Forms: nplurals=2; plural=(n != 1);\n"

"""
DAYS = '#, c-format\nmsgid "%d day"\nmsgid_plural "%d days"\nmsgstr[0] ""\nmsgstr[1] ""\n'


def entry(msgid, flags=""):
    return f'{flags}\nmsgid "{msgid}"\nmsgstr ""\n'


def catalog(content, translator=shout, language="de"):
    return polib.pofile(translated("po", content, translator, language).decode())


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_only_empty_entries_change(newline):
    kept = '#, fuzzy\nmsgid "Yes"\nmsgstr ""\n"J"\n  "a"\n\n#~ msgid "Old"\n#~ msgstr ""\n\n#: a.c:1\n'
    before = f'\ufeff{GERMAN}{kept}#| msgid "Opn"\nmsgctxt "verb"\nmsgid "Open"\nmsgstr ""'
    after = f'\ufeff{GERMAN}{kept}#, fuzzy\n#| msgid "Opn"\nmsgctxt "verb"\nmsgid "Open"\nmsgstr "OPEN"'
    assert translated("po", before.replace("\n", newline), shout).decode() == after.replace("\n", newline)


def test_a_template_gets_the_header_of_the_language():
    template = '#, fuzzy\nmsgid ""\nmsgstr "Content-Type: text/plain; charset=CHARSET\\n"\n\n' + DAYS
    for content in (template, DAYS):
        result = catalog(content, language="de-AT")
        assert result.metadata == {
            "Content-Type": "text/plain; charset=UTF-8",
            "Language": "de_AT",
            "Plural-Forms": "nplurals=2; plural=(n != 1);",
        }
        assert not result.metadata_is_fuzzy
        assert result[0].flags == ["fuzzy", "c-format"]


@pytest.mark.parametrize(
    ("language", "expected"),
    [
        ("de", ["%d (=1) day", "%d (=37) days"]),
        ("ja", ["%d (=37) days"]),
        ("ru", ["%d (=1) day", "%d (=3) days", "%d (=37) days"]),
    ],
)
def test_each_plural_form_is_translated_with_a_number_that_it_serves(language, expected):
    assert texts("po", DAYS, language) == expected
    assert len(catalog(DAYS, language=language)[0].msgstr_plural) == len(expected)


def test_a_singular_that_serves_21_shows_its_number():
    content = DAYS.replace('"%d day"', '"one day"')
    assert catalog(content)[0].msgstr_plural[0] == "ONE DAY"
    assert catalog(content, language="ru")[0].msgstr_plural[0] == "%d DAYS"


@pytest.mark.parametrize(
    ("message", "expected"),
    [("%d day", "1 day"), ("%d day for %s", "1 day for X2"), ("%d day in 1 year", "37 day in 1 year")],
)
def test_the_model_reads_a_singular_with_the_number_one(message, expected):
    segment = opened("po", DAYS.replace('"%d day"', f'"{message}"')).segments[0]
    counts = dict(segment.counts)
    protected = [Protected(span, "code", counts.get(span)) for span in segment.verbatim]
    assert MaskedSentence(segment.text, protected).masked.text == expected


def test_a_half_translated_plural_keeps_its_translation():
    content = GERMAN + DAYS.replace('[0] ""', '[0] "%d Tag"')
    assert catalog(content)[0].msgstr_plural == {0: "%d Tag", 1: "%d DAYS"}


def test_a_catalog_for_the_source_language_is_translated_from_its_strings():
    result = catalog(GERMAN.replace("de_CH", "en") + 'msgid "menu.open"\nmsgstr "Open it"\n')
    assert (result[0].msgstr, result.metadata["Language"]) == ("OPEN IT", "de")


@pytest.mark.parametrize(
    ("message", "translator", "expected"),
    [
        (r"\n  Hello\n", adding("!"), "\n  HELLO!\n"),
        (r"Say \"a\\b\"\tnow \303\251", shout, 'SAY "A\\B"\tNOW É'),
        (r"<b>a</b> and <a href=\"%(url)s\">b</a>", swap, '<a href="%(url)s">b</a> and <b>a</b>'),
        ("%(a)s and %(b)d", swap, "%(b)d and %(a)s"),
        ("Terms &amp; more", adding(" & <i>"), "TERMS &amp; MORE &amp; ＜i>"),
        ("%d%% done", adding(" 5% so"), "%d%% DONE 5%% so"),
        ("Tea and _Cake", swap, "_Cake and Tea"),
        (
            r"Enter the number that you wish\n    to use.\nThanks",
            shout,
            "ENTER THE NUMBER THAT YOU WISH TO USE.\nTHANKS",
        ),
        ("word " * 40, shout, "WORD " * 40),
    ],
)
def test_messages_keep_their_syntax(message, translator, expected):
    assert catalog(entry(message), translator)[0].msgstr == expected


def test_another_charset_becomes_utf8():
    content = (GERMAN.replace("utf-8", "ISO-8859-1") + entry("café")).encode("latin-1")
    result = catalog(content)
    assert (result[0].msgstr, result.encoding) == ("CAFÉ", "UTF-8")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no entries"),
        ('msgid "a"\nmsgstr "b\n', "line 2"),
        ('msgid "a"\n\nmsgid "b"\nmsgstr ""', "line 3, an entry has a second msgid"),
        ('\nmsgid "a"', "line 2, an entry has msgid."),
        ('msgid "a"\nmsgid_plural "b"\nmsgstr ""', "It needs"),
        ("<html>", "neither a comment"),
        (GERMAN.replace("de_CH", "fr"), "language as 'fr'"),
        (GERMAN.replace("utf-8", "klingon"), "klingon"),
        (GERMAN.replace("n != 1", "n / 0") + DAYS, "Plural-Forms"),
        (b'msgid "\xff"\nmsgstr ""', "encoding"),
    ],
)
def test_a_damaged_catalog_is_refused(content, cause):
    with pytest.raises(InputError, match=cause):
        opened("po", content)


@pytest.mark.skipif(not shutil.which("msgfmt"), reason="gettext's tools are not installed")
@pytest.mark.parametrize("language", ["de", "ru", "ar", "ja"])
def test_msgfmt_accepts_whatever_the_model_writes(language):
    content = (
        DAYS + entry(r"Hi {name}, {{x}}\n", "#, python-brace-format") + entry("% d to %s", "#, c-format")
    )
    checked = subprocess.run(
        ["msgfmt", "--check", "--use-fuzzy", "--output-file=-", "-"],
        input=translated("po", content, awkward, language),
        capture_output=True,
    )
    assert checked.returncode == 0, checked.stderr


@real_files("gettext")
def test_real_catalogs_keep_their_entries(path):
    before = polib.pofile(str(path))
    same = catalog(path.read_bytes(), identity)
    changed = catalog(path.read_bytes(), awkward)
    for old, copy, new in zip(before, same, changed, strict=True):
        assert (new.msgctxt, new.msgid, new.occurrences) == (old.msgctxt, old.msgid, old.occurrences)
        assert copy.msgstr == (old.msgstr or old.msgid) or old.msgid_plural
        assert new.fuzzy or new == old
        assert new.msgstr or all(new.msgstr_plural.values())
