"""The command line as a whole, and the package as users install it."""

import os
import pty
import re
import subprocess
import sys
import zipfile

import pytest
from helpers import ROOT, spawn, started

from nmtkit.engine.compiler import file_name
from nmtkit.engine.isa import machine_instruction_sets, supported_instruction_sets


def imported_by(*arguments, stdin=b""):
    log = spawn(*arguments, stdin=stdin, env={"PYTHONPROFILEIMPORTTIME": "1"}).ok().err
    return set(re.findall(r"^import time:.*\| +(\w+)", log, re.MULTILINE))


def test_help_imports_nothing_heavy():
    modules = imported_by("--help")
    assert "typer" in modules and not modules & {"torch", "numpy", "pydantic", "sacrebleu", "matplotlib"}


@pytest.mark.parametrize("kind", ["bpe", "subword-nmt", "wordpiece"])
def test_prepare_never_imports_torch(texts, kind):
    files = "--train", texts / "test", "--valid", texts / "valid"
    modules = imported_by("prepare", "--langs", "de-en", *files, "--subwords", kind, "--out", "out")
    assert "numpy" in modules and "torch" not in modules


def test_score_never_imports_torch(texts):
    modules = imported_by(
        "score", texts / "test.en", "--hyp", texts / "valid.en", "--metric", "paper-bleu", "--lang", "en"
    )
    assert "sacremoses" in modules and "torch" not in modules


@pytest.mark.parametrize(
    "arguments",
    [
        "translate --model MODEL",
        "translate --model MODEL --model MODEL --precision int8 --n-best 2 --alignments",
        "translate --model MODEL --mbr 3",
        "score --model MODEL --source DATA/test.de DATA/test.en",
        "info",
        "info MODEL",
        "info DATA",
    ],
)
def test_using_a_transformer_on_a_cpu_never_imports_torch(arguments, trained, data):
    words = [word.replace("MODEL", str(trained)).replace("DATA", str(data)) for word in arguments.split()]
    modules = imported_by(*words, stdin=b"Der Hund sieht die Katze.\n")
    assert "numpy" in modules and "torch" not in modules


def test_the_python_api_never_imports_torch_on_a_cpu(trained):
    program = f"""
import sys, nmtkit
translator = nmtkit.Translator.load({str(trained)!r})
translator.score(["Der Hund."], translator.translate(["Der Hund."]))
nmtkit.Translator.load({str(ROOT / "tests/stored/1/parser/model")!r}).translate(["the dog"])
assert "torch" not in sys.modules
"""
    spawn(program, command=[sys.executable, "-c"]).ok()


def test_a_terminal_gets_a_progress_bar_and_text_stays_text(recipe):
    screen, terminal = pty.openpty()
    with started(
        "train", recipe, "--out", "[bold]\x1b[31m", stderr=terminal, env={"TERM": "xterm", "COLUMNS": "100"}
    ) as process:
        os.close(terminal)
        shown = b""
        while b"The model" not in shown:
            shown += os.read(screen, 4096)
        assert process.wait() == 0
    os.close(screen)
    assert "━" in shown.decode() and b"20/20" in shown and rb"[bold]\x1b[31m" in shown


def test_a_wheel_trains_and_translates_without_a_compiler(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", ROOT],
        check=True,
        capture_output=True,
    )
    (wheel,) = tmp_path.glob("dist/*.whl")
    zipfile.ZipFile(wheel).extractall("installed")
    built = {path.name for path in tmp_path.glob("installed/nmtkit/engine/built/*")}
    assert {file_name("decoder", one) for one in machine_instruction_sets()} <= built
    env = {"PYTHONPATH": str(tmp_path / "installed"), "CC": "no-such-compiler"}
    where = "from nmtkit.recipe.loading import find_recipe; print(find_recipe('wmt14-en-de-base'))"
    assert spawn(where, command=[sys.executable, "-c"], env=env).ok().out.startswith(env["PYTHONPATH"])
    settings = "train.max_steps=2", "search.max_extra_tokens=0"
    assert "compiler" not in spawn("train", "demo-de-en", *settings, env=env, fresh=True).ok().err
    for one in supported_instruction_sets():
        forced = env | {"NMTKIT_ISA": one.name}
        result = spawn("translate", "--precision", "int8", stdin=b"Der Hund sieht.\n", env=forced).ok()
        assert result.out.count("\n") == 1 and "compiler" not in result.err
