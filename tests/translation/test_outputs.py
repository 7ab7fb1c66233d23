"""What `translate` writes, and what it refuses to: nothing is destroyed, and no file belies its name."""

import shutil
import stat
from pathlib import Path

import docx
import pytest
from helpers import contents, nmtkit, write_pairs
from xopen import xopen

from nmtkit.translation.files import job

SENTENCE = "Der Hund sieht uns.\n"
CATALOGUE = 'msgid "Der Hund sieht uns."\nmsgstr ""\n'


@pytest.fixture
def translate(trained):
    Path("in.txt").write_text(SENTENCE)
    return lambda *arguments, **options: nmtkit("translate", "--model", trained, *arguments, **options)


def mode_of(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@pytest.mark.parametrize(
    ("source", "content", "out", "written"),
    [
        ("de.json", '{"a": "Der Hund sieht uns."}', "en.json", "en.json"),
        ("m.pot", CATALOGUE, "en/", "en/m.po"),
        ("a.txt", SENTENCE, "b.txt", "b.txt"),
    ],
)
def test_a_corrected_output_is_replaced_only_with_force(translate, source, content, out, written):
    Path(source).write_text(content)
    translate(source, "--out", out).ok()
    machine = Path(written).read_text()
    translate(source, "--out", out, "--beam", 1).ok()
    Path(written).write_text(corrected := machine.replace("dog", "hound"))
    assert corrected != machine
    translate(source, "--out", out).refused(written, "--force")
    assert Path(written).read_text() == corrected
    translate(source, "--out", out, "--force").ok()
    assert Path(written).read_text() == machine


def test_one_corrected_output_stops_the_whole_job_before_it_writes(translate):
    Path("other.txt").write_text(SENTENCE)
    Path("en").mkdir()
    Path("en/other.txt").write_text("A person's work.\n")
    translate("in.txt", "other.txt", "--out", "en").refused("en/other.txt", "--force")
    assert contents("en") == {"other.txt": b"A person's work.\n"}


def test_an_output_that_was_moved_or_is_empty_may_be_replaced(translate):
    translate("in.txt", "--out", "a/").ok()
    Path("a").rename("b")
    translate("in.txt", "--out", "b/").ok()
    Path("empty.txt").touch()
    translate("in.txt", "--out", "empty.txt").ok()
    assert Path("empty.txt").read_text() == Path("b/in.txt").read_text() != ""


def test_an_output_that_is_edited_while_the_job_runs_is_kept(translate, monkeypatch):
    translate_and_warn = job.translate_and_warn

    def edit_meanwhile(*arguments, **options):
        Path("out.txt").write_text("A person's work.\n")
        return translate_and_warn(*arguments, **options)

    monkeypatch.setattr(job, "translate_and_warn", edit_meanwhile)
    translate("in.txt", "--out", "out.txt").refused("--force")
    assert Path("out.txt").read_text() == "A person's work.\n"


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_a_replaced_file_keeps_its_mode(translate, mode):
    translate("in.txt", "--out", "out.txt").ok()
    Path("out.txt").chmod(mode)
    translate("in.txt", "--out", "out.txt").ok()
    assert mode_of("out.txt") == mode


def test_a_replaced_folder_keeps_its_mode(trained):
    nmtkit("average-checkpoints", trained, "--last", 1, "--out", "model").ok()
    Path("model").chmod(0o700)
    nmtkit("average-checkpoints", trained, "--last", 1, "--out", "model").ok()
    assert mode_of("model") == 0o700


def test_not_even_force_replaces_a_file_of_the_model(trained):
    shutil.copytree(trained / "model", "model")
    Path("config.json").write_text('{"a": "Der Hund sieht uns."}')
    nmtkit("translate", "--model", "model", "config.json", "--out", "model", "--force").refused("is an input")
    assert contents("model") == contents(trained / "model")


def test_clean_and_plot_keep_what_a_person_has_edited(pairs, trained):
    write_pairs("corpus", pairs[0][:50])
    for command, output in (
        (["clean", "corpus", "--langs", "de-en", "--out", "clean"], Path("clean/kept.en")),
        (["plot", "curves", trained, "--out", "curves.svg"], Path("curves.svg")),
    ):
        nmtkit(*command).ok()
        nmtkit(*command).ok()
        output.write_text("A person's work.\n")
        nmtkit(*command).refused(output, "--force")
        assert output.read_text() == "A person's work.\n"
        nmtkit(*command, "--force").ok()


@pytest.mark.parametrize(
    ("name", "content", "called"),
    [
        ("DE.TOML.gz", "", "TOML"),
        ("a.csv", "1,Der Hund", "CSV"),
        ("a.tmx", "<tmx/>", "TMX"),
        ("a.pdf", "%PDF-1.4", "PDF"),
        ("a.odp", "PK", "presentation"),
        ("a.py", "print('Der Hund')", "source code"),
        ("Program.cs", 'class A\n{\n  string a = "Der Hund";\n}\n', "source code"),
        ("script", "#!/bin/sh\necho Der Hund\n", "source code"),
    ],
)
def test_a_well_known_format_that_cannot_be_translated_is_refused_by_name(translate, name, content, called):
    Path(name).write_text(content)
    translate(name, "--out", "en/").refused(name, called, "does not translate")
    assert not Path("en").exists()


def test_a_refused_format_does_not_stop_the_other_files_and_can_be_read_as_text(translate):
    Path("a.csv").write_text(SENTENCE)
    translate("a.csv", "in.txt", "--out", "en").refused("CSV", "--input-format text", "1 of the 2")
    assert list(contents("en")) == ["in.txt"]
    assert translate("a.csv", "--input-format", "text").ok().out == Path("en/in.txt").read_text()


@pytest.mark.parametrize("name", ["corpus.en", "corpus.cs", "corpus.pl", "corpus.de-en.de", "corpus"])
def test_a_corpus_stays_text_whatever_its_language_code(translate, name):
    Path(name).write_text(f"{SENTENCE[:-2]};\n{SENTENCE}")
    assert translate(name).ok().out.count("\n") == 2


def test_a_pdf_file_is_never_read_as_text(translate):
    result = translate("--encoding", "cp1252", stdin=b"%PDF-1.4\n%\xe2\xe3\xcf\xd3\n").refused("PDF")
    assert not result.out


@pytest.mark.parametrize(
    ("source", "out"), [("a.docx", "a.pdf"), ("a.docx", "a.txt"), ("in.txt", "b.docx"), ("a.srt", "a.vtt")]
)
def test_an_output_cannot_have_the_name_of_another_format(translate, source, out):
    docx.Document().save("a.docx")
    Path("a.srt").write_text(f"1\n00:00:01,000 --> 00:00:02,000\n{SENTENCE}")
    translate(source, "--out", out).refused(out, "format of its source")
    assert not Path(out).exists()


@pytest.mark.parametrize(
    ("suffix", "signature"), [("zst", b"\x28\xb5"), ("gz", b"\x1f\x8b"), ("xz", b"\xfd7"), ("bz2", b"BZ")]
)
def test_an_output_is_compressed_as_its_name_says(translate, suffix, signature, monkeypatch):
    monkeypatch.setattr(job, "_FIRST_BLOCK", 1)
    Path("in.txt").write_text(SENTENCE * 3)
    translate("in.txt", "--out", f"out.{suffix}").ok()
    assert Path(f"out.{suffix}").read_bytes().startswith(signature)
    with xopen(f"out.{suffix}", threads=0) as file:
        assert file.read() == translate("in.txt").out


@pytest.mark.parametrize("flag", ["--langs", "--out", "--glossary"])
def test_an_option_that_takes_one_name_is_refused_twice(translate, flag):
    translate("in.txt", flag, "de-fr", flag, "de-en").refused(flag, "2 times")


def test_the_training_text_is_refused_twice():
    nmtkit("train", "auto", "data.train=a", "data.train=b").refused("data.train is given twice", "[A, B]")
