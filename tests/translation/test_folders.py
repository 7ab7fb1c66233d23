"""Folders, and several target languages in one command."""

from pathlib import Path

import pytest
from helpers import nmtkit
from machine import machine_translator

from nmtkit.errors import InputError


@pytest.fixture
def docs():
    for name in ("a.md", "deep/er/b.txt", "logo.png", "icon.png", "Makefile", "pom.xml", ".git/c.md"):
        Path("docs", name).parent.mkdir(parents=True, exist_ok=True)
        Path("docs", name).write_text("Hund\n")
    return Path("docs")


def files(folder):
    return sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file())


def test_a_folder_keeps_its_tree_and_unknown_files_are_counted(docs, trained):
    result = nmtkit("translate", docs, "--model", trained, "--out", "site/{lang}").ok()
    assert files("site") == ["en/a.md", "en/deep/er/b.txt"]
    assert "skipped 4 of other kinds (2 .png" in result.err


def test_translations_inside_the_source_folder_are_not_translated_again(docs):
    for langs in ("en-de,pt-BR", "en-fr", "en-de"):
        machine_translator(langs=langs).translate_files([docs], "docs/{lang}")
    assert [name for name in files(docs) if name.endswith("a.md")] == [
        "a.md",
        "de/a.md",
        "fr/a.md",
        "pt-BR/a.md",
    ]


@pytest.mark.parametrize(
    ("langs", "out", "cause"),
    [("en-de,fr", "out", "needs {lang}"), ("en-de", None, "name a folder"), ("en-de", "docs", "is an input")],
)
def test_outputs_that_would_collide_are_refused(docs, langs, out, cause):
    with pytest.raises(InputError, match=cause):
        machine_translator(langs=langs).translate_files([docs], out)


def test_a_target_that_the_model_lacks_is_refused_before_any_is_written(docs, trained):
    nmtkit("translate", docs, "--model", trained, "--langs", "de-en,fr", "--out", "site/{lang}").refused("fr")
    assert not Path("site").exists()


def test_a_folder_with_nothing_to_translate_says_what_it_has(docs):
    Path("docs/deep/er/b.txt").rename("docs/deep/b.pdf")
    with pytest.raises(InputError, match=r"It has 1 \.pdf"):
        machine_translator().translate_files(["docs/deep"], "out")


def test_lines_have_one_target():
    with pytest.raises(InputError, match="Only files"):
        machine_translator().translate(["Cats"], langs="en-de,fr")
