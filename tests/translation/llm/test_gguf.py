"""A GGUF file, through a real llama-server. Those tests skip where it, or SmolLM2, cannot be had."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from helpers import nmtkit, started, wait_until
from llama_gguf import load, write_gguf

needs_llama = pytest.mark.skipif(not shutil.which("llama-server"), reason="llama.cpp is not installed")


def servers_of(model):
    found = subprocess.run(
        ["ps", "-A", "-ww", "-o", "args="], capture_output=True, text=True, check=True
    ).stdout
    return [line for line in found.splitlines() if "llama-server" in line and str(model) in line]


@needs_llama
def test_smollm2_translates_and_its_server_stops_on_any_exit(tmp_path):
    model = tmp_path / "SmolLM2-135M-Instruct.gguf"
    try:
        write_gguf(*load("HuggingFaceTB/SmolLM2-135M-Instruct"), model)
    except OSError as error:
        pytest.skip(f"SmolLM2 cannot be downloaded here: {error}")
    # It is no translator, but it knows a little French.
    command = "translate", "--model", model, "--langs", "fr-en", "--threads", 1, "--format", "jsonl"
    for ending in (None, signal.SIGKILL):
        with started(*command) as process:
            process.stdin.write(b"Le chat est noir.\n")
            process.stdin.flush()
            assert "the cat is black" in json.loads(process.stdout.readline())["text"].lower()
            (server,) = servers_of(model)
            assert "--host 127.0.0.1" in server
            if ending:
                os.killpg(process.pid, ending)
            process.communicate()
        wait_until(lambda: not servers_of(model))
    model.unlink()


@needs_llama
def test_a_file_that_the_server_cannot_load_is_named():
    Path("broken.gguf").write_bytes(b"GGUF" + bytes(9))
    nmtkit("translate", "--model", "broken.gguf", "--langs", "en-de", stdin="Hi").refused("could not load")


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"GGUF", "brew install llama.cpp"), (b"<html>", "not a GGUF"), (None, "does not exist")],
)
def test_a_missing_program_or_a_wrong_file_is_named(content, cause, monkeypatch):
    monkeypatch.setenv("PATH", "")
    if content:
        Path("a.gguf").write_bytes(content)
    nmtkit("translate", "--model", "a.gguf", "--langs", "en-de", stdin="Hi").refused(cause)
