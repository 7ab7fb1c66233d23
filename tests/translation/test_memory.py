"""`--memory`: what is reused, and what is not."""

import json
from pathlib import Path
from xml.sax.saxutils import escape

import pytest
from helpers import nmtkit, write_pairs
from machine import garbled, machine_translator

from nmtkit.errors import InputError
from nmtkit.translation.memory.index import open_memory


def tmx(*pairs, target="de", raw=False):
    units = "".join(
        f'<tu><tuv xml:lang="en"><seg>{left}</seg></tuv>'
        f'<tuv xml:lang="{target}"><seg>{right}</seg></tuv></tu>'
        for left, right in (pair if raw else map(escape, pair) for pair in pairs)
    )
    Path("past.tmx").write_text(f'<tmx version="1.4"><header/><body>{units}</body></tmx>')
    return "past.tmx"


def translated(line, memory, langs="en-de"):
    return machine_translator(memory=memory, langs=langs).translate([line])[0]


@pytest.mark.parametrize(
    ("source", "target", "line", "wanted"),
    [
        ("Good  day", "Guten\u00a0Tag", " Good day", " Guten\u00a0Tag"),
        ("Page 3 of 12", "Von 12 die Seite 3", "Page 7 of 40", "Von 40 die Seite 7"),
        ("It costs 1,200.50 now", "Jetzt 1.200,50", "It costs 3,400,000.9 now", "Jetzt 3.400.000,9"),
        ("Hi {name}, see {url}", "{url} für {name}", "Hi %(who)s, see {page}", "{page} für %(who)s"),
        ("Copy %s to %s", "%s nach %s kopieren", "Copy %d to %s", "%d nach %s kopieren"),
        ("Open at 5 pm", "Ab 17 Uhr", "Open at 5 pm", "Ab 17 Uhr"),
        ("See https://a.org/x", "Siehe https://a.org/x", "See https://b.org", "Siehe https://b.org"),
        (
            "Click <b>Save</b> in <i>3 steps</i> now",
            "In <i>3 Schritten</i> auf <b>Sichern</b> klicken",
            'Click <a href="x">Save</a> in <em>14 steps</em> now',
            'In <em>14 Schritten</em> auf <a href="x">Sichern</a> klicken',
        ),
        ("It rains.", "Es regnet.", "We wait. It rains. Go!", "Weo waito. Es regnet. Goo!"),
        (
            "Press the <b>red button</b> twice.",
            "Zweimal musst du dann <b>den Rotknopf</b> drücken.",
            "Wait. Press the <u>red button</u> twice.",
            "Waito. Zweimal musst du dann <u>den Rotknopf</u> drücken.",
        ),
    ],
)
def test_a_whole_match_is_reused_with_its_tags_numbers_and_placeholders(source, target, line, wanted):
    assert translated(line, tmx((source, target))) == wanted


@pytest.mark.parametrize(
    ("source", "target", "line"),
    [
        ("Do delete the file", "Datei löschen", "Do not delete the file"),
        ("Save", "Sichern", "save"),
        ("Open at 5 pm", "Ab 17 Uhr", "Open at 6 pm"),
        ("Page 2 of 2", "Seite 2 von 2", "Page 3 of 4"),
        ("Found: 1", "1 wurde gefunden", "Found: 2"),
        ("Walk 5 miles", "Geh 5 Meilen (8 km)", "Walk 20 miles"),
        ("Costs 20", "Kostet 20", "Costs 20.5"),
        ("Hi {0}", "Hallo", "Hi {0}"),
        ("Hi", "Hallo {name}", "Hi"),
        ("Hi", "<b>Hallo</b> du", "Hi"),
    ],
)
def test_anything_less_goes_to_the_model(source, target, line):
    assert translated(line, tmx((source, target))) == garbled(line)


def test_a_number_is_carried_over_only_within_its_plural_form():
    memory = tmx(("3 files", "3 файла"), target="ru")
    assert [translated(f"{n} files", memory, "en-ru") for n in (24, 25)] == ["24 файла", "25 fileso"]


def test_placeholders_that_go_by_position_do_not_change_places():
    memory = tmx(("From {a} to {b}", "Nach {b} von {a}"))
    assert translated("From %s to %d", memory) == "Fromo %s too %d"


def test_the_same_numbers_win_and_then_the_commonest_translation():
    memory = tmx(("Top 10", "Die besten zehn"), ("Top 20", "Top-20"), *[("Go", "Los")] * 2, ("Go", "Geh"))
    assert [translated(line, memory) for line in ("Top 10", "Top 30", "Go")] == [
        "Die besten zehn",
        "Top-30",
        "Los",
    ]


def test_inline_codes_of_tmx_become_a_documents_own_markup():
    bold, link = '<bpt i="1" x="1">{{\\b</bpt>{}<ept i="1">}}</ept>', '<bpt i="2" x="2"/>{}<ept i="2"/>'
    source = f"Click {bold.format('Save')} or {link.format('ask')} <ph>{{0}}</ph> now."
    target = f"Jetzt <ph>{{0}}</ph> {link.format('fragen')} oder {bold.format('Sichern')} wählen."
    Path("a.md").write_text("Click **Save** or [ask](/help) `root` now.\n")
    machine_translator(memory=tmx((source, target), raw=True)).translate_file("a.md", "b.md")
    assert Path("b.md").read_text() == "Jetzt `root` [fragen](/help) oder **Sichern** wählen.\n"


def test_po_xliff_and_plain_corpora_are_memories():
    Path("past.po").write_text(
        'msgid "Two\\nlines"\nmsgstr "Zwei\\nZeilen"\n\n#, fuzzy\nmsgid "Guess"\nmsgstr "Geraten"\n\n'
        'msgid "&Open"\nmsgstr "Ö&ffnen"\n'
    )
    Path("a.json").write_text(json.dumps(["Two\nlines", "Guess", "&Open"]))
    machine_translator(memory="past.po").translate_file("a.json", "b.json")
    assert json.loads(Path("b.json").read_text()) == ["Zwei\nZeilen", "Guesso", "&Öffnen"]
    Path("past.xlf").write_text(
        '<xliff version="1.2"><file source-language="en" target-language="de"><body><trans-unit id="a">'
        '<source>A <g id="1">red</g> car</source><target>Ein Auto, <g id="1">rot</g>!</target>'
        "</trans-unit></body></file></xliff>"
    )
    assert translated("A <b>red</b> car", "past.xlf") == "Ein Auto, <b>rot</b>!"
    assert translated("Dog", write_pairs("past", [("Dog", "Hund")], ("en", "de"))) == "Hund"


def test_the_encoding_holds_for_the_memory_too():
    Path("past.csv").write_bytes("en;de\nDoor;Tür\n".encode("cp1252"))
    assert machine_translator(memory="past.csv", encoding="cp1252").translate(["Door"]) == ["Tür"]


def test_the_index_follows_the_file():
    assert translated("Dog", tmx(("Dog", "Hund"))) == "Hund"
    assert translated("Dog", tmx(("Dog", "Köter!"))) == "Köter!"


def test_a_memory_serves_only_its_own_languages():
    Path("past.tsv").write_text(
        "The weather is very nice this morning.\tDas Wetter ist heute Morgen sehr schön.\n"
    )
    Path("a.txt").write_text("The weather is very nice this morning.\n")
    machine_translator(memory="past.tsv", langs="en-de,fr").translate_file("a.txt", "{lang}.txt")
    assert Path("de.txt").read_text().startswith("Das") and Path("fr.txt").read_text().startswith("Theo")
    with pytest.raises(InputError, match="German in place of French"):
        translated("Hi", "past.tsv", "en-fr")


def test_near_matches_are_found_the_best_first():
    sources = ["Delete the selected file", "Delete all the selected files now", "The weather is nice"]
    memory = open_memory(tmx(*((source, source.upper()) for source in sources)), ("en", "de"))
    found = memory.near_matches('Delete the "selected" folder OR *')
    assert [match.target for match in found] == [source.upper() for source in sources[:2]]
    assert memory.near_matches("Nothing alike") == []


def test_the_command_reuses_a_memory_and_never_overwrites_it(trained):
    memory = tmx(("Quite unusual", "Ganz ungewohnt"))
    arguments = "translate", "--model", trained, "--memory", memory
    assert nmtkit(*arguments, stdin="Ganz ungewohnt\n").ok().out == "Quite unusual\n"
    nmtkit(*arguments, "--out", memory, "--force").refused()
    nmtkit(*arguments[:-1], "absent.tmx", stdin="Hund\n").refused("absent.tmx")
