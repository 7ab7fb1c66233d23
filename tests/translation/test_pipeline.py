"""The pipeline works with any segment translator, and gives one result however it is reached."""

import inspect
import pickle
import re
from pathlib import Path

import docx
import pytest
from helpers import nmtkit
from servers import serving

from nmtkit import NmtkitError, Translator
from nmtkit.cli.translate import translate
from nmtkit.text.segment import Context, Segment
from nmtkit.translation.options import FLAGS
from nmtkit.translation.pipeline import Pipeline
from nmtkit.translation.protocol import Output, SegmentTranslator


class WordForWord(SegmentTranslator):
    """It has no tokenizer, no scores and no alignments."""

    languages = "en", "de"

    def __init__(self, *abilities):
        self.words = {"The": "Der", "dog": "Hund", "sees": "sieht", "the": "die", "cat": "Katze", "at": "bei"}
        self.abilities = abilities
        self.queries = []

    def can(self, ability):
        return ability in self.abilities

    def translate(self, queries):
        self.queries += queries
        texts = (
            re.sub(r"\w+", lambda word: self.words.get(word[0], word[0]), query.text) for query in queries
        )
        return [[Output(text, origin="dictionary", confidence=0.5)] for text in texts]


def test_any_segment_translator_translates_a_word_file_with_a_glossary():
    document = docx.Document()
    paragraph = document.add_paragraph("The ")
    paragraph.add_run("dog").bold = True
    paragraph.add_run(" sees the cat at https://example.org/the/cat. The cat sees {the}.")
    document.save("pets.docx")

    Translator(WordForWord()).translate_file("pets.docx", "de.docx", glossary={"dog": "Dackel"})

    (paragraph,) = docx.Document("de.docx").paragraphs
    assert (
        paragraph.text == "Der Dackel sieht die Katze bei https://example.org/the/cat. Der Katze sieht {the}."
    )
    assert [run.text for run in paragraph.runs if run.bold] == ["Dackel"]


@pytest.mark.parametrize("abilities", [(), ("context", "constraints")])
def test_a_translator_gets_only_what_it_can_use(abilities):
    model = WordForWord(*abilities)
    model.words["X1"] = ""
    segment = Segment("The dog sees {name}", context=Context(note="A pet"))
    (result,) = Pipeline(model).translate_segments([(1, segment)])
    assert model.queries[-1].context.note == ("A pet" if abilities else "")
    assert model.queries[-1].constraints == (["X1"] if abilities else [])
    assert "{name}" in result.segment.text
    assert [warning.kind for warning in result.warnings] == ["left out"]
    assert [(output.origin, output.confidence) for output in result.outputs] == [("dictionary", 0.5)]


def test_alignments_are_refused_by_a_translator_that_has_none():
    with pytest.raises(NmtkitError, match="no alignments"):
        Translator(WordForWord()).hypotheses(["The dog"], alignments=True)


def test_a_line_stays_one_line_whatever_the_translator_writes():
    model = WordForWord()
    model.words["dog"] = "Hund\nKatze"
    assert Translator(model).translate(["The dog"]) == ["Der Hund Katze"]


def test_a_warning_keeps_its_kind_between_processes():
    ((copy,),) = pickle.loads(pickle.dumps(Translator(WordForWord()).hypotheses(["Nothing here is known"])))
    assert [warning.kind for warning in copy.warnings] == ["untranslated"]


FRAGMENT = (
    '<p title="Der Hund sieht uns.">Der <b>Hund</b> sieht&nbsp;<code>den Ball</code> &amp; {{ name }}.<br>'
    'Der <a href="/x">König</a> hört uns.</p><p translate="no">Die Katze</p><img alt="Die Katze">'
)


def test_html_gets_one_translation_as_a_line_as_a_file_from_the_server_and_from_python(trained):
    translator = Translator.load(trained)
    (wanted,) = translator.translate([FRAGMENT], markup="html")
    assert 'title="The dog' in wanted and "king" in wanted and '"no">Die Katze' in wanted

    assert nmtkit(
        "translate", "--model", trained, "--markup", "html", stdin=FRAGMENT.encode()
    ).ok().out.splitlines() == [wanted]
    Path("page.html").write_text(FRAGMENT)
    assert nmtkit("translate", "--model", trained, "page.html").ok().out.splitlines() == [wanted]
    translator.translate_file("page.html", "en/")
    assert Path("en/page.html").read_text() == wanted
    with serving(trained) as server:
        libre = server.post("/translate", {"q": FRAGMENT, "source": "de", "target": "en", "format": "html"})
        deepl = server.post(
            "/v2/translate", {"text": [FRAGMENT], "target_lang": "EN", "tag_handling": "html"}
        )
    assert libre.json()["translatedText"] == deepl.json()["translations"][0]["text"] == wanted


def test_every_flag_of_translate_is_a_keyword(trained):
    assert list(inspect.signature(translate).parameters) == ["files", "out", "model", *FLAGS]
    Path("in.txt").write_bytes("Der König hört uns.\n".encode("cp1252"))
    Path("out.jsonl").write_text("somebody's work")
    translator = Translator.load(trained, encoding="cp1252", format="jsonl")
    with pytest.raises(NmtkitError, match="force"):
        translator.translate_file("in.txt", "out.jsonl")
    translator.translate_file("in.txt", "out.jsonl", force=True, n_best=2, workers=2)
    flags = "--encoding", "cp1252", "--format", "jsonl", "--n-best", "2"
    assert (
        Path("out.jsonl").read_text().splitlines()
        == nmtkit("translate", "--model", trained, "in.txt", *flags).out.splitlines()
    )


def test_a_misspelt_keyword_is_named():
    with pytest.raises(TypeError, match="Did you mean 'beam'"):
        Translator(WordForWord()).translate(["The dog"], bean=2)
