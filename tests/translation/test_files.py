"""`translate FILE... --out PATH`: where outputs go, damaged inputs, and resuming."""

import bz2
import gzip
import lzma
import os
import signal
import sys
from pathlib import Path

import pytest
from helpers import finish, nmtkit, started, wait_until

from nmtkit.system.files import locked
from nmtkit.system.resumable import ResumableFile
from nmtkit.translation.files import job

OPENERS = {"": open, ".gz": gzip.open, ".xz": lzma.open, ".bz2": bz2.open}


@pytest.fixture
def translate(trained):
    return lambda *arguments, **options: nmtkit("translate", "--model", trained, *arguments, **options)


@pytest.fixture
def text(pairs, monkeypatch):
    """The content of in.de, which is translated in many blocks."""
    monkeypatch.setattr(job, "_FIRST_BLOCK", 200)
    monkeypatch.setattr(job, "_LARGEST_BLOCK", 200)
    content = "".join(f"{source}\n" for source, _ in pairs[0][:40]) + "\n"
    Path("in.de").write_text(content)
    return content


def names_in(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def interrupt(monkeypatch, method, calls):
    """Make a method of ResumableFile stop the job after so many calls, each time that it is run."""
    original = getattr(ResumableFile, method)
    made = []

    def stopping(*arguments):
        original(*arguments)
        made.append(None)
        if len(made) % calls == 0:
            raise KeyboardInterrupt

    monkeypatch.setattr(ResumableFile, method, stopping)


def test_a_file_gives_what_standard_input_gives(translate, text):
    wanted = translate(stdin=text).ok().out
    assert translate("in.de").ok().out == wanted
    assert translate("in.de", "--out", "new/out.en").ok().out == ""
    translate("in.de", "--out", "folder/").ok()
    translate("--out", "piped", stdin=text).ok()
    for path in ("new/out.en", "folder/in.de", "piped"):
        assert Path(path).read_text() == wanted
    assert names_in("new") == ["out.en"]


@pytest.mark.parametrize("suffix", OPENERS)
def test_a_stopped_job_resumes_and_never_looks_finished(translate, text, monkeypatch, suffix):
    with OPENERS[suffix](f"a{suffix}", "wt") as file:
        file.write(text)
    options = "--sample", "--seed", 1, "--format", "jsonl"
    wanted = translate(*options, stdin=text).ok().out
    command = f"a{suffix}", "--out", "out/", *options
    with monkeypatch.context() as patch:
        interrupt(patch, "append", 2)
        for _ in range(3):
            translate(*command).refused("same command", status=75)
            assert not list(Path("out").glob("[!.]*"))
            with Path(f"out/.a{suffix}.unfinished").open("ab") as file:
                file.write(b"half of a block")
    assert "Resuming" in translate(*command).ok().err
    with OPENERS[suffix](f"out/a{suffix}", "rt") as file:
        assert file.read() == wanted
    assert names_in("out") == [f"a{suffix}"]


@pytest.mark.parametrize("change", ["input", "option", "unfinished file", "record"])
def test_work_that_no_longer_fits_is_begun_again(translate, text, monkeypatch, change):
    with monkeypatch.context() as patch:
        interrupt(patch, "append", 2)
        translate("in.de", "--out", "out").refused(status=75)
    options = ["--n-best", 2] if change == "option" else []
    if change == "input":
        Path("in.de").write_text("Der Hund.\n" + text)
    if change == "unfinished file":
        Path(".out.unfinished").write_text("x")
    if change == "record":
        Path(".out.progress").write_text("[")
    assert "begun again" in translate("in.de", "--out", "out", *options).ok().err
    assert Path("out").read_text() == translate("in.de", *options).ok().out


def test_files_that_were_finished_before_a_stop_are_skipped(translate, text, monkeypatch):
    Path("second.de").write_text(text)
    with monkeypatch.context() as patch:
        interrupt(patch, "finish", 1)
        translate("in.de", "second.de", "--out", "out").refused(status=75)
    assert "out/in.de was finished" in translate("in.de", "second.de", "--out", "out").ok().err
    assert names_in("out") == ["in.de", "second.de"]
    assert Path("out/in.de").read_text() == Path("out/second.de").read_text()


def test_a_real_process_survives_being_killed(trained, translate, pairs):
    Path("in.de").write_text("".join(f"{source}\n" for source, _ in pairs[0]) * 2)
    with started("translate", "--model", trained, "in.de", "--out", "out") as process:
        wait_until(Path(".out.progress").exists, pause=0.002)
        process.send_signal(signal.SIGKILL)
        assert finish(process).status == -signal.SIGKILL
    assert not Path("out").exists()
    assert "Resuming" in translate("in.de", "--out", "out").ok().err
    assert Path("out").read_text() == translate("in.de").ok().out


def test_damaged_files_are_named_and_the_others_are_done(translate, text):
    Path("latin.de").write_bytes(text.encode() + b"f\xfcr\n")
    Path("cut.gz").write_bytes(gzip.compress(text.encode())[:-9])
    Path("bad.json").write_text('{"a": ')
    Path("empty.gz").write_bytes(gzip.compress(b""))
    names = "latin.de", "cut.gz", "bad.json", "absent.de", "empty.gz", "in.de"
    causes = (
        "latin.de, line 42",
        "cut.gz: it is damaged",
        "bad.json",
        "absent.de: No such",
    )
    translate(*names, "--out", "out").refused(*causes, "4 of the 6 files")
    assert names_in("out") == ["empty.gz", "in.de"]
    assert gzip.decompress(Path("out/empty.gz").read_bytes()) == b""


@pytest.mark.parametrize("out", ["in.de", ".", "link", "hard", "terms.tsv"])
def test_an_input_is_never_overwritten(translate, text, out):
    Path("link").symlink_to("in.de")
    Path("hard").hardlink_to("in.de")
    Path("terms.tsv").write_text("Hund\tdog\n")
    translate("in.de", "--glossary", "terms.tsv", "--out", out).refused("is an input")
    assert Path("in.de").read_text() == text


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a b", "name a folder"),
        ("a x/a --out out", "would both become out/a"),
        ("a b --out in.de", "has to be a folder"),
        ("in.de --out pipe", "not an ordinary file"),
        ("in.de --input-format pdf", "no 'pdf'"),
        ("a.PO --n-best 2", "--n-best is for plain text"),
        ("a.srt.gz", "Unpack it"),
        ("--out out/", "no name"),
    ],
)
def test_what_cannot_work_is_refused(translate, text, arguments, cause):
    os.mkfifo("pipe")
    translate(*arguments.split()).refused(cause)


def test_two_jobs_cannot_write_one_file(translate, text):
    with locked(Path("out"), wait=False):
        translate("in.de", "--out", "out").refused("Another job")


def test_a_document_is_known_by_its_extension_or_by_the_flag(translate):
    wanted = translate(stdin="Der Hund sieht die Katze.").ok().out.strip()
    content = '{"a": "Der Hund sieht die Katze.", "b": ["Der Hund sieht die Katze.", 7]}'
    Path("app.JSON").write_text(content)
    translate("app.JSON", "--out", "out.json").ok()
    assert Path("out.json").read_text() == content.replace("Der Hund sieht die Katze.", wanted)
    assert translate("--input-format", "json", stdin=content).ok().out == Path("out.json").read_text()


def test_a_missing_extra_is_named_with_its_install_command(translate, monkeypatch):
    monkeypatch.setitem(sys.modules, "markdown_it", None)
    for name in ("markdown", "markdown_inline"):
        monkeypatch.delitem(sys.modules, f"nmtkit.formats.documents.{name}", raising=False)
    Path("notes.md").write_text("Hund\n")
    translate("notes.md").refused("markdown_it", "pip install 'nmtkit[documents]'")
