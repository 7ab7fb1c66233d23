"""The examples in `--help`, shell completion, and tables that fit the terminal."""

import shlex
import shutil

import pytest
import typer
import yaml
from helpers import nmtkit

from nmtkit import cli
from nmtkit.cli.compare import _aligned


def find_commands(command, words=()):
    found = {words: command}
    for name, member in getattr(command, "commands", {}).items():
        found |= find_commands(member, (*words, name))
    return found


COMMANDS = find_commands(typer.main.get_command(cli.build_app()))


@pytest.mark.parametrize("words", COMMANDS, ids=lambda words: " ".join(["nmtkit", *words]))
def test_each_help_ends_with_examples_whose_flags_exist(words):
    last_paragraph = nmtkit(*words, "--help").ok().out.split("\n\n")[-1]
    title, *examples = last_paragraph.splitlines()
    assert title.strip() in ("Example:", "Examples:")
    assert 1 <= len(examples) <= 3
    for example in examples:
        assert len(example) <= 80
        typed = shlex.split(example)
        typed = tuple(typed[typed.index("nmtkit") + 1 :])
        assert typed[: len(words)] == words
        command = COMMANDS.get(typed[:2]) or COMMANDS[typed[:1]]
        flags = {flag for parameter in command.params for flag in parameter.opts}
        assert {word for word in typed if word.startswith("-")} <= flags


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("nmtkit tra", ["train", "translate"]),
        ("nmtkit plot c", ["curves"]),
        ("nmtkit translate --bea", ["--beam", "--beam-margin"]),
        ("nmtkit train wsj", ["wsj-parser", "wsj-parser-semi"]),
        ("nmtkit train --keys demo", ["demo-de-en"]),
        ("nmtkit info fine", ["fine-tune"]),
        ("nmtkit prepare wmt", ["wmt14-en-de", "wmt14-en-fr", "wmt20-de-hsb"]),
        ("nmtkit train ./", []),  # the shell then completes file names
    ],
)
def test_completion_offers_commands_flags_recipes_and_corpora(monkeypatch, typed, offered):
    monkeypatch.setenv("_NMTKIT_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", typed)
    monkeypatch.setenv("COMP_CWORD", str(typed.count(" ")))
    assert sorted(nmtkit().ok().out.split()) == offered


def test_help_names_the_completion_flags():
    out = nmtkit("--help").ok().out
    assert "--install-completion" in out and "--show-completion" in out


def test_compare_fits_columns_and_leaves_other_output_alone(undisturbed, monkeypatch, tmp_path):
    other = shutil.copytree(undisturbed, tmp_path / "other")
    recipe = yaml.safe_load((other / "recipe.yaml").read_text())
    recipe["train"] |= {"label_smoothing": 0.25, "warmup_steps": 1234, "keep_checkpoints": 77}
    (other / "recipe.yaml").write_text(yaml.safe_dump(recipe))

    def outputs():
        formats = ([], ["--json"], ["--markdown"])
        return [nmtkit("compare", undisturbed, other, *flag).ok().out for flag in formats]

    monkeypatch.delenv("COLUMNS", raising=False)
    piped, *others = outputs()
    assert len(piped.splitlines()) == 3
    assert max(map(len, piped.splitlines())) > 80
    for columns in (80, 100):
        monkeypatch.setenv("COLUMNS", str(columns))
        fitted, *others_again = outputs()
        assert max(map(len, fitted.splitlines())) <= columns
        assert sorted(fitted.split()) == sorted(piped.split())
        assert others_again == others


@pytest.mark.parametrize(
    ("width", "lines"),
    [
        (80, ["differs    runs", "a=1 bcd=2     3"]),
        (13, ["differs  runs", "a=1         3", "bcd=2"]),
        (10, ["differs", "      runs", "a=1 bcd=2", "         3"]),
    ],
)
def test_a_table_wraps_its_first_column_between_settings(width, lines):
    assert list(_aligned(["differs", "runs"], [["a=1 bcd=2", "3"]], width)) == lines
