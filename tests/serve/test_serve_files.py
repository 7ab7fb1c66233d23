"""Every format, and a translation memory, through the server."""

import io
import zipfile

import pytest
from archives import book, presentation, workbook
from helpers import write_pairs
from servers import form_with_file, serving

FILES = {
    "a.pptx": presentation(["Ganz ungewohnt"], ""),
    "a.xlsx": workbook([["Ganz ungewohnt"]]),
    "a.epub": book("<p>Ganz ungewohnt</p>", "1"),
    "a.xhtml": b"<p>Ganz ungewohnt</p>",
    "a.yml": b"a: Ganz ungewohnt",
    "a.properties": b"a=Ganz ungewohnt",
    "a.strings": b'a = "Ganz ungewohnt";',
    "a.xcstrings": b'{"sourceLanguage": "de", "strings": {"Ganz ungewohnt": {}}}',
}


@pytest.fixture(scope="module")
def server(trained, tmp_path_factory):
    memory = write_pairs(tmp_path_factory.mktemp("memory") / "past", [("Ganz ungewohnt", "Quite unusual")])
    with serving(trained, "--memory", memory) as running:
        yield running


def test_the_memory_serves_texts(server):
    reply = server.post("/translate", {"q": "Ganz ungewohnt", "source": "de", "target": "en"}).json()
    assert reply["translatedText"] == "Quite unusual"


def test_each_format_is_translated(server):
    for name, content in FILES.items():
        body, headers = form_with_file(name, "CONTENT", source="de", target="en")
        url = server.post("/translate_file", body.replace(b"CONTENT", content), headers).json()[
            "translatedFileUrl"
        ]
        output = server.get(url.removeprefix(server.url)).body
        if zipfile.is_zipfile(io.BytesIO(output)):
            archive = zipfile.ZipFile(io.BytesIO(output))
            output = b"".join(map(archive.read, archive.namelist()))
        assert b"Quite unusual" in output, name
