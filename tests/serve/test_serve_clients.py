"""Both APIs of the server, called by their real clients and in the ways that other clients call them."""

import io
import urllib.error
import urllib.parse
from pathlib import Path
from xml.etree import ElementTree

import deepl
import pytest
from helpers import wait_until
from libretranslatepy import LibreTranslateAPI
from servers import form_with_file, serving

from nmtkit import Translator

KEY = "open sesame"
AUTHORIZED = {"Authorization": f"DeepL-Auth-Key {KEY}"}
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
DE_EN = {"source_lang": "DE", "target_lang": "EN-US"}
FRENCH = "Le gouvernement a présenté hier son nouveau projet de loi sur les retraites."


@pytest.fixture(scope="module")
def server(trained):
    with serving(trained, "--api-key", KEY, "--threads", 1) as server:
        yield server
        assert "failed" not in server.log


@pytest.fixture(scope="module")
def translate(trained):
    """What the model says without a server."""
    translator = Translator.load(trained)
    return lambda line: translator.translate([line])[0]


@pytest.fixture
def lines(pairs):
    return [pair[0] for pair in pairs[2][:3]]


@pytest.fixture
def client(server, monkeypatch):
    monkeypatch.setattr(deepl.http_client, "max_network_retries", 0)
    client = deepl.DeepLClient(KEY, server_url=server.url)
    yield client
    client.close()


def libre(server, **fields):
    return server.post("/translate", {"source": "de", "target": "en", "api_key": KEY, **fields})


def finished(client, handle):
    """The client's own wait sleeps for five seconds."""
    wait_until(lambda: client.translate_document_get_status(handle).status.value in ("done", "error"))
    return client.translate_document_get_status(handle)


def test_libretranslatepy(server, lines, translate):
    api = LibreTranslateAPI(server.url, KEY)
    assert api.translate(lines[0], "de", "en") == api.translate(lines[0], "auto", "EN") == translate(lines[0])
    assert [api.detect(text)[0]["language"] for text in (lines[0], FRENCH)] == ["de", "fr"]
    assert api.languages() == [
        {"code": "de", "name": "German", "targets": ["en"]},
        {"code": "en", "name": "English", "targets": []},
    ]
    with pytest.raises(urllib.error.HTTPError, match="403"):
        LibreTranslateAPI(server.url, "wrong").translate(lines[0], "de", "en")


def test_libretranslate_takes_a_list_or_a_query_string(server, lines, translate):
    reply = libre(server, q=lines, source="auto", alternatives=2).json()
    assert reply["translatedText"] == list(map(translate, lines))
    assert [one["language"] for one in reply["detectedLanguage"]] == ["de"] * 3
    for best, others in zip(reply["translatedText"], reply["alternatives"], strict=True):
        assert 1 <= len(others) <= 2 and best not in others
    query = urllib.parse.urlencode({"q": lines[0], "source": "de", "target": "en", "api_key": KEY})
    assert server.post(f"/translate?{query}").json() == {"translatedText": translate(lines[0])}


def test_line_ends_and_tags_stay(server, lines, translate):
    for layout, format in (("  {}\r\n\n{}\n", "text"), ('<p class="a">{}</p><p>{}</p>', "html")):
        reply = libre(server, q=layout.format(*lines), format=format).json()
        assert reply["translatedText"] == layout.format(*map(translate, lines))


def test_libretranslate_file(server, lines, translate):
    fields = {"source": "auto", "target": "en", "api_key": KEY}
    reply = server.post("/translate_file", *form_with_file("Größe.txt", "\n".join(lines), **fields))
    download = server.get(reply.json()["translatedFileUrl"].removeprefix(server.url))
    assert download.body.decode().splitlines() == list(map(translate, lines))
    assert download.headers["Content-Disposition"].endswith("UTF-8''Gr%C3%B6%C3%9Fe.en.txt")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"q": ""}, "q is missing"),
        ({"q": {"a": 1}}, "q is not valid"),
        ({"q": "\ud800"}, "not valid JSON"),
        ({"q": "Hund", "target": "xx"}, "'xx' is not supported"),
        ({"q": "dog", "source": "en", "target": "de"}, "from en into de"),
        ({"q": FRENCH, "source": "auto"}, "from fr into en"),
        ({"q": "Hund", "format": "pdf"}, "format is not valid"),
    ],
)
def test_libretranslate_names_the_cause(server, fields, cause):
    reply = libre(server, **fields)
    assert cause in reply.json(400)["error"]


def test_deepl_texts(client, lines, translate):
    used = client.get_usage().character.count
    english = "This sentence is already written in the language that was asked for."
    results = client.translate_text([lines[0], english, "", lines[1]], target_lang="en-gb")
    assert [one.text for one in results] == [translate(lines[0]), english, "", translate(lines[1])]
    assert [one.detected_source_lang for one in results] == ["DE", "EN", "DE", "DE"]
    assert results[0].billed_characters == len(lines[0])
    usage = client.get_usage()
    assert usage.character.count == used + sum(one.billed_characters for one in results)
    assert not usage.any_limit_reached


def test_deepl_languages(client):
    assert [(one.code, one.name) for one in client.get_source_languages()] == [("DE", "German")]
    targets = [(one.code, one.supports_formality) for one in client.get_target_languages()]
    assert targets == [("EN-GB", False), ("EN-US", False)]
    assert [(one.source_lang, one.target_lang) for one in client.get_glossary_languages()] == [("de", "en")]


def test_deepl_formality_is_only_a_preference(client, lines, translate):
    options = {"context": "Tiere", "preserve_formatting": True, "model_type": "quality_optimized"}
    result = client.translate_text(lines[0], **DE_EN, formality="prefer_more", **options)
    assert result.text == translate(lines[0])
    with pytest.raises(deepl.DeepLException, match="Formality is not supported"):
        client.translate_text(lines[0], **DE_EN, formality="more")


def test_deepl_split_sentences(client, lines, translate):
    def result(text, split):
        return client.translate_text(text, **DE_EN, split_sentences=split).text

    wrapped = lines[0].replace(" ", "\n", 1)
    assert result(wrapped, "1") == "\n".join(map(translate, wrapped.split("\n")))
    assert result(wrapped, "nonewlines") == result(wrapped, "0") == translate(lines[0])
    two = f"{lines[0]} {lines[1]}"
    assert result(two, "1") == f"{translate(lines[0])} {translate(lines[1])}" != result(two, "0")


def test_deepl_tag_handling(client, lines, translate):
    def result(text, **options):
        return client.translate_text(text, **DE_EN, tag_handling="xml", **options).text

    one, other, _ = lines
    outline = '<doc><a id="1">{}</a><b>{}</b></doc>'
    assert result(outline.format(one, other)) == outline.format(translate(one), translate(other))
    assert result(outline.format(one, other), ignore_tags="b") == outline.format(translate(one), other)

    inline = result("Der Hund sieht <b>die Katze</b> im Garten.", ignore_tags=["b"])
    assert inline.count("<b>die Katze</b>") == 1 and "Garten" not in inline

    halves = "<a>Der Hund sieht</a> <a>die Katze.</a>"
    whole = translate("Der Hund sieht die Katze.")
    assert "".join(ElementTree.fromstring(f"<r>{result(halves)}</r>").itertext()) == whole
    apart = "<a>{}</a> <a>{}</a>".format(*map(translate, ["Der Hund sieht", "die Katze."]))
    assert result(halves, splitting_tags=["a"]) == apart

    touching = "<a>Der Hund sieht </a><a>die Katze.</a>"
    joined = result(touching, non_splitting_tags="a")
    assert joined == result(touching, outline_detection=False) != result(touching)
    assert "".join(ElementTree.fromstring(f"<r>{joined}</r>").itertext()) == whole

    page = '<p>{}</p><p translate="no">Der Hund</p>'
    assert client.translate_text(page.format(one), **DE_EN, tag_handling="html").text == page.format(
        translate(one)
    )


def test_deepl_takes_a_form(server, lines, translate):
    fields = {"text": [lines[0], f"<x>{lines[1]}</x>"], "target_lang": "en", "tag_handling": "xml"}
    body = urllib.parse.urlencode(fields | {"ignore_tags": "y, x", "outline_detection": 0}, doseq=True)
    reply = server.post("/v2/translate", body, AUTHORIZED | FORM).json()
    assert [one["text"] for one in reply["translations"]] == [translate(lines[0]), f"<x>{lines[1]}</x>"]


def test_deepl_glossaries(client):
    terms = {"Hund": "hound", "Bär": "bear"}
    glossary = client.create_glossary("Tiere", "DE", "EN-US", terms)
    assert (glossary.name, glossary.ready, glossary.entry_count) == ("Tiere", True, 2)
    assert client.get_glossary(glossary.glossary_id).creation_time == glossary.creation_time
    assert glossary.glossary_id in [one.glossary_id for one in client.list_glossaries()]
    assert client.get_glossary_entries(glossary) == terms

    sentence = "Der Hund sieht die Katze."
    assert "hound" in client.translate_text(sentence, **DE_EN, glossary=glossary).text
    assert "hound" not in client.translate_text(sentence, **DE_EN).text
    other = client.create_glossary_from_csv(
        "CSV", "de", "en", '\ufeffHund,pup,de,en\r\n\r\n"Katze",kitten\r\n'
    )
    both = client.translate_text(sentence, **DE_EN, glossary_ids=[glossary, other]).text
    assert "hound" in both and "kitten" in both

    client.delete_glossary(glossary)
    with pytest.raises(deepl.GlossaryNotFoundException):
        client.get_glossary(glossary.glossary_id)


def test_deepl_multilingual_glossaries(client):
    def dictionary(terms, pair=("DE", "EN")):
        return deepl.api_data.MultilingualGlossaryDictionaryEntries(*pair, terms)

    def entries():
        (found,) = client.get_multilingual_glossary_entries(glossary, "DE", "EN").dictionaries
        return deepl.convert_tsv_to_dict(found.entries)

    dictionaries = [dictionary({"Hund": "pup", "Maus": "rat"}), dictionary({"pup": "Hund"}, ("EN", "DE"))]
    glossary = client.create_multilingual_glossary("Tiere", dictionaries)
    assert glossary.glossary_id in [one.glossary_id for one in client.list_multilingual_glossaries()]
    assert glossary.glossary_id not in [one.glossary_id for one in client.list_glossaries()]
    assert client.update_multilingual_glossary_name(glossary, "Zoo").name == "Zoo"
    client.update_multilingual_glossary_dictionary(glossary, dictionary({"Hund": "hound"}))
    assert entries() == {"Hund": "hound", "Maus": "rat"}
    assert "hound" in client.translate_text("Der Hund sieht die Katze.", **DE_EN, glossary=glossary).text
    assert (
        client.replace_multilingual_glossary_dictionary(glossary, dictionary({"Huhn": "hen"})).entry_count
        == 1
    )
    assert entries() == {"Huhn": "hen"}

    client.delete_multilingual_glossary_dictionary(glossary, source_lang="DE", target_lang="EN")
    (left,) = client.get_multilingual_glossary(glossary.glossary_id).dictionaries
    assert left.source_lang == "EN"
    with pytest.raises(deepl.DeepLException, match="no terms from de into en"):
        client.translate_text("Hund", **DE_EN, glossary=glossary.glossary_id)
    client.delete_multilingual_glossary(glossary)
    with pytest.raises(deepl.GlossaryNotFoundException):
        entries()


def test_deepl_documents(client, lines, translate):
    cues = "1\n00:00:01,000 --> 00:00:03,000\n{}\n"
    glossary = client.create_glossary("Tiere", "DE", "EN", {"Hund": "hound"})
    source = cues.format("Der Hund sieht die Katze.")
    handle = client.translate_document_upload(source, filename="a.srt", **DE_EN, glossary=glossary)
    assert finished(client, handle).billed_characters == len("Der Hund sieht die Katze.")
    with pytest.raises(deepl.DeepLException, match="no such document"):
        client.translate_document_get_status(deepl.DocumentHandle(handle.document_id, "wrong"))
    output = io.BytesIO()
    client.translate_document_download(handle, output)
    expected = client.translate_text("Der Hund sieht die Katze.", **DE_EN, glossary=glossary).text
    assert output.getvalue().decode() == cues.format(expected)
    with pytest.raises(deepl.DeepLException, match="Not found"):
        client.translate_document_download(handle, output)


def test_deepl_document_from_a_path(client, lines, translate, monkeypatch):
    monkeypatch.setattr(
        client, "translate_document_wait_until_done", lambda handle, _: finished(client, handle)
    )
    Path("in.txt").write_text("\n".join(lines))
    client.translate_document_from_filepath("in.txt", "out.txt", target_lang="EN-GB")
    assert Path("out.txt").read_text().splitlines() == list(map(translate, lines))
    with pytest.raises(deepl.DeepLException, match="cannot be converted"):
        client.translate_document_from_filepath("in.txt", "out.pdf", target_lang="EN-GB")
    Path("in.docx").write_text("This is no archive.")
    with pytest.raises(deepl.DocumentTranslationException, match="The file cannot be read"):
        client.translate_document_from_filepath("in.docx", "out.docx", target_lang="EN-GB")


@pytest.mark.parametrize(
    ("path", "fields", "status", "cause"),
    [
        ("/v2/translate", {"text": []}, 400, "text is not valid"),
        ("/v2/translate", {"text": ["a"], "ignore_tags": [1]}, 400, "ignore_tags is not valid"),
        ("/v2/translate", {"text": ["a"], "split_sentences": "2"}, 400, "split_sentences is not valid"),
        ("/v2/translate", {"text": ["a"], "glossary_id": "../a"}, 404, "no such glossary"),
        ("/v2/translate", {"text": ["a"], "glossary_id": "a", "source_lang": None}, 400, "needs source_lang"),
        ("/v2/translate", {"text": ["a"] * 1001}, 413, "1,000 texts"),
        ("/v2/glossaries", {"name": "a", "entries": "a\tb\nc"}, 400, "Entry 2 is not"),
        ("/v2/glossaries", {"name": "a", "entries": "a\tb\na\tc"}, 400, "Entry 2 repeats"),
        ("/v2/glossaries", {"name": "a", "entries": "a\tb", "target_lang": "ja"}, 400, "'ja' is not"),
        ("/v3/glossaries", {"name": "a", "dictionaries": [DE_EN]}, 400, "entries is missing"),
        ("/v2/document", {"file": "a"}, 400, "an uploaded file"),
        ("/v2/nothing", {}, 404, "Not Found"),
    ],
)
def test_deepl_names_the_cause(server, path, fields, status, cause):
    assert cause in server.post(path, DE_EN | fields, AUTHORIZED).json(status)["message"]
