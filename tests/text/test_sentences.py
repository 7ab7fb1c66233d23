"""Splitting lines into sentences, and joining their translations."""

import json

import pytest
from helpers import nmtkit
from hypothesis import given
from hypothesis import strategies as st

from nmtkit import NmtkitError, Translator
from nmtkit.text.checks import run_checks
from nmtkit.text.joining import _space_between
from nmtkit.text.placeholders import find_protected
from nmtkit.text.segment import Span
from nmtkit.text.sentences import split_sentences


def split(text, language):
    protected = [one.span for one in find_protected(text, [])]
    return [span.of(text) for span in split_sentences(text, Span(0, len(text)), language, protected)]


@pytest.fixture(scope="module")
def translator(trained):
    return Translator.load(trained)


@pytest.mark.parametrize(
    ("language", "sentences"),
    [
        ("en", ["The shop is closed.", "We open on Monday."]),
        ("en", ['"Stop!" she said.', "Nobody moved."]),
        ("en", ['He said: "It is late.', 'We have to go."', "Then he left."]),
        ("en", ["See fig. 2, e.g. the U.S. data."]),
        ("en", ["the shop is closed.", "we open on monday."]),
        ("en", ["See https://example.org/a?b=1.", "help@example.org answers too."]),
        ("de", ["Dr. Weber kam am 3. Oktober, d. h. um 9.30 Uhr."]),
        ("de", ["3. Oktober ist ein Feiertag."]),
        ("de", ["Das war 1990.", "Im 19. Jahrhundert war es anders."]),
        ("de", ["Siehe Seite 12.", "Dort steht mehr."]),
        ("en", ["The shop is closed.", "iPhones are sold out."]),
        ("en", ["**Stop.**", "We go home."]),
        ("en", ['"Are you there?" Tom asked.']),
        ("fr", ["« Il est tard. »", "Nous partons."]),
        ("src", ["One is here.", "Two is there."]),
    ],
)
def test_the_boundaries(language, sentences):
    assert split(" ".join(sentences), language) == sentences


def test_chinese_needs_no_spaces():
    assert split("他说：“你好。”我很好！再见", "zh") == ["他说：“你好。”", "我很好！", "再见"]
    assert _space_between("", "Hello.", "Fine.") == " "
    assert _space_between(" ", "你好。", "再见") == ""


@given(st.text(alphabet="aB1 .!?\"'»。\u00a0😀`"), st.sampled_from(["en", "de", "zh"]))
def test_splitting_loses_no_letter(text, language):
    letters = [one for one in "".join(split(f"B{text}", language)) if one.isalpha()]
    assert letters == [one for one in f"B{text}" if one.isalpha()]


@pytest.mark.parametrize("layout", ["{} {}", "{}  {}", "{}\t{}", "  \t{} {}", "1. {} {}", "- {} 😀 {} 🎉"])
def test_sentences_are_translated_apart_and_keep_their_layout(translator, pairs, layout):
    sentences = [source for source, _ in pairs[2][:2]]
    assert translator.translate([layout.format(*sentences)]) == [
        layout.format(*translator.translate(sentences))
    ]


def test_a_line_can_be_kept_whole(translator, trained, pairs):
    line = " ".join(source for source, _ in pairs[2][:2])
    (whole,) = translator.translate([line], split="none")
    assert whole != translator.translate([line])[0]
    assert nmtkit("translate", "--model", trained, "--split", "none", stdin=line).ok().out == whole + "\n"
    with pytest.raises(NmtkitError, match="split: there is no 'words'"):
        translator.translate([line], split="words")


def test_a_tab_in_a_translation_is_no_column(trained):
    out = nmtkit("translate", "--model", trained, "--n-best", 2, "--alignments", stdin="Hund\tKatze").ok().out
    assert [line.count("\t") for line in out.splitlines()] == [3, 3]


def test_a_sentence_that_is_too_long_is_translated_in_parts(trained):
    result = nmtkit("translate", "--model", trained, "--format", "jsonl", stdin="Der Hund\n" + "Hund " * 600)
    short, long = map(json.loads, result.ok().out.splitlines())
    assert short["warnings"] == []
    assert "in parts" in long["warnings"][0] and "line 2: it has a sentence" in result.err


@pytest.mark.parametrize(
    ("source", "output", "fault"),
    [
        ("He spoke of the law.", "Er sprach von dem Gesetz, dem Gesetz, dem Gesetz, dem Gesetz,", "repeats"),
        ("He spoke.", "Er sprach la la la la la la", "repeats"),
        ("He spoke of the law.", "He spoke of the law!", "copy"),
        ("Angela Merkel, Berlin", "Angela Merkel, Berlin", None),
        ("He spoke.", " ", "empty"),
        ("Yes.", "Ja, das hat der Ausschuss im letzten Jahr so beschlossen.", "longer"),
        ("No no no no no no.", "Nein nein nein nein nein nein nein.", None),
        ("The committee will publish its report on the flood next year.", "Der Ausschuss.", "shorter"),
        ("The committee will publish its report on the flood next year.", "委员会明年将发布洪水报告。", None),
    ],
)
def test_bad_outputs_are_noticed(source, output, fault):
    faults = run_checks(source, output)
    assert [fault in finding for finding in faults[:1]] == ([True] if fault else [])
