"""Reading glossaries, finding their terms, and making them appear."""

from pathlib import Path

import pytest
from helpers import nmtkit

from nmtkit import NmtkitError, Translator
from nmtkit.formats.corpus.glossary import load_glossary, read_glossary

TERMS = [("bank", "Geldhaus"), ("river bank", "Ufer"), ("C++", "C++"), ("source", "Quelle")]
TBX = """<?xml version="1.0"?><!DOCTYPE martif SYSTEM "absent.dtd">
<martif><text><body>{}</body></text></martif>"""
ENTRY = """<termEntry><langSet xml:lang="de-DE"><tig><term>alt</term>
<termNote type="administrativeStatus">deprecatedTerm-admn-sts</termNote></tig>
<tig><term>{1}</term></tig></langSet>
<langSet xml:lang="EN"><ntig><termGrp><term>{0}</term></termGrp></ntig></langSet></termEntry>"""
TBX_3 = '<tbx xmlns="urn:iso:std:iso:30042:ed-2"><text><body>{}</body></text></tbx>'
ENTRY_3 = """<conceptEntry><langSec xml:lang="en"><termSec><term>{0}</term></termSec></langSec>
<langSec xml:lang="de"><termSec><term>{1}</term></termSec></langSec></conceptEntry>"""


def rows(row):
    return "".join(row.format(*pair) for pair in TERMS)


def read(content):
    Path("terms").write_bytes(content.encode())
    return [entry[1:] for entry in read_glossary(Path("terms"), ("en", "de"))]


@pytest.mark.parametrize(
    "content",
    [
        rows("{}\t{}\n"),
        rows(" {} \t{}\ta comment, with a comma\r\n\r\n"),
        "\ufeffEnglish;German\n" + rows("{};{};\n"),
        "Our terms\n\nSOURCE,TARGET\n" + rows('"{}","{}"\n'),
        "de\ten\n" + rows("{1}\t{0}\n"),
        "Term,Translation\n" + rows("{},{}\n"),
        "id,sourceLang,targetLang,sourceString,targetString\n" + rows("1,en,de_DE,{},{}\n"),
        rows("7,{},{}\n"),
        rows("{}\t\t{}\n").replace("river bank\t", "river bank"),
        TBX.format(rows(ENTRY)),
        TBX_3.format(rows(ENTRY_3)),
    ],
    ids=range(11),
)
def test_every_layout_gives_the_same_terms(content):
    assert read(content) == TERMS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no terms"),
        ("bank\nriver\n", "no terms"),
        ("en,fr\nbank,banque\n", "line 1: the columns are en, fr"),
        ("targetLang,source,target\nfr,bank,banque\n", "line 2: the target language is fr"),
        ("a,b\nc,d\ne,f, g\n", "line 3: this row has 3 cells"),
        ("car,Auto;Wagen\nbus,Bus;Omnibus", "both a comma and a semicolon"),
        ("a\t" + "b" * 501, "line 1: a term has over 500"),
        (TBX.format(rows(ENTRY).replace("de-DE", "fr")), "no entry in both en and de"),
        ("<?xml version='1.0'?><html/>", "not TBX"),
    ],
    ids=range(9),
)
def test_an_unusable_file_is_refused_with_the_cause(content, cause):
    with pytest.raises(NmtkitError, match=cause):
        read(content)


def test_the_longest_term_matches_whole_words_in_any_case():
    glossary = load_glossary(dict(TERMS) | {"the river": "x", "银行": "Bank"}, ("en", "de"))
    text = "The River  Bank, online banking, a BANK in C++ and 大银行了"
    found = {term.span.of(text): term.targets[0] for term in glossary.find(text, [])}
    assert found == {"River  Bank": "Ufer", "BANK": "Geldhaus", "C++": "C++", "银行": "Bank"}


def test_a_term_does_not_match_another_word_that_is_spelt_like_it():
    glossary = load_glossary({"can": "Dose", "US": "USA", "C": "C", ".NET": ".NET"}, ("en", "de"))
    assert glossary.find("They can't give us C++ or C#. Net profit fell", []) == []


@pytest.mark.parametrize("options", [[], ["--workers", 2], ["--beam", 1]], ids=str)
def test_a_term_appears_and_other_sentences_do_not_change(trained, options):
    Path("terms.tsv").write_text("Hund\tbird\nHund\tbird\nhund\thorse\n")
    command = "translate", "--model", trained, *options
    text = "Der Hund sieht die Katze.\nDie Katze sieht die Frau.\n"
    result = nmtkit(*command, "--glossary", "terms.tsv", stdin=text).ok()
    with_term, without = result.out.splitlines()
    assert with_term.count("bird") == 1
    assert without == nmtkit(*command, stdin=text).out.splitlines()[1]
    assert "'bird' on line 1, and 'horse' on line 3" in result.err and "line 2" not in result.err


def test_a_term_that_sampling_misses_is_named(trained):
    options = {"glossary": {"Hund": "Zyx"}, "sample": True, "temperature": 0}
    ((found,),) = Translator.load(trained).hypotheses(["Der Hund sieht die Katze."], **options)
    assert found.warnings == ["the glossary's term 'Zyx' is missing."]


def test_a_file_that_has_changed_is_read_again(trained):
    translator = Translator.load(trained)
    for target in ("bird", "horse"):
        Path("terms.csv").write_text(f"Hund,{target}\n")
        assert target in translator.translate(["Der Hund sieht die Katze."], glossary="terms.csv")[0]


def test_with_a_real_model(t5):
    glossary = {"car": "Kraftwagen", "change": "Änderung", "child": "Kind"}
    cars, change, children = t5.translate(
        ["My car is faster than your car.", "This is a big change.", "It is the name of the child."],
        glossary=glossary,
    )
    assert cars.count("Kraftwagen") == 2 and "Auto" not in cars
    assert "Änderung" in change
    assert "des Kindes" in children
