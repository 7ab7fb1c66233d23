"""A bad translation is noticed and repaired. If it cannot be, there is a warning."""

import json
from pathlib import Path

import pytest
from helpers import ROOT, case, nmtkit

from nmtkit import NmtkitError, Translator
from nmtkit.formats.corpus.glossary import load_glossary
from nmtkit.serve.glossaries import parse_dictionary
from nmtkit.text.clauses import clauses_of, join_clauses
from nmtkit.translation.protocol import Output, SegmentTranslator

LOOP = "und so weiter " * 6


class Scripted(SegmentTranslator):
    """It knows a list of hypotheses for each sentence."""

    languages = "en", "de"

    def __init__(self, answers):
        self.answers = answers

    def translate(self, queries):
        return [list(map(Output, self.answers[query.text][: query.alternatives or 1])) for query in queries]


def best(translator, line, **options):
    return translator.hypotheses([line], **options)[0][0]


def kinds(translation):
    return [warning.kind for warning in translation.warnings]


def test_a_long_sentence_is_translated_to_its_end(t5):
    found = best(t5, case("long.txt"))
    assert "Küche" in found.text and "Klavier" in found.text and not found.warnings
    assert "Klavier" not in best(t5, case("long.txt"), protect=False).text


def test_tags_follow_their_words_through_a_repair(t5):
    line = case("long.txt").replace("piano", "<b>piano</b>").replace("kitchen", "<i>kitchen</i>")
    text = best(t5, line).text
    assert "<b>Klavier</b>" in text and "<i>Küche</i>" in text


def test_a_copy_is_translated_but_a_name_stays(t5):
    phrases = ["Could not connect.", *json.loads(case("copy.json")).values()]
    for phrase, translation in zip(phrases, t5.translate(phrases), strict=True):
        assert phrase.split()[0].rstrip("…") not in translation
    names = ["Berlin", "GitHub", "Visual Studio Code", "Hotel"]
    assert [(found.text, found.warnings) for (found,) in t5.hypotheses(names)] == [
        (name, []) for name in names
    ]


@pytest.mark.parametrize(
    ("line", "language"),
    [
        ("Привет, как дела?", "Russian"),
        ("La maison est petite et le jardin est grand.", "French"),
        ("委员会明年将发布报告。", "Chinese"),
    ],
)
def test_another_language_is_copied_and_named(t5, line, language):
    found = best(t5, f"The house is small. {line}")
    assert found.text == f"Das Haus ist klein. {line}"
    assert kinds(found) == ["language"] and language in found.warnings[0]


def test_a_models_own_kind_of_text_is_never_foreign_to_it(trained):
    translator = Translator.load(trained)
    assert kinds(best(translator, "Привет, как дела?")) == ["language"]
    assert "language" not in kinds(best(translator, "The dog sees the cat."))


def test_lost_quotation_marks_lead_to_another_hypothesis(t5_small):
    output = nmtkit("translate", "--model", t5_small, "--langs", "en-de", ROOT / "tests/cases/drop.xml").ok()
    assert "nicht" in output.out and not output.err


@pytest.mark.parametrize("bad", [LOOP, "", "He left (at noon).", "Er ging."])
def test_the_first_hypothesis_that_passes_replaces_a_bad_one(bad):
    translator = Translator(
        Scripted({"He left (at noon).": [bad, LOOP, "Er ging (mittags).", "Er fuhr (um 12)."]})
    )
    found = best(translator, "He left (at noon).")
    assert (found.text, found.warnings) == ("Er ging (mittags).", [])
    assert best(translator, "He left (at noon).", protect=False).warnings


def test_clauses_are_translated_apart_if_no_hypothesis_passes():
    line = "When the rain stopped, we went to the park."
    answers = {
        line: [LOOP],
        "When the rain stopped,": ["Als es aufhörte."],
        "we went to the park.": ["gingen wir los."],
    }
    assert best(Translator(Scripted(answers)), line).text == "Als es aufhörte, gingen wir los."
    assert kinds(best(Translator(Scripted(answers)), line, split="none")) == ["repetitive"]


def test_a_sentence_is_cut_at_a_strong_pause_and_outside_brackets():
    sentence = "We met them, as planned; they came (late, as they always do) and left."
    parts = [span.of(sentence) for span in clauses_of(sentence)]
    assert parts[0].endswith("planned;") and join_clauses(parts, parts)[0] == sentence
    assert clauses_of("Yes, we did.") == []


def test_strict_fails_after_the_work_is_written(t5_small):
    Path("a.json").write_text('{\n"greeting": "Привет, как дела?",\n"b": "Good morning."}')
    command = ["translate", "--model", t5_small, "--langs", "en-de", "a.json", "--out", "de.json"]
    nmtkit(*command, "--strict").refused(
        "a.json, line 2 (greeting)", "Russian", "1 warning remains", status=3
    )
    assert "Guten Morgen" in Path("de.json").read_text()
    nmtkit(*command).ok()
    with pytest.raises(NmtkitError, match="1 warning remains"):
        Translator(Scripted({"Go on now.": [""]})).translate(["Go on now."], strict=True)


def test_a_file_with_nothing_to_translate_is_reported(trained):
    Path("a.json").write_text('{"a": "42"}')
    assert (
        "Nothing was translated in a.json"
        in nmtkit("translate", "--model", trained, "a.json", "--strict").ok().err
    )


def test_a_string_that_is_a_term_becomes_its_target(t5):
    glossary = {"Public key": "Öffentlicher Schlüssel"}
    found = t5.translate(["Public key", "Public key:"], glossary=glossary)
    assert found == ["Öffentlicher Schlüssel", "Öffentlicher Schlüssel:"]


def test_a_thai_term_is_found_inside_a_sentence():
    (term,) = load_glossary({"แมว": "Katze"}, ("th", "de")).find("ฉันรักแมวของฉัน", [])
    assert term.span.of("ฉันรักแมวของฉัน") == "แมว"


def test_a_row_for_another_pair_of_languages_is_ignored():
    rows = "house,maison,en,fr\nhouse,Heim,en,de\ncar,Wagen\n"
    assert parse_dictionary(("en", "de"), rows, is_csv=True).terms() == {"house": "Heim", "car": "Wagen"}
    Path("terms.csv").write_text(rows)
    found = load_glossary("terms.csv", ("en", "de")).find("house car", [])
    assert sorted(term.targets for term in found) == [["Heim"], ["Wagen"]]


@pytest.mark.parametrize("status", ["forbidden", "deprecatedTerm-admn-sts", "Not recommended"])
def test_a_forbidden_term_is_never_used(status):
    Path("terms.tbx").write_text(
        '<martif><termEntry><langSet xml:lang="en"><tig><term>car</term></tig></langSet>'
        '<langSet xml:lang="de">'
        f'<tig><term>Karre</term><termNote type="usageStatus">{status}</termNote></tig>'
        "<tig><term>Wagen</term></tig></langSet></termEntry></martif>"
    )
    assert load_glossary("terms.tbx", ("en", "de")).find("car", [])[0].targets == ["Wagen"]


def test_capitals_and_angle_brackets_are_read_as_a_person_would(t5):
    flying, made, form = t5.translate(
        ["WE FLY TO THE US TOMORROW", "MADE IN THE US", "Please enter <area of inquiry> here."],
        precision="fp32",
    )
    assert "USA" in flying and "USA" in made and "MADE" not in made
    assert "<" in form and ">" in form.partition("<")[2]
