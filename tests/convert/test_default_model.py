"""The model that a command uses when none is named."""

import shutil
from pathlib import Path

import pytest
from helpers import ROOT, nmtkit

SENTENCE = "Der Hund sieht uns.\n"


def add_run(source, name):
    """Each run that is added is the newest."""
    run = Path(shutil.copytree(source, f"runs/{name}"))
    (run / "model").touch()
    return run


@pytest.fixture
def others(trained):
    """A parser, a language model, and a translation run that has not finished."""
    stored = ROOT / "tests" / "stored" / "1"

    def add():
        add_run(stored / "parser" / "run", "parser")
        add_run(stored / "lm-rotary-window" / "run", "lm")
        (add_run(trained, "unfinished") / "run.json").write_text(
            '{"format": "nmtkit-run", "format_version": 1}'
        )

    return add


def test_it_is_the_newest_finished_run_of_the_commands_task(trained, others):
    add_run(trained, "older")
    add_run(trained, "newer")
    others()
    assert "Using runs/newer/model" in nmtkit("translate", stdin=SENTENCE).ok().err
    assert "Using runs/lm/model" in nmtkit("generate", stdin="The\n").ok().err


def test_a_parser_is_used_only_if_there_is_no_translation_run(others):
    others()
    assert "Using runs/parser/model" in nmtkit("translate", stdin="the dog\n").ok().err
    shutil.rmtree("runs/parser")
    nmtkit("translate", stdin=SENTENCE).refused("no finished run", "--model")


def test_the_environments_model_has_to_offer_the_direction(trained, monkeypatch):
    add_run(ROOT / "tests" / "stored" / "1" / "gru" / "run", "other")
    monkeypatch.setenv("NMTKIT_MODEL", str(trained))
    monkeypatch.setenv("HF_ENDPOINT", "http://127.0.0.1:1")
    nmtkit("translate", "--langs", "en-de", stdin=SENTENCE).refused("NMTKIT_MODEL", "It offers de-en")


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [(["train.warmup_steps=50"], "within its warm-up"), (["train.warmup_steps=1"], "target tokens")],
)
def test_a_run_whose_model_is_unusable_ends_by_saying_so_and_why(recipe, overrides, cause):
    last_line = nmtkit("train", recipe, "train.max_steps=2", *overrides).ok().err.splitlines()[-1]
    assert "unusable" in last_line and cause in last_line
    assert "unusable" in nmtkit("translate", stdin=SENTENCE).ok().err


def test_a_usable_model_gets_no_such_warning(trained):
    add_run(trained, "good")
    assert "unusable" not in nmtkit("translate", stdin=SENTENCE).ok().err
