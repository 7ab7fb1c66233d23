"""Every kind of file gives the same translation in any encoding, and with any line ends."""

import codecs
from pathlib import Path

import pytest
from helpers import nmtkit
from servers import form_with_file, serving

WORDS = "Der König hört uns."
CUE = "00:00:0{0}{1}000 --> 00:00:0{0}{1}900\n" + WORDS + "\n"
XML = (
    '<?xml version="1.0" encoding="{}"?>\n<resources>\n<string name="a">'
    + WORDS
    + "</string>\n</resources>\n"
)
PO = 'msgid ""\nmsgstr "Content-Type: text/plain; charset={}\\n"\n\n# é\nmsgid "' + WORDS + '"\nmsgstr ""\n'
HTML = '<meta charset="{}">\n<p>' + WORDS + "</p>\n"
FILES = {
    "a.txt": f"{WORDS}\n{WORDS}\n",
    "a.srt": f"1\n{CUE.format(1, ',')}\n2\n{CUE.format(2, ',')}",
    "a.vtt": f"WEBVTT\n\n1\n{CUE.format(1, '.')}\n2\n{CUE.format(2, '.')}",
    "a.md": f"# {WORDS}\n\nDer König\nhört uns.\n\n```\nDer Hund\n```\n",
    "a.json": f'{{\n"a": "{WORDS}"\n}}\n',
    "a.po": PO.format("UTF-8"),
    "a.html": HTML.format("utf-8"),
    "a.xml": XML.format("utf-8"),
}
DOCUMENTS = [name for name in FILES if name != "a.txt"]


@pytest.fixture
def translate(trained):
    def run(name, content, *options):
        Path(name).write_bytes(content)
        return nmtkit("translate", "--model", trained, name, "--out", "en/", *options)

    return run


@pytest.fixture
def translated(translate):
    """The output's text, without any byte order mark."""

    def run(name, content, *options):
        translate(name, content, *options).ok()
        written = Path("en", name).read_bytes()
        return written.decode("utf-16" if written[:2] in (codecs.BOM_LE, codecs.BOM_BE) else "utf-8-sig")

    return run


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_wins(translated, name, encoding):
    wanted = translated(name, FILES[name].encode())
    assert "king" in wanted
    assert translated(name, f"\ufeff{FILES[name]}".encode(encoding), "--encoding", "cp1252") == wanted


@pytest.mark.parametrize("name", DOCUMENTS)
@pytest.mark.parametrize("line_end", ["\r", "\r\r\n"])
def test_a_document_keeps_odd_line_ends(translated, name, line_end):
    wanted = translated(name, FILES[name].encode()).replace("\n", line_end)
    assert translated(name, FILES[name].replace("\n", line_end).encode()) == wanted


@pytest.mark.parametrize("glossary_encoding", ["cp1252", "utf-8"])
def test_a_glossary_is_in_the_chosen_encoding_or_in_utf8(translated, glossary_encoding):
    Path("terms.tsv").write_bytes("König\tcafé\n".encode(glossary_encoding))
    options = "--encoding", "cp1252", "--glossary", "terms.tsv"
    assert "café" in translated("a.txt", WORDS.encode("cp1252"), *options)


@pytest.mark.parametrize(("name", "template"), [("a.xml", XML), ("a.po", PO), ("a.html", HTML)])
def test_a_declaration_that_is_plainly_wrong_is_an_error(translate, translated, name, template):
    content = template.format("ISO-8859-1")
    translate(name, content.encode()).refused(
        "ISO-8859-1" if name != "a.html" else "cp1252", "--encoding utf-8"
    )
    assert "king" in translated(name, content.encode(), "--encoding", "utf-8")
    translate(name, content.encode("latin-1")).ok()
    assert b"king" in Path("en", name).read_bytes()


def test_one_choice_of_encoding_spares_a_file_that_rightly_declares_utf8(translated):
    content = FILES["a.html"].encode()
    assert translated("a.html", content, "--encoding", "cp1252") == translated("a.html", content)


def test_the_server_reads_an_upload_in_the_same_way(trained, translated):
    body, headers = form_with_file("a.srt", "TEXT", source="de", target="en")
    with serving(trained) as server:
        reply = server.post(
            "/translate_file", body.replace(b"TEXT", FILES["a.srt"].encode("utf-16")), headers
        )
        download = server.get(reply.json()["translatedFileUrl"].removeprefix(server.url))
    assert download.body.decode() == translated("a.srt", FILES["a.srt"].encode())
