"""Finding a corpus's files: by a prefix, by two names, in a folder or in a zip archive."""

import gzip
import zipfile
from pathlib import Path

import pytest
from helpers import manifest, nmtkit
from test_parallel_formats import PAIRS, PLAIN

from nmtkit.data.pairs import find_text
from nmtkit.errors import InputError, MissingLanguageError
from nmtkit.formats import files

GERMAN, ENGLISH = ("".join(f"{pair[side]}\n" for pair in PAIRS) for side in (0, 1))


def read(path, languages=("de", "en")):
    return list(find_text(path, languages, None).read())


def write(contents):
    for name, text in contents.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)


def pack(contents, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile("a.zip", "w", method, compresslevel=9) as archive:
        for name, text in contents.items():
            archive.writestr(name, text)


@pytest.mark.parametrize(
    ("german", "english", "path"),
    [
        ("corpus-de.txt", "corpus-en.txt", "corpus"),
        ("corpus_DE.TXT", "corpus_EN.TXT", "corpus_"),
        ("corpus.deu_Latn", "corpus.eng_Latn", "corpus.deu_Latn,corpus.eng_Latn"),
        ("a.de-en.German.txt", "a.de-en.English.txt", "a.de-en"),
        ("de.txt", "en.txt", "."),
        ("texts/de.txt", "texts/en.txt", "texts/"),
        ("texts/books.de", "texts/books.en", "texts"),
        ("a.txt", "b.txt", "a.txt,b.txt"),
        ("a,1.txt", "b,2.txt", "a,1.txt,b,2.txt"),
        ("de.txt", "en.txt", "en.txt,de.txt"),
    ],
)
def test_two_files_are_found(german, english, path):
    write({german: GERMAN, english: ENGLISH, "corpus-big-de.txt": "Another corpus\n"})
    assert read(path) == PAIRS


def test_a_file_with_a_comma_in_its_name_comes_first():
    write({"a": "x\n", "b": "y\n", "a,b": PLAIN})
    assert read("a,b") == PAIRS


def test_what_is_missing_or_ambiguous_is_named():
    write({"t/a-de.txt": GERMAN, "t/a-en.txt": ENGLISH, "t/b.de": GERMAN, "t/b.en": ENGLISH})
    for path in ("t/a", "t/b", "t/b.de,t/b.en"):
        with pytest.raises(MissingLanguageError):
            read(path, ("fr", "en"))
    for path, message in (
        ("t", "one of these: t/a, t/b"),
        ("t/b.de,c", "Cannot find c,"),
        ("a.tgz", "Unpack"),
    ):
        Path("a.tgz").touch()
        with pytest.raises(InputError, match=message):
            read(path)


def test_blank_lines_at_the_end_of_one_side_are_ignored():
    write({"a.de": GERMAN + "\n \n", "a.en": ENGLISH, "b.de": GERMAN + "\nJa\n", "b.en": ENGLISH})
    assert read("a") == PAIRS
    with pytest.raises(InputError, match=r"b\.de has 6 lines but b\.en has 4"):
        read("b")


def test_the_tags_of_iwslt_talks_are_left_out():
    tags = '<doc docid="1">\n<url>u</url>\n<talkid>1</talkid>\n<title>A & B</title>\n'
    write(
        {
            "train.tags.de": f"{tags}{GERMAN}<translator/>\n</doc>\n",
            "train.tags.en": f"{tags}{ENGLISH}</doc>\n",
        }
    )
    assert read("train.tags") == PAIRS


def test_a_zip_archive_is_read_without_unpacking_it():
    extras = {"README": "About", "LICENSE": "Terms", "__MACOSX/._a.tsv": "\0"}
    pack({"Books.de-en.de": GERMAN, "Books.de-en.en": ENGLISH, "Books.de-en.xml": "<cesAlign/>", **extras})
    assert read("a.zip") == PAIRS
    pack({"b/a.tsv.gz": gzip.compress(PLAIN.encode()), **extras})
    assert read("a.zip") == PAIRS
    pack({"x/train.de": GERMAN, "x/train.en": ENGLISH, "x/dev.de": "Ja", "x/dev.en": "Yes", "b.tsv": PLAIN})
    with pytest.raises(InputError, match=r"one of these: a\.zip/x/train, a\.zip/x/dev"):
        read("a.zip")
    assert read("a.zip/b.tsv") == PAIRS
    sets = "--train", "a.zip/x/train", "--valid", "a.zip/x/dev"
    nmtkit("prepare", "--langs", "de-en", *sets, "--subwords", "word", "--out", "out").ok()
    assert manifest("out")["pairs"]["train"]["kept"] == len(PAIRS)


def test_a_decompression_bomb_is_refused_before_it_is_read(monkeypatch):
    megabyte = gzip.compress(b"a\tb\n" * (1 << 18))
    Path("a.gz").write_bytes(megabyte * 1000)
    count = 0
    with pytest.raises(InputError, match="unpacks to over 100 MiB"):
        for chunk in files.read_bytes(Path("a.gz")):
            count += len(chunk)
    assert count < 5 << 20

    monkeypatch.setattr(files, "ALWAYS_ALLOWED_BYTES", 1 << 20)
    pack({"a.tsv": "a\tb\n" * (1 << 19)})
    with pytest.raises(InputError, match="ratio of more than 200"):
        find_text("a.zip", ("de", "en"), None)
    pack({"a.tsv": PLAIN}, zipfile.ZIP_BZIP2)
    with pytest.raises(InputError, match="usual method"):
        read("a.zip")
