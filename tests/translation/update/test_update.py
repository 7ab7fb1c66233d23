"""`--update` and `--check`, through the life of a project."""

import json
import logging
import random
import re
import shutil
from pathlib import Path
from unittest import mock

import polib
import pytest
import yaml
from archives import workbook
from helpers import SHARED, needs_real_data, nmtkit
from hypothesis import given, settings
from hypothesis import strategies as st
from machine import Machine, garbled, machine_translator

from nmtkit.errors import DoubtfulError, InputError
from nmtkit.system.log import logger

STATE = Path(".nmtkit-state")


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content if isinstance(content, bytes) else content.encode())


def read(path):
    return Path(path).read_bytes().decode()


def edit(path, *changes):
    text = read(path)
    for old, new in zip(changes[::2], changes[1::2], strict=True):
        assert old in text, text
        text = text.replace(old, new)
    write(path, text)


def snapshot():
    return {
        path: (path.read_bytes(), path.stat().st_mtime_ns) for path in Path().rglob("*") if path.is_file()
    }


def update(langs="en-de", **options):
    """Return what the model was asked."""
    translator = machine_translator(langs=langs, update=True, **options)
    translator.translate_files(["en"], "{lang}")
    return translator.model.asked


def check(langs="en-de"):
    with mock.patch.multiple(logger, handlers=[], propagate=True):  # a command sets the logger up anew
        return nmtkit("translate", "en", "--langs", langs, "--out", "{lang}", "--check", "--model", "absent")


def pot(*messages):
    header = 'msgid ""\nmsgstr ""\n"Content-Type: text/plain; charset=UTF-8\\n"\n'
    return header + "".join(
        f'\n#: app.py:{line}\nmsgid "{text}"\nmsgstr ""\n' for line, text in enumerate(messages)
    )


@pytest.fixture
def log(caplog, monkeypatch):
    monkeypatch.setattr(logger, "propagate", True)
    caplog.set_level(logging.INFO, "nmtkit")
    return caplog


def test_three_weeks_of_a_project_lose_no_correction(log):
    strings = {
        "open": "Open it",
        "save": "Save it",
        "menu": {"quit": "Quit now", "help": "Get help"},
        "old": "Gone",
    }
    write("en/app.json", json.dumps(strings, indent=2))
    write("en/po/site.pot", pot("Red car", "Blue sky", "Green tree", "Old news"))
    write(
        "en/docs/guide.md",
        "# Start\n\nFirst step.\n\nSecond step.\n\n1. One thing\n2. Other thing\n\nLast words.\n",
    )
    update("en-de,fr")
    assert json.loads(read("fr/app.json"))["menu"]["quit"] == "Quito nowo"
    check("en-de,fr").ok()

    # The first week: people correct, and developers add and delete.
    edit("de/app.json", "Openo ito", "Öffnen", "Saveo ito", "Sichern", "Quito nowo", "Beenden")
    catalog = polib.pofile("de/po/site.po")
    red, blue, *_ = catalog
    red.msgstr, red.flags, red.tcomment = "Rotes Auto", [], "Checked by the editor"
    blue.msgstr = "Blauer Himmel"
    catalog.metadata["Language-Team"] = "German"
    catalog.save()
    edit(
        "de/docs/guide.md", "Firsto stepo.", "Der [erste](/de/eins) Schritt.", "Othero thingo", "Das *andere*"
    )
    edit("de/docs/guide.md", "Lasto wordso.", "Letzte Worte.\n\n> Anmerkung der Redaktion, nur auf Deutsch.")
    edit("en/app.json", '"old": "Gone"', '"new": "Fresh text"')
    write("en/po/site.pot", pot("New day", "Red car", "Blue sky", "Green tree"))
    edit("en/docs/guide.md", "1. One thing\n2.", "1. New thing\n2. One thing\n3.")
    check().refused(status=3)
    assert sorted(update()) == ["Fresh text", "New day", "New thing"]

    # The second week: a corrected string changes, keys are renamed, and paragraphs move.
    edit("en/app.json", "Save it", "Save all", '"quit"', '"exit"')
    write("en/po/site.pot", pot("Blue sky", "Red car", "Green trees", "New day"))
    edit("en/docs/guide.md", "First step.\n\nSecond step.", "Second step, changed.\n\nFirst\nstep.")
    log.clear()
    assert sorted(update()) == ["Green trees", "Save all", "Second step, changed."]
    assert re.findall("had written: (.*)", log.text) == ["Sichern"]

    # The third week: a file is renamed, and a string moves to another file.
    Path("en/docs/guide.md").rename("en/docs/start.md")
    edit("en/app.json", '"open": "Open it",', "")
    write("en/files.json", '{"file": "Open it"}')
    assert update() == []

    assert json.loads(read("de/files.json")) == {"file": "Öffnen"}
    assert json.loads(read("de/app.json")) == {
        "save": "Saveo allo",
        "menu": {"exit": "Beenden", "help": "Geto helpo"},
        "new": "Fresho texto",
    }
    catalog = polib.pofile("de/po/site.po")
    assert [(entry.msgstr, entry.fuzzy, entry.tcomment, entry.occurrences[0][1]) for entry in catalog] == [
        ("Blauer Himmel", True, "", "0"),
        ("Rotes Auto", False, "Checked by the editor", "1"),
        ("Greeno treeso", True, "", "2"),
        ("Newo dayo", True, "", "3"),
    ]
    assert catalog.metadata["Language-Team"] == "German"
    assert read("de/docs/start.md") == (
        '# <a id="start"></a>Starto\n\nSecondo stepo, changedo.\n\nDer [erste](/de/eins) Schritt.\n\n'
        "1. Newo thingo\n2. Oneo thingo\n3. Das *andere*\n\n"
        "Letzte Worte.\n\n> Anmerkung der Redaktion, nur auf Deutsch.\n"
    )
    assert not Path("de/docs/guide.md").exists()
    check().ok()
    lines = read(STATE).splitlines()
    assert lines == sorted(lines) and "Schritt" not in read(STATE)


XLIFF = (
    '<xliff version="1.2"><file source-language="en"><body>\n'
    '<trans-unit id="a"><source>Cats purr</source></trans-unit>\n'
    '<trans-unit id="b"><source>Dogs bark</source></trans-unit>\n</body></file></xliff>'
)
CUES = (
    "1\n00:00:01{0}000 --> 00:00:02{0}000\nCats purr.\n\n2\n00:00:03{0}000 --> 00:00:04{0}000\nDogs bark.\n"
)
FILES = {
    "a.json": '{"a": "Cats purr", "b": "Dogs bark", "n": 1}',
    "a.yml": "en:\n  a: Cats purr\n  b: Dogs bark\n",
    "a.properties": "a=Cats purr\nb=Dogs bark\n",
    "a.strings": '"a" = "Cats purr";\n"b" = "Dogs bark";\n',
    "a.xcstrings": '{"sourceLanguage": "en", "strings": {"Cats purr": {}, "Dogs bark": {}}}',
    "a.xml": '<resources><string name="a">Cats purr</string><string name="b">Dogs bark</string></resources>',
    "a.po": pot("Cats purr", "Dogs bark"),
    "a.xlf": XLIFF,
    "b.xlf": '<xliff version="2.0" srcLang="en"><file>'
    '<unit id="a"><segment><source>Cats purr</source></segment>'
    '</unit><unit id="b"><segment><source>Dogs bark</source></segment></unit></file></xliff>',
    "a.html": "<html><body>\n<h1>Cats purr</h1>\n<div><p>Dogs bark</p></div>\n</body></html>\n",
    "a.xhtml": "<html><body><p>Cats purr</p><p>Dogs bark</p></body></html>",
    "a.md": "---\ntitle: Cats purr\n---\n\n| A1 | Dogs bark |\n| - | - |\n",
    "a.mdx": "Cats purr\n\n<A />\n\nDogs bark\n",
    "a.srt": CUES.format(","),
    "a.vtt": "WEBVTT\n\n" + CUES.format("."),
    "a.txt": "Cats purr\n\nDogs bark\n",
}


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("name", FILES)
def test_each_format_keeps_a_correction_and_translates_only_the_change(name, line_end, monkeypatch, tmp_path):
    write(f"en/{name}", FILES[name].replace("\n", line_end))
    update()
    edit(f"de/{name}", "Catso purro", "Katzen schnurren")
    corrected = read(f"de/{name}")
    assert update() == [] and read(f"de/{name}") == corrected
    edit(f"en/{name}", "bark", "howl")
    check().refused(status=3)
    assert [text.rstrip(".") for text in update()] == ["Dogs howl"]
    assert read(f"de/{name}") == corrected.replace("bark", "howl")
    check().ok()

    before = snapshot()
    assert update() == []
    monkeypatch.setenv("NMTKIT_CACHE", str(tmp_path.with_name(f"{tmp_path.name}-another-machine")))
    assert update() == [] and snapshot() == before


@pytest.mark.parametrize("name", FILES)
def test_translations_from_before_the_first_update_are_peoples_work(name, log):
    write(f"en/{name}", FILES[name])
    machine_translator().translate_files(["en"], "de")
    edit(f"de/{name}", "Catso purro", "Katzen schnurren", "Dogso barko", "Hunde bellen")
    before = read(f"de/{name}")
    assert update() == [] and read(f"de/{name}") == before
    edit(f"en/{name}", "bark", "howl")
    update()
    assert "Katzen schnurren" in read(f"de/{name}") and "had written: Hunde bellen" in log.text


def test_an_older_translation_of_a_page_gains_only_the_missing_section():
    long = "This paragraph is much longer than the others, and goes on for quite some time before it ends."
    write(
        "en/a.md", f"# Use\n\nShort one.\n\n```\ncode\n```\n\n## New part\n\n- An item\n\n## End\n\n{long}\n"
    )
    lang = (
        "Dieser Absatz ist viel länger als die anderen, und es dauert eine ganze Weile, bis er zu Ende ist."
    )
    write("de/a.md", f"# Nutzung\n\nKurz so.\n\n```\ncode\n```\n\n## Ende\n\n{lang}\n")
    assert update() == ["New part", "An item"]
    assert read("de/a.md").endswith(f"Newo parto\n\n- Ano itemo\n\n## Ende\n\n{lang}\n")


def test_blocks_that_people_have_split_merged_or_changed_in_code_stay_so():
    first, second = "The first paragraph has one sentence. Then it has another one.", "A second one is here."
    write(
        "en/a.md",
        f"{first}\n\n# H1\n\n{second}\n\nAnd a third follows it.\n\n```sh\n# list\nls\n```\n\nThe end.\n",
    )
    update()
    edit("de/a.md", garbled(first), "Der erste Absatz hat einen Satz.\n\nDann hat er noch einen weiteren.")
    edit(
        "de/a.md",
        f"{garbled(second)}\n\nAndo a thirdo followso ito.",
        "Hier ist ein secondo hereo, und ein thirdo followso ihm.",
    )
    edit("de/a.md", "# list", "# auflisten")
    corrected = read("de/a.md")
    for old, new in ("end", "stop"), ("stop", "finish"):
        edit("en/a.md", old, new)
        assert update() == [f"The {new}."]
        assert read("de/a.md") == corrected.replace("endo", f"{new}o")
    edit("en/a.md", first, "Short now.")
    update()
    assert read("de/a.md").startswith("Shorto nowo.\n\n# H1\n\nHier ist")


def test_a_page_keeps_its_corrected_attributes_and_follows_the_sources_tags():
    write(
        "en/a.html",
        '<h1>Title here</h1>\n<p title="A tip">Some text</p>\n<p><img src="a.png" alt="A cat"></p>\n',
    )
    update()
    edit("de/a.html", "Titleo hereo", "Titel", "A tipo", "Ein Tipp", "a.png", "de.png")
    edit("en/a.html", "h1", "h2", "Some text", "Other text")
    assert update() == ["Other text"]
    assert read("de/a.html") == (
        '<h2>Titel</h2>\n<p title="Ein Tipp">Othero texto</p>\n<p><img src="de.png" alt="A cato"></p>\n'
    )


def srt(*cues, second=0):
    times = (f"00:00:{second + n:02},000 --> 00:00:{second + n:02},900" for n in range(len(cues)))
    return "".join(
        f"{n}\n{time}\n{text}\n\n" for n, (time, text) in enumerate(zip(times, cues, strict=True), 1)
    )


def test_subtitles_keep_corrections_when_they_are_retimed_and_redo_whole_sentences():
    write("en/a.srt", srt("Hello there.", "This sentence goes", "on in here.", "Bye now."))
    update()
    edit("de/a.srt", "Helloo thereo.", "Hallo.", "Byeo nowo.", "Tschüss.")
    write(
        "en/a.srt",
        srt("New start.", "Hello there.", "This sentence goes", "on for ever.", "Bye now.", second=9),
    )
    assert update() == ["New start.", "This sentence goes on for ever."]
    assert read("de/a.srt") == srt(
        "Newo starto.", "Hallo.", "Thiso sentenceo goeso", "ono foro evero.", "Tschüss.", second=9
    )


def test_cues_that_the_machine_merged_stay_merged(monkeypatch):
    write("en/a.srt", srt("Good", "morning.", "Bye now."))
    with monkeypatch.context() as patch:
        patch.setattr(
            "machine.garbled", lambda text: text.replace("Good morning", "Moin").replace("Bye", "Ciao")
        )
        update()
    merged = read("de/a.srt")
    assert merged.count("-->") == 2
    edit("en/a.srt", "Bye now", "Bye")
    assert update() == ["Bye."]
    assert read("de/a.srt") == merged.replace("Ciao now", "Byeo")


def test_plural_forms_and_settings_that_people_have_given_a_language_stay():
    write(
        "en/a.json",
        '{"dir": "ltr", "week": 0, "n_one": "{{count}} file", "n_other": "{{count}} files", "a": "Aa"}',
    )
    update("en-ru")
    strings = json.loads(read("ru/a.json")) | {"week": 1, "n_few": "{{count}} файла", "n_zero": "Нет файлов"}
    write("ru/a.json", json.dumps(strings, indent=4, sort_keys=True))
    edit("en/a.json", "Aa", "Bb")
    assert update("en-ru") == ["Bb"]
    assert json.loads(read("ru/a.json")) == strings | {"a": "Bbo"}


def test_a_yaml_block_is_kept_at_another_depth():
    write("en/a.yml", "a: |\n  Two lines\n  of text\nb: Other\n")
    update()
    edit("de/a.yml", "Twoo lineso", "Zwei Zeilen")
    write("en/a.yml", "b: Other\nc:\n  d:\n    a: |\n      Two lines\n      of text\n")
    assert update() == []
    assert yaml.safe_load(read("de/a.yml"))["c"]["d"]["a"] == "Zwei Zeilen\nofo texto\n"


def test_a_catalogue_keeps_its_own_plural_rule_and_its_obsolete_entries():
    plural = '\nmsgid "%d cat"\nmsgid_plural "%d cats"\nmsgstr[0] ""\nmsgstr[1] ""\n'
    write("en/a.pot", pot("Yes sir") + plural)
    header = 'msgid ""\nmsgstr ""\n"Language: de\\n"\n"Plural-Forms: nplurals=1; plural=0;\\n"\n'
    write("de/a.po", f'{header}\nmsgid "Yes sir"\nmsgstr "Jawohl"\n\n#~ msgid "No"\n#~ msgstr "Nein"\n')
    update()
    kept, added, obsolete = polib.pofile("de/a.po")
    assert (kept.msgstr, kept.fuzzy, added.msgstr_plural, obsolete.msgstr) == (
        "Jawohl",
        False,
        {0: "%d catso"},
        "Nein",
    )


def test_a_translation_that_is_deleted_or_emptied_is_made_again():
    write("en/a.json", FILES["a.json"])
    update()
    write("de/a.json", '{"a": "", "n": 1}')
    assert check().refused(status=3).out == "de/a.json: 'a' is missing.\nde/a.json: 'b' is missing.\n"
    assert update() == ["Cats purr", "Dogs bark"]


@pytest.mark.parametrize(
    ("source", "translation", "lost"),
    [
        ("Hi {name}", "Hallo {Name}", "{name}"),
        ("%s of %s", "%s von", "%s"),
        ("%s of %d", "%2$d: %1$s", None),
        ("Hi {{ name }}", "Hallo {{name}}", None),
        (
            "{n, plural, one {# cat of {who}} other {# cats of {who}}}",
            "{n, plural, other {# Katzen}}",
            "{who}",
        ),
        ("{n, plural, one {a cat} other {# cats}}", "{n, plural, one {Katze} other {{n} Katzen}}", None),
    ],
)
def test_check_finds_a_lost_placeholder(source, translation, lost):
    write("en/a.json", json.dumps({"a": source, "b_one": "{{count}} day", "b_other": "{{count}} days"}))
    write("de/a.json", json.dumps({"a": translation, "b_one": "Ein Tag", "b_other": "{{count}} Tage"}))
    before = snapshot()
    result = check()
    assert (result.status, result.out) == ((3, f"de/a.json: 'a' has lost {lost}.\n") if lost else (0, ""))
    assert snapshot() == before


@pytest.mark.parametrize(
    ("path", "change", "cause"),
    [
        (
            STATE,
            lambda text: f"{text}<<<<<<< HEAD\n=======\n>>>>>>> main\n",
            ".nmtkit-state has merge conflicts",
        ),
        (STATE, lambda text: text[:-9], ".nmtkit-state is damaged at line"),
        (STATE, lambda text: text.replace("format 1", "format 2"), "later version"),
        ("de/z.json", lambda text: text[:-1], "Cannot read de/z.json: It is not valid JSON"),
        ("de/a.md", lambda text: f"<<<<<<< HEAD\n{text}", "Cannot read de/a.md: It has merge conflicts"),
        ("en/z.json", lambda text: text[1:], "Cannot read en/z.json"),
        ("en/z.json", lambda text: "{}", "would delete 2 of the 2 translations in de/z.json"),
        ("en/a.md", lambda text: "", "would delete 2 of the 2 translations in de/a.md"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(path, change, cause):
    write("en/a.md", "Cats purr\n\nDogs bark\n")
    write("en/z.json", FILES["a.json"])
    update()
    write("en/0.txt", "A new file\n")
    write(path, change(read(path)))
    before = snapshot()
    with pytest.raises(InputError, match=cause):
        update()
    assert snapshot() == before


def test_force_accepts_a_large_deletion_and_still_keeps_corrections():
    write("en/a.json", '{"a": "Aa", "b": "Bb", "c": "Cc"}')
    update()
    edit("de/a.json", "Aao", "Ää")
    write("en/a.json", '{"a": "Aa"}')
    update(force=True)
    assert read("de/a.json") == '{"a": "Ää"}'


def test_the_output_of_a_deleted_source_is_deleted_unless_people_have_worked_on_it():
    for name in "abc":
        write(f"en/{name}.md", f"Text {name * 2}\n")
    update()
    edit("de/a.md", "Texto", "Der Text")
    Path("en/a.md").unlink()
    Path("en/b.md").unlink()
    assert check().out == "de/a.md: its source is gone.\nde/b.md: its source is gone.\n"
    update()
    assert sorted(path.name for path in Path("de").iterdir()) == ["a.md", "c.md"]


def test_a_state_cannot_name_a_file_outside_the_outputs_for_deletion():
    write("en/a.md", "Text\n")
    write("precious.txt", "")
    update()
    write(STATE, read(STATE) + '"precious.txt"\t\tde\t"en/gone.txt"\n')
    update(force=True)
    assert Path("precious.txt").exists()


def test_a_corrected_output_is_not_taken_for_nmtkits_own_after_an_update():
    write("en/a.json", FILES["a.json"])
    update()
    edit("de/a.json", "Catso", "Katzen")
    edit("en/a.json", "bark", "howl")
    update()
    with pytest.raises(InputError, match="has been edited"):
        machine_translator().translate_files(["en"], "de")


def test_an_edit_during_the_update_is_not_overwritten(monkeypatch):
    write("en/a.json", FILES["a.json"])
    update()
    edit("en/a.json", "bark", "howl")
    monkeypatch.setattr(
        "machine.garbled", lambda text: edit("de/a.json", "Catso", "Katzen") or "Hunde heulen"
    )
    with pytest.raises(InputError, match="edited during the update"):
        update()
    assert "Katzen" in read("de/a.json")


def test_an_interrupted_update_keeps_the_files_that_it_has_finished(monkeypatch):
    write("en/a.md", "First file\n")
    write("en/b.md", "Second file\n")
    translate = Machine.translate

    def stopping(self, queries):
        if queries[0].text == "Second file":
            raise KeyboardInterrupt
        return translate(self, queries)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Machine, "translate", stopping)
        update()
    assert update() == ["Second file"]


def test_an_office_file_is_replaced_whole_unless_it_has_been_corrected():
    write("en/a.xlsx", workbook([["Cats purr"]]))
    assert update() == ["Cats purr"] and update() == []
    write("en/a.xlsx", workbook([["Cats sleep"]]))
    assert update() == ["Cats sleep"]
    write("de/a.xlsx", workbook([["Katzen schlafen"]]))
    assert update() == []
    write("en/a.xlsx", workbook([["Cats eat"]]))
    with pytest.raises(InputError, match="has been corrected, and its source has changed"):
        update()


def test_one_state_serves_commands_for_any_part_of_the_project():
    write("en/sub/a.json", FILES["a.json"])
    update()
    edit("en/sub/a.json", "bark", "howl")
    machine_translator(update=True).translate_file("en/sub/a.json", "de/sub/a.json")
    assert list(Path().rglob(STATE.name)) == [STATE]
    check().ok()


def test_strict_counts_the_warnings_of_an_update(monkeypatch):
    write("en/a.md", "This line comes back as it is\n")
    monkeypatch.setattr("machine.garbled", str)
    with pytest.raises(DoubtfulError):
        update(strict=True)


@settings(max_examples=25)
@given(seed=st.integers(0, 10**6), kind=st.sampled_from(["md", "html"]))
def test_random_edits_and_moves_lose_no_correction(seed, kind):
    rng = random.Random(seed)
    names = (f"Text {'abcdefghij'[n // 10]}{'abcdefghij'[n % 10]}" for n in range(100))
    frame = "{}\n\n" if kind == "md" else "<p>{}</p>\n"
    name = f"{seed}.{kind}"
    sources = [next(names) for _ in range(8)]
    corrected = {}
    Path(f"de/{name}").unlink(missing_ok=True)
    for _ in range(4):
        write(f"en/{name}", "".join(map(frame.format, sources)))
        machine_translator(update=True).translate_file(f"en/{name}", f"de/{name}")
        assert read(f"de/{name}") == "".join(
            frame.format(corrected.get(text, garbled(text))) for text in sources
        )
        for text in set(rng.sample(sources, 3)) - corrected.keys():
            corrected[text] = f"Richtig {text[-2:]}" + " so" * rng.randrange(9)
            edit(f"de/{name}", garbled(text), corrected[text])
        sources.insert(rng.randrange(8), sources.pop(rng.randrange(8)))
        sources.insert(rng.randrange(8), next(names))
        sources.pop(rng.randrange(9))


@needs_real_data
@pytest.mark.parametrize("folder", ["android", "gettext", "html", "json", "markdown", "subtitles", "xliff"])
def test_real_files_come_out_of_an_update_as_they_would_be_translated_anew(folder):
    for path in (SHARED / "documents" / folder).iterdir():
        write(f"en/{path.name}", path.read_bytes())
    update()
    assert "lost" not in check().ok().out
    for path in Path("en").iterdir():
        write(path, re.sub(rb"(?m)^([^#\n]*?) (?:the|to) ", rb"\1 that ", path.read_bytes()))
    update(force=True)
    machine_translator().translate_files(["en"], "anew")
    for path in Path("anew").iterdir():
        assert read(f"de/{path.name}") == read(path), path.name


def test_a_correction_is_written_in_the_pages_own_character_set():
    write("en/a.html", '<meta charset="latin1"><p>Cats purr</p><p>Dogs bark</p>')
    update()
    write("de/a.html", read("de/a.html").replace("Catso", "Kätzchen").encode("latin-1"))
    edit("en/a.html", "bark", "howl")
    update()
    assert "Kätzchen".encode("latin-1") in Path("de/a.html").read_bytes()


def test_a_state_of_format_1_is_understood(log):
    """Its hashes were recorded once. If they were computed differently, every project would seem stale."""
    stored = Path(__file__).with_name("format-1")
    shutil.copytree(stored, ".", dirs_exist_ok=True)
    assert update() == [] and read(STATE) == read(stored / STATE)
    for name in ("a.json", "a.md", "a.po", "a.srt"):
        edit(f"en/{name}", "purr", "sleep")
    update()
    assert "had written" not in log.text


@pytest.mark.parametrize(
    "correction",
    [
        "Schliessen Sie die Datei.",
        "Schließen Sie danach bitte die Datei.",
        "Closeo nun theo fileo, bitte sehr.",
    ],
)
def test_a_deleted_paragraph_is_not_taken_for_merged_with_a_corrected_one(correction):
    write("en/a.md", "Open the file.\n\nDo not save it, whatever happens.\n\nClose the file.\n")
    update()
    edit("de/a.md", garbled("Do not save it, whatever happens.\n\nClose the file."), correction)
    assert len(update()) == 1 and read("de/a.md").count("\n\n") == 2 and correction in read("de/a.md")


def test_corrected_blocks_are_known_by_their_words_when_they_are_sorted_or_get_a_note():
    write(
        "en/a.md",
        "- Apples are red\n- Pears are green\n- Plums are blue\n\n# H1\n\nThe price is ten euros.\n",
    )
    update()
    write(
        "de/a.md",
        "- Pearso sind greeno\n- Plumso sind blueo\n- Appleso sind redo\n\n"
        "# H1\n\nNur in Berlin, sonst nirgends.\n\nPriceo: teno euroso.\n",
    )
    edit("en/a.md", "- Apples are red\n", "", "ten", "twenty")
    update()
    assert (
        read("de/a.md") == "- Pearso sind greeno\n- Plumso sind blueo\n\n"
        "# H1\n\nNur in Berlin, sonst nirgends.\n\nTheo priceo iso twentyo euroso.\n"
    )


def test_an_item_that_is_deleted_from_a_list_does_not_shift_the_others():
    write("en/a.json", '{"s": ["Open it", "Save it", "Close it"]}')
    update()
    write("de/a.json", '{"s": ["Saveo ito", "Closeo ito"]}')
    assert update() == ["Open it"] and read("de/a.json") == garbled(read("en/a.json"))
    write("de/a.json", '{"s": ["Sichern", "Closeo ito"]}')
    with pytest.raises(InputError, match="list 's' has 2 items in place of 3"):
        update()


def test_different_corrections_of_one_text_keep_their_places():
    write("en/a.json", '{"menu": {"open": "Open"}, "status": {"open": "Open"}}')
    write("en/a.md", "Linux\n\nInstall it\n\nWindows\n\nInstall it\n")
    update()
    write("de/a.json", '{"menu": {"open": "Öffnen"}, "status": {"open": "Geöffnet"}}')
    write("de/a.md", "Linuxo\n\nMit apt\n\nWindowso\n\nMit winget\n")
    write("en/a.json", '{"app": {"status": {"open": "Open"}, "menu": {"open": "Open"}}}')
    write("en/a.md", "Windows\n\nInstall it\n\nLinux\n\nInstall it\n")
    assert update() == []
    assert read("de/a.json") == '{"app": {"status": {"open": "Geöffnet"}, "menu": {"open": "Öffnen"}}}'
    assert read("de/a.md") == "Windowso\n\nMit winget\n\nLinuxo\n\nMit apt\n"


def test_a_change_is_seen_in_a_file_or_under_a_key_that_was_renamed_on_both_sides():
    write("en/a.md", "Cats purr\n\nDogs bark\n")
    write("en/a.json", '{"a": "Cats sleep"}')
    update()
    for folder in ("en", "de"):
        Path(folder, "a.md").rename(Path(folder, "b.md"))
        edit(f"{folder}/a.json", '"a"', '"b"')
    edit("en/b.md", "bark", "howl")
    edit("en/a.json", "sleep", "eat")
    assert sorted(update()) == ["Cats eat", "Dogs howl"]


@pytest.mark.parametrize(
    ("name", "source", "correction", "change", "wanted"),
    [
        (
            "a.yml",
            "a: Open # note\nb: Old\n",
            ("Openo # note", ">-\n  Auf"),
            ("Old", "New"),
            'a: "Auf" # note\nb: Newo\n',
        ),
        (
            "a.md",
            "Text\n\n```\na\n\nb\n```\n",
            ("a\n", "# x\n\na\n"),
            ("\n```\na\n\nb\n```\n", ""),
            "Texto\n",
        ),
        ("a.md", "# Top {#a}\n", ("# Topo {#a}", "Oben {#a}\n===="), ("# Top", "## Top"), "## Oben {#a}\n"),
        ("a.md", "- One\n- Two\n", ("Twoo", "Zwei"), ("- Two", "  - Two"), "- Oneo\n  - Zwei\n"),
    ],
)
def test_a_correction_does_not_damage_a_changed_structure(name, source, correction, change, wanted):
    write(f"en/{name}", source)
    update()
    edit(f"de/{name}", *correction)
    edit(f"en/{name}", *change)
    update()
    assert read(f"de/{name}") == wanted
