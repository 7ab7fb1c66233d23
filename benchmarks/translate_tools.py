"""The two tools of translate_speed.py: installing them, converting the model, and running them."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from common import CHECKOUT, WORK, highest_kib, install, pinned

from nmtkit.convert.resolve import resolve_model
from nmtkit.store.model import LoadedModel
from nmtkit.system.files import cache_folder, checksum, fingerprint, staged_folder

MODEL = "google-t5/t5-small"
# nmtkit divides a score by ((5 + length) / 6) ^ alpha, and CTranslate2 by length ^ alpha. At 25 tokens, which
# is a usual length here, these two alphas favour one more token equally.
OUR_LENGTH_PENALTY = 0.6
THEIR_LENGTH_PENALTY = 0.5

_ONCE = Path(__file__).resolve().with_name("translate_once.py")
_ONLY_FOR_TRAINING = ("torch", "tensorboard")
_THEIR_FIRST_LINE = f"""
import sys, ctranslate2, sentencepiece
pieces = sentencepiece.SentencePieceProcessor(sys.argv[1] + "/spiece.model")
translator = ctranslate2.Translator(sys.argv[1], compute_type="int8", intra_threads=int(sys.argv[2]))
for line in sys.stdin:
    source = pieces.encode("translate English to German: " + line, out_type=str) + ["</s>"]
    (result,) = translator.translate_batch([source], beam_size=4, length_penalty={THEIR_LENGTH_PENALTY})
    print(pieces.decode(result.hypotheses[0]), flush=True)
"""


@dataclass(frozen=True)
class Mode:
    """How a tool translates."""

    precision: str | None = "int8"
    """None is nmtkit's default."""
    beam: int = 4
    singly: bool = False
    """A sentence at a time, and not the whole file at once."""
    shortcuts: bool = False
    """nmtkit's `fast=True`, or CTranslate2's vmap."""


class Nmtkit:
    def __init__(self, *, from_wheel: bool) -> None:
        resolve_model(Path(MODEL))  # this converts it into the cache
        self._python = _install_wheel() if from_wheel else Path(sys.executable)
        # With only its own programs on the path, the wheel cannot find a compiler.
        self._environment = {"PATH": str(self._python.parent), "PYTHONPATH": ""} if from_wheel else {}

    def translate(self, mode: Mode, lines: list[str]) -> dict:
        job = {
            "tool": "nmtkit",
            "model": MODEL,
            "load": {"fast": True} if mode.shortcuts else {"precision": mode.precision},
            "search": {"beam": mode.beam, "length_penalty": OUR_LENGTH_PENALTY},
            "singly": mode.singly,
            "lines": lines,
        }
        return _run_once(self._python, job, self._environment)

    def first_line(self) -> dict:
        options = ["--model", MODEL, "--langs", "en-de"]
        return _first_line([self._python.with_name("nmtkit"), "translate", *options], self._environment)


class CTranslate2:
    """Its `settings` are `threads`, `workers`, `batch_tokens` and `environment`."""

    def __init__(self) -> None:
        self._python = install("ctranslate2", [pinned("ctranslate2"), pinned("sentencepiece")])
        for precision in ("fp32", "int8"):
            if not their_model(precision).exists():
                _convert(precision)

    def translate(self, mode: Mode, lines: list[str], settings: dict) -> dict:
        job = {
            "tool": "ctranslate2",
            "model": str(their_model(mode.precision, vmap=mode.shortcuts)),
            "load": {"inter_threads": settings["workers"], "intra_threads": settings["threads"]},
            "search": {
                "beam_size": mode.beam,
                "length_penalty": THEIR_LENGTH_PENALTY,
                "use_vmap": mode.shortcuts,
                "batch_type": "tokens",
                "max_batch_size": settings["batch_tokens"],
            },
            "singly": mode.singly,
            "lines": lines,
        }
        return _run_once(self._python, job, settings["environment"])

    def first_line(self, threads: int, environment: dict[str, str]) -> dict:
        command = [self._python, "-c", _THEIR_FIRST_LINE, their_model("int8"), str(threads)]
        return _first_line(command, environment)


def their_model(precision: str, *, vmap: bool = False) -> Path:
    """A vmap has its own copy of the model, because it stops the output matrix from being packed."""
    return WORK / (f"t5-small-{precision}-vmap" if vmap else f"t5-small-{precision}")


def _convert(precision: str) -> None:
    from ctranslate2.converters import TransformersConverter

    quantization = {"fp32": "float32", "int8": "int8"}[precision]
    (pieces,) = LoadedModel.load(resolve_model(Path(MODEL))).vocabulary.models.values()
    with staged_folder(their_model(precision)) as folder:
        TransformersConverter(MODEL).convert(str(folder), quantization=quantization, force=True)
        (folder / "spiece.model").write_bytes(pieces.files["sentencepiece.model"])


def _install_wheel() -> Path:
    """Install a wheel of the checkout, outside it and without torch. It is built again after any change."""
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    needed = [one for one in project["dependencies"] if not one.startswith(_ONLY_FOR_TRAINING)]
    environment = cache_folder() / "benchmark-wheel"
    python = install(environment, ["--constraint", str(CHECKOUT / "constraints.txt"), *needed])
    sources = sorted([*CHECKOUT.glob("nmtkit/**/*.py"), *CHECKOUT.glob("csrc/**/*.[ch]")])
    stamp = environment / "sources"
    version = fingerprint([checksum(path) for path in sources])
    if not stamp.exists() or stamp.read_text() != version:
        with tempfile.TemporaryDirectory() as folder:
            build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, CHECKOUT]
            subprocess.run(build, check=True, stdout=sys.stderr)
            pip = [python, "-m", "pip", "install", "--quiet", "--no-deps", "--force-reinstall"]
            subprocess.run([*pip, *Path(folder).glob("*.whl")], check=True)
        stamp.write_text(version)
    return python


def _run_once(python: Path, job: dict, environment: dict[str, str]) -> dict:
    output = subprocess.check_output(
        [python, _ONCE], input=json.dumps(job), text=True, cwd=WORK, env=os.environ | environment
    )
    return json.loads(output)


def _first_line(command: list[str | Path], environment: dict[str, str]) -> dict:
    """The seconds from starting a process to its first line of output, and its peak memory by then."""
    start = time.perf_counter()
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=WORK, env=os.environ | environment
    ) as process:
        process.stdin.write(b"Hello.\n")
        process.stdin.flush()
        if not process.stdout.readline():
            sys.exit(f"Failed: {command}")
        return {"seconds": time.perf_counter() - start, "mib": highest_kib(process.pid) / 1024}


@contextlib.contextmanager
def busy_process() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()
