"""Closed streams, damaged manifests, full disks and huge numbers are reported with their true cause."""

import errno
import os
import resource
import shutil
from pathlib import Path

import pytest
from helpers import COMMAND, ROOT, nmtkit, spawn

from nmtkit.data.dataset import shards
from nmtkit.errors import InputError
from nmtkit.search.options import DecodeOptions

STORED = ROOT / "tests" / "stored" / "1"
TRANSLATION = STORED / "post-sinusoidal-bpe-exported"


def prepare_command(texts, out="out"):
    return "prepare", "--langs", "de-en", "--train", texts / "train", "--valid", texts / "valid", "--out", out


def redirected(redirection):
    return ["sh", "-c", f'exec "$@" {redirection}', "sh", *COMMAND]


@pytest.mark.parametrize(
    "arguments",
    [
        ("translate", "--model", TRANSLATION / "model"),
        ("generate", "--model", STORED / "lm-rotary-window" / "model"),
        ("score", TRANSLATION / "references.txt"),
    ],
    ids=lambda arguments: arguments[0],
)
def test_closed_standard_streams_are_named(arguments):
    spawn(*arguments, command=redirected("<&-")).refused("standard input: it is closed")
    text = (TRANSLATION / "references.txt").read_bytes()
    spawn(*arguments, command=redirected(">&-"), stdin=text).refused(
        "standard output: it is closed", status=1
    )


def test_an_integer_past_64_bits_is_named(texts):
    nmtkit(*prepare_command(texts), "--hold-out", 2**63).refused("--hold-out", "64 bits")
    assert DecodeOptions.parse({"seed": 2**64 - 1}, place=str).seed == 2**64 - 1
    with pytest.raises(InputError, match=r"seed: .*64 bits"):
        DecodeOptions.parse({"seed": 2**64}, place=str)


def test_a_truncated_manifest_is_reported_as_damaged(texts):
    shutil.copytree(TRANSLATION / "data", "data")
    os.truncate("data/manifest.json", 100)
    for command in (
        ("train", TRANSLATION / "recipe.yaml", "--out", "run"),
        ("info", "data"),
        (*prepare_command(texts), "--vocab-from", "data"),
        prepare_command(texts, out="data"),
    ):
        nmtkit(*command).refused("data/manifest.json is damaged")


def test_a_file_size_limit_in_prepare_is_named_with_the_folder(texts):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    result = spawn(*prepare_command(texts), preexec_fn=limit, env={"PYTHONDONTWRITEBYTECODE": "1"})
    result.refused(f"{Path('out').resolve()}: File too large", "ulimit -f", status=1)
    assert not list(Path().glob("*out*"))


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no device that is always full")
def test_a_full_disk_in_prepare_is_named_with_the_folder(texts, monkeypatch):
    save = shards._save
    monkeypatch.setattr(shards, "_save", lambda path, array: save(Path("/dev/full"), array))
    message = f"{Path('out').resolve()}: {os.strerror(errno.ENOSPC)}"
    nmtkit(*prepare_command(texts)).refused(message, status=1)
