"""YAML, Java's properties, and Apple's two formats."""

import json

import pytest
import yaml
from string_files import adding, opened, shout, texts, translated

from nmtkit.errors import InputError

RAILS = """# The shop
en:
  hello: Hello world  # a greeting
  shared: &shared
    save: &save "Save %{model}"
  form: {<<: *shared, note: 'It''s ready', again: *save}
  inbox:
    one: One message
    other: "%{count} messages"
  order:
    - :year
  long: >
    Some text
    that is folded.

    And more.
  enabled: true
  answer: Yes
"""


def test_a_rails_file_keeps_its_comments_anchors_and_styles():
    wanted = RAILS.replace("\nen:", "\nde:").replace("Some text\n    that", "Some text that")
    for words in (
        "Hello world",
        "Save ",
        "It''s ready",
        "One message",
        " messages",
        "Some text that is folded",
        "And more",
    ):
        wanted = wanted.replace(words, words.upper())
    assert translated("yaml", RAILS, shout).decode() == wanted.replace("Yes", '"YES"')


def test_rails_gets_the_targets_plural_forms_and_norwegian_is_not_false():
    assert set(yaml.safe_load(translated("yaml", RAILS, shout, "ru"))["ru"]["inbox"]) == {
        "one",
        "few",
        "many",
        "other",
    }
    assert list(yaml.safe_load(translated("yaml", RAILS, shout, "no"))) == ["no"]
    assert set(
        yaml.safe_load(translated("yaml", 'a: {one: A cat, other: "%{count} cats"}', shout, "pl"))["a"]
    ) > {"few"}


@pytest.mark.parametrize("words", [": b", " #c", ", d]", " 'e' \\", "\u2028"])
def test_a_plain_yaml_value_is_quoted_when_it_has_to_be(words):
    assert yaml.safe_load(translated("yaml", "a: [Text, Text]", adding(words))) == {"a": [f"TEXT{words}"] * 2}


def test_properties_have_their_separators_escapes_and_continued_lines_read():
    content = "! Note\na\\ b : Caf\\u00e9 \\\n    time\nc Open\\nnow\nempty\n"
    assert texts("properties", content) == ["Café time", "Open\nnow"]
    assert opened("properties", content).segments[0].context[1:3] == ("a b", "Note")
    assert (
        translated("properties", content, shout) == b"! Note\na\\ b : CAF\\u00c9 TIME\nc OPEN\\nNOW\nempty\n"
    )
    assert translated("properties", "a=Café", shout).decode() == "a=CAFÉ"


def test_an_apostrophe_is_doubled_only_for_message_format():
    assert translated("properties", "a=Hi {0}\nb=Hi\n", adding(" l'ami")) == b"a=HI {0} l''ami\nb=HI l'ami\n"


def test_apples_strings_keep_their_encoding_comments_and_placeholders():
    content = (
        '/* A "verb" */\n"a" = "Open \\"%@\\" for %1$lld days";\n// Short\nb = "Hi\\nthere";\n"Alone";\n'
    )
    assert [segment.context.note for segment in opened("strings", content).segments] == [
        'A "verb"',
        "Short",
        "",
    ]
    assert translated("strings", content.encode("utf-16"), shout).decode("utf-16") == (
        '/* A "verb" */\n"a" = "OPEN \\"%@\\" FOR %1$lld DAYS";\n'
        '// Short\nb = "HI\\nTHERE";\n"Alone" = "ALONE";\n'
    )


def unit(text, state="translated"):
    return {"stringUnit": {"state": state, "value": text}}


def test_a_string_catalog_gains_the_target_as_xcode_would_write_it():
    def written(strings):
        return json.dumps({"sourceLanguage": "en", "strings": strings}, indent=2, separators=(",", " : "))

    plural = {"variations": {"plural": {"one": unit("A book"), "other": unit("%lld books")}}}
    strings = {
        "Hello %@": {"comment": "A greeting"},
        "books": {"localizations": {"en": plural, "sv": unit("Bok")}},
        "Done": {"localizations": {"ru": unit("Gotovo")}},
        "Brand": {"shouldTranslate": False},
    }
    output = translated("xcstrings", written(strings), shout, "ru").decode()
    forms = dict.fromkeys(["few", "many", "one", "other"], unit("%lld BOOKS", "needs_review"))
    strings["Hello %@"]["localizations"] = {"ru": unit("HELLO %@", "needs_review")}
    strings["books"]["localizations"] = dict(
        sorted((strings["books"]["localizations"] | {"ru": {"variations": {"plural": forms}}}).items())
    )
    assert output == written(strings)


@pytest.mark.parametrize(
    ("kind", "content", "cause"),
    [
        ("yaml", "a: b\n\tc: d", "not valid YAML, line 2"),
        ("yaml", "Just a sentence", "not a file of strings"),
        ("yaml", "fr:\n  a: Bonjour", "gives its language as 'fr'"),
        ("yaml", "[" * 200 + "]" * 200, "nested over 100"),
        ("strings", '"a" = "b";\n"c" = "d"\n', "At line 2"),
        ("xcstrings", '{"strings": []}', "not a string catalog"),
        ("xcstrings", '{"sourceLanguage": "fr", "strings": {}}', "source language as 'fr'"),
    ],
)
def test_a_damaged_file_is_refused_with_the_cause(kind, content, cause):
    with pytest.raises(InputError, match=cause):
        opened(kind, content)
