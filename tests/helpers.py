"""Ways to run nmtkit, in this process or in real ones, and to read what it wrote."""

import contextlib
import io
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import pytest
import torch
from forking import forked_popen
from safetensors.torch import load_file

from nmtkit import cli
from nmtkit.models.weights import ModuleWeights, build_module
from nmtkit.search.options import DecodeOptions
from nmtkit.search.request import Request
from nmtkit.search.rules import Rules
from nmtkit.store.directions import Directions
from nmtkit.store.locate import checkpoints
from nmtkit.store.model import LoadedModel
from nmtkit.store.search_settings import SearchSettings
from nmtkit.system import log
from nmtkit.tasks.parsing import Part, tree_rule
from nmtkit.training.distributed.signals import STOP_SIGNALS
from nmtkit.vocab import PLAIN_TEMPLATE
from nmtkit.vocab.brackets import Brackets
from nmtkit.vocab.pretokenized import vocabulary_file

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared" / "data"
COMMAND = [sys.executable, "-m", "nmtkit"]
SYMBOLS = ["<unk>", "<s>", "</s>", "(", ")", "(A", ")A", "(B", ")B", "x", "y"]
NO_SPECIAL_TOKENS = Rules(0, banned=(0, 1))
LEARNED_KINDS = ("bpe", "unigram", "subword-nmt", "wordpiece", "word")

needs_real_data = pytest.mark.skipif(
    not SHARED.is_dir(), reason="the real corpora are not beside this checkout"
)


class Result(NamedTuple):
    status: int
    out: str
    err: str

    def ok(self):
        assert self.status == 0, self.err
        return self

    def refused(self, *phrases, status=2):
        assert self.status == status, self.err
        assert "Traceback" not in self.err
        for phrase in phrases:
            assert str(phrase) in self.err
        return self


def nmtkit(*arguments, stdin=b""):
    """Run a command in this process, which spares importing torch again."""
    out, err = io.TextIOWrapper(io.BytesIO()), io.StringIO()
    handlers = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    log._console.cache_clear()
    with tempfile.TemporaryFile() as file:
        file.write(stdin.encode() if isinstance(stdin, str) else stdin)
        file.seek(0)
        source = io.TextIOWrapper(io.BufferedReader(io.FileIO(file.fileno(), closefd=False)))
        streams = {"argv": ["nmtkit", *map(str, arguments)], "stdin": source, "stdout": out, "stderr": err}
        try:
            with mock.patch.multiple(sys, **streams), pytest.raises(SystemExit) as ending:
                cli.main()
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
    out.flush()
    return Result(ending.value.code or 0, out.buffer.getvalue().decode(), err.getvalue())


@contextlib.contextmanager
def started(*arguments, env=None, fault=None, command=COMMAND, fresh=False, **options):
    """A real process, in a session of its own. `fault` is described in injected/sitecustomize.py.

    Training starts as a fork, unless it has to be `fresh`.
    """
    forks = command == COMMAND and arguments[0] == "train" and not fresh and sys.platform == "linux"
    environment = {**os.environ, **(env or {})}
    if fault:
        environment |= {"PYTHONPATH": str(ROOT / "tests" / "injected"), "FAULT": json.dumps(fault)}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | options
    arguments = [*command, *map(str, arguments)]
    popen = forked_popen if forks else subprocess.Popen
    with popen(arguments, env=environment, start_new_session=True, **streams) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def finish(process, stdin=None, timeout=240):
    """Its output ends only when every process that it started has gone, so an orphan fails the test."""
    out, err = process.communicate(stdin, timeout=timeout)
    return Result(process.returncode, (out or b"").decode(), err.decode())


def spawn(*arguments, stdin=b"", **options):
    with started(*arguments, **options) as process:
        return finish(process, stdin)


def wait_until(condition, seconds=120, pause=0.05):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(pause)


def write_pairs(prefix, pairs, languages=("de", "en")):
    for side, language in enumerate(languages):
        Path(f"{prefix}.{language}").write_bytes("".join(f"{pair[side]}\n" for pair in pairs).encode())
    return prefix


def manifest(folder):
    return json.loads((Path(folder) / "manifest.json").read_text())


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def metrics(run, key="loss"):
    lines = map(json.loads, (Path(run) / "metrics.jsonl").read_text().splitlines())
    return {line["step"]: line[key] for line in lines if key in line}


def saved_steps(run):
    return list(checkpoints(Path(run)))


def weights(folder):
    """Those of a model folder, or of a run's newest checkpoint."""
    folder = next(reversed(checkpoints(Path(folder)).values()), Path(folder))
    return load_file(folder / "model.safetensors")


def load_module(folder):
    return build_module(LoadedModel.load(Path(folder)))


def as_model(config, module, vocabulary, languages=("de", "en"), max_length=99, **search):
    """A torch module with what it needs to be saved."""
    directions = Directions.only(*languages, PLAIN_TEMPLATE)
    lengths = max_length, max_length
    return LoadedModel(
        config.dump(), ModuleWeights(module), vocabulary, directions, *lengths, SearchSettings(**search)
    )


def requests_for(sources, max_lengths, rules=NO_SPECIAL_TOKENS, **options):
    """Requests that share their options, as those of one call do."""
    shared = DecodeOptions(**options)
    return [
        Request(source, PLAIN_TEMPLATE, rules._replace(max_length=length), shared, sample_key=(number,))
        for number, (source, length) in enumerate(zip(sources, max_lengths, strict=True))
    ]


def tree_rules(max_length, words):
    """The rules for a tree of SYMBOLS over so many words."""
    rule = tree_rule(Part([], ["word"] * words), Brackets(vocabulary_file(SYMBOLS)))
    return NO_SPECIAL_TOKENS._replace(max_length=max_length, tree=rule)


def assert_same_weights(one, other, tolerance=0):
    torch.testing.assert_close(weights(one), weights(other), rtol=0, atol=tolerance)


def flip_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def decoder_of(translator):
    return translator.model.decoder(translator.options)


def case(name):
    """The text of a small generated file that once came out wrong."""
    return (ROOT / "tests" / "cases" / name).read_text()
