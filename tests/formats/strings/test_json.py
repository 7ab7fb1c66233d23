"""JSON string files, and the ICU messages in them."""

import json

import pytest
from string_files import adding, awkward, identity, opened, real_files, shout, swap, texts, translated

from nmtkit.errors import InputError

FILES = "{n, plural, one {# file} other {# files}}"


def message(text, translator=shout, language="de"):
    return json.loads(translated("json", json.dumps([text]), translator, language))[0]


def test_only_string_values_change():
    layout = (
        '\ufeff{\r\n\t"a" : "%s", "a": ["%s", {"b\\"": "%s"}],\r\n"n": [1.10, 1e999, '
        + "9" * 5000
        + ", null]}"
    )
    assert translated("json", layout % ("x", "y", "é"), shout).decode() == layout % ("X", "Y", "É")


def test_escapes_are_written_as_the_file_writes_them():
    assert translated("json", r'["caf\u00e9"]', shout) == rb'["CAF\u00c9"]'
    assert translated("json", r'["a\/b"]', identity) == rb'["a\/b"]'


@pytest.mark.parametrize(
    ("text", "translator", "expected"),
    [
        (
            "Hi {{ user }}, $t(a.b, {'c': 1}) @:d.e %{f} $1",
            shout,
            "HI {{ user }}, $t(a.b, {'c': 1}) @:d.e %{f} $1",
        ),
        ("<0>a</0> and <b>{c} d</b>", swap, "<b>{c} d</b> and <0>a</0>"),
        ("<icon/> and <who></who>", swap, "<who></who> and <icon/>"),
        ("Run <code>ls</code><br>now", shout, "RUN <code>ls</code><br>NOW"),
        ("a", adding(' "b" {c} <d> %s'), 'A "b" ｛c｝ ＜d> ％s'),
        ("It''s '{'a {b, date, short}", adding(" l'eau"), "IT''S '{'A {b, date, short} l''eau"),
        (
            "{name} and l'",
            lambda one: swap(one)._replace(text="l'{name}", verbatim=[one.verbatim[0].shifted(2)]),
            "l’{name}",
        ),
        (FILES, adding(" # '"), "{n, plural, one {# FILE ＃ ’} other {# FILES ＃ ’}}"),
        (f"Delete {FILES}?", shout, "{n, plural, one {DELETE # FILE?} other {DELETE # FILES?}}"),
        (
            f"{FILES} and {FILES} left",
            shout,
            " AND ".join([FILES.replace("files", "FILES").replace("file", "FILE")] * 2) + " LEFT",
        ),
        (
            "{g, select, f {She has {n, plural, offset:1 =0 {none} other {# more}}} other {{x}}}",
            shout,
            "{g, select, f {{n, plural, offset:1 =0 {SHE HAS NONE} one {SHE HAS # MORE} "
            "other {SHE HAS # MORE}}} other {{x}}}",
        ),
    ],
)
def test_messages_keep_their_syntax(text, translator, expected):
    assert message(text, translator) == expected
    assert message(text, identity) == text


def test_the_model_reads_whole_sentences_with_a_fitting_number():
    content = json.dumps(["{who} has {n, plural, =0 {no files} one {{n} file} other {# files}}."])
    assert texts("json", content) == [
        "{who} has no files.",
        "{who} has {n} (=1) file.",
        "{who} has # (=37) files.",
    ]


def test_plurals_get_the_forms_of_the_target_language():
    assert (
        message(FILES, language="ru")
        == "{n, plural, one {# FILE} few {# FILES} many {# FILES} other {# FILES}}"
    )
    content = '{\n  "a_one": "{{count}} cat",\n  "a_other": "{{count}} cats",\n  "b_other": "else"\n}'
    assert list(json.loads(translated("json", content, shout, "pl"))) == [
        "a_one",
        "a_few",
        "a_many",
        "a_other",
        "b_other",
    ]
    assert texts("json", content) == ["{{count}} (=1) cat", "{{count}} (=37) cats", "else"]


def test_notes_for_translators_are_kept():
    arb = {"@@locale": "en", "a": "Hi", "@a": {"description": "Greets"}}
    assert json.loads(translated("json", json.dumps(arb), shout)) == arb | {"@@locale": "de", "a": "HI"}
    extension = {
        "a": {"message": "Hi $WHO$", "description": "Greets", "placeholders": {"who": {"example": "Al"}}}
    }
    assert texts("json", json.dumps(extension)) == ["Hi $WHO$"]
    assert texts("json", '{"error": {"message": "Oh", "description": "No"}, "b": "Hi"}') == ["Oh", "No", "Hi"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "line 1"),
        ('{\n"a": "b"\n"c": 1}', "line 3"),
        ('"a"', "neither an object"),
        ('{"@@locale": "fr"}', "locale as 'fr'"),
        (r'["\ud800"]', "not a character"),
        ('[\n"{n, plural, one {a} other {b}"]', "line 2, the ICU argument 'n'"),
        pytest.param("[" * 200 + "]" * 200, "nested", id="deep"),
        pytest.param("[" * 200_000, "nested", id="deeper"),
        pytest.param(json.dumps(["{a, select, b {" * 1000]), "nested", id="deep ICU"),
    ],
)
def test_a_damaged_file_is_refused(content, cause):
    with pytest.raises(InputError, match=cause):
        opened("json", content)


@real_files("json")
def test_real_files_keep_their_structure(path):
    def keys(value):
        return [(key, keys(one)) for key, one in value.items()] if isinstance(value, dict) else type(value)

    content = path.read_bytes()
    changed = translated("json", content, awkward)
    assert translated("json", content, identity) == content
    assert keys(json.loads(changed)) == keys(json.loads(content))
    assert [changed.count(one) for one in b"{}<"] == [content.count(one) for one in b"{}<"]
