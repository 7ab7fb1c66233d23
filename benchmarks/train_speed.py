"""Training speed: nmtkit and eole, alternately and in separate processes.

Both train the same architecture on the same subwords, with about 4,096 target tokens an update. Each rate is
of real target tokens, over the steps after the first few. Each tool trains in its fastest precision.

Then nmtkit trains alone and beside one busy process.
"""

import argparse
import itertools
import json
import os
import re
import shutil
import statistics
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml
from common import NMTKIT, WORK, forward_flops, install, machine, matmul_rate, measure, pinned, spread

from nmtkit.data.corpora.catalog import CORPORA
from nmtkit.data.corpora.named import corpus_texts
from nmtkit.data.dataset.prepared import PreparedData
from nmtkit.errors import InputError
from nmtkit.models.registry import ModelConfig
from nmtkit.nn.device import cpu_has_bf16
from nmtkit.system.hardware import core_count
from nmtkit.vocab.base import EOS

EOLE_TRAINING = {
    "model_path": "run",
    "self_attn_backend": "pytorch",
    "num_workers": 0,
    "batch_type": "tokens",
    "accum_count": [4],
    "bucket_size": 29000,
    "normalization": "tokens",
    "optim": "adam",
    "learning_rate": 2,
    "decay_method": "noam",
    "max_grad_norm": 0,
    "dropout": [0.1],
    "attention_dropout": [0.0],
    "label_smoothing": 0.1,
    "param_init_method": "xavier_uniform",
    "log_attention_entropy": False,
}


class Workload(NamedTuple):
    name: str
    eole_batch: int
    """With padding: four of these hold about 4,096 real target tokens."""
    warm_steps: int
    """Also the interval between the log lines of both."""
    steps: int

    @property
    def folder(self) -> Path:
        return WORK / f"train-{self.name}"

    @property
    def model(self) -> dict:
        return ModelConfig.parse({"arch": f"transformer-{self.name}"}).dump()


WORKLOADS = {"small": Workload("small", 1216, 3, 15), "base": Workload("base", 1280, 1, 4)}
BESIDE_A_BUSY_PROCESS = WORKLOADS["small"]._replace(warm_steps=1, steps=5)


def fetch_news(folder: Path) -> Path:
    """The start of WMT14's News Commentary, an archive of 80 MB."""
    corpus = CORPORA["wmt14-en-de"]
    news = corpus.published.train[-1]
    corpus = replace(corpus, published=replace(corpus.published, train=(news,), valid=news, test=news))
    with tempfile.TemporaryDirectory() as scratch:
        pairs = list(
            itertools.islice(corpus_texts(corpus, None, Path(scratch), verify=True).valid.read(), 10_000)
        )
    for language, lines in zip(corpus.languages, zip(*pairs, strict=True), strict=True):
        (folder / f"news.{language}").write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return folder / "news"


def prepare(workload: Workload, news: Path | None) -> float:
    """Prepare the corpus, and write the same pairs for eole. Returns the FLOPs for a target token."""
    folder = workload.folder
    folder.mkdir(parents=True, exist_ok=True)
    corpus = ["multi30k-de-en", "--vocab-size", "8000"]
    if workload.name == "base":
        corpus = [
            "--langs",
            "en-de",
            "--train",
            news or fetch_news(folder),
            "--rows",
            "10000",
            "--hold-out",
            "10",
        ]
        corpus += ["--vocab-size", "16000", "--max-length", "128"]
    measure([*NMTKIT, "prepare", *corpus, "--out", folder / "data"], Path.cwd())
    data = PreparedData(folder / "data")
    shards = data.shards()
    pieces = data.vocabulary[data.source].pieces
    order = np.random.default_rng(0).permutation(len(shards.lengths))
    for side, name in enumerate(("train.src", "train.tgt")):
        lines = (" ".join(pieces[index] for index in ids) for ids in shards.sentences(order, side))
        (folder / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    (folder / "vocab").write_text("".join(f"{piece}\t1\n" for piece in pieces[EOS + 1 :]), encoding="utf-8")
    tokens = (shards.lengths + 1).sum(axis=0)
    return 3 * float(np.dot(forward_flops(workload.model, len(pieces)), tokens / tokens[1]))


def run_nmtkit(workload: Workload, *options: str) -> tuple[float, float]:
    folder = workload.folder
    train = {
        "batch_tokens": 4096,
        "max_steps": workload.steps,
        "log_every": workload.warm_steps,
        "valid_beam": 1,
    }
    recipe = {
        "data": {"path": "data"},
        "model": workload.model,
        "train": train,
        "search": {"max_extra_tokens": 0},
    }
    (folder / "nmtkit.yaml").write_text(yaml.safe_dump(recipe))
    shutil.rmtree(folder / "run", ignore_errors=True)
    run = measure([*NMTKIT, "train", "nmtkit.yaml", "--out", "run", "--device", "cpu", *options], folder)
    lines = map(json.loads, (folder / "run" / "metrics.jsonl").read_text().splitlines())
    first, *_, last = (line for line in lines if "loss" in line)
    return (last["tokens"] - first["tokens"]) / (last["seconds"] - first["seconds"]), run.peak_mib


def run_eole(workload: Workload, python: Path, precision: str) -> tuple[float, float]:
    folder = workload.folder
    model = workload.model
    config = {
        "src_vocab": "vocab",
        "share_vocab": True,
        "report_every": workload.warm_steps,
        "seed": 1,
        "data": {"corpus_1": {"path_src": "train.src", "path_tgt": "train.tgt"}},
        "training": EOLE_TRAINING
        | {"compute_dtype": precision, "batch_size": workload.eole_batch, "train_steps": workload.steps},
        "model": {
            "architecture": "transformer",
            "layers": model["encoder_layers"],
            "hidden_size": model["d_model"],
            "heads": model["heads"],
            "transformer_ff": model["d_ff"],
            "share_embeddings": True,
            "share_decoder_embeddings": True,
            "embeddings": {
                "word_vec_size": model["d_model"],
                "position_encoding_type": "SinusoidalInterleaved",
            },
        },
    }
    (folder / "eole.yaml").write_text(yaml.safe_dump(config))
    shutil.rmtree(folder / "run", ignore_errors=True)
    run = measure(
        [python, Path(__file__).resolve().with_name("eole_train.py"), "train", "-config", "eole.yaml"], folder
    )
    reports = [
        (when, int(rate[1])) for when, line in run.lines if (rate := re.search(r"/ *(\d+) tok/s", line))
    ]
    tokens = sum(rate * (when - before) for (before, _), (when, rate) in itertools.pairwise(reports))
    return tokens / (reports[-1][0] - reports[0][0]), run.peak_mib


def compare(workload: Workload, operations: float, python: Path, rounds: int) -> str:
    precision = "fp32"
    if cpu_has_bf16():
        trial = workload._replace(steps=2 * workload.warm_steps)
        rates = {name: run_eole(trial, python, name)[0] for name in ("fp32", "bf16")}
        precision = max(rates, key=rates.get)
    # The machine's speed drifts, so its matmul rate is measured again beside each of our runs.
    machine_rates, ours, theirs = zip(
        *(
            (matmul_rate(), run_nmtkit(workload), run_eole(workload, python, precision))
            for _ in range(rounds)
        ),
        strict=True,
    )
    rate, memory = np.median(ours, axis=0)
    their_rate, their_memory = np.median(theirs, axis=0)
    ratios = [one[0] / other[0] for one, other in zip(ours, theirs, strict=True)]
    share = statistics.median(
        one[0] * operations / peak for one, peak in zip(ours, machine_rates, strict=True)
    )
    return (
        f"{rate:,.0f} | {their_rate:,.0f} in {precision} | {spread(ratios)} | "
        f"{memory:,.0f} / {their_memory:,.0f} | "
        f"{share:.0%} of {statistics.median(machine_rates) / 1e9:.0f} GFLOP/s"
    )


def slowdown_when_busy(workload: Workload) -> float:
    """How many times as long two threads take on two cores, when a busy process shares those cores."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:2])  # the processes that start from here inherit it
    try:
        alone, _ = run_nmtkit(workload, "--threads", "2")
        with subprocess.Popen(["sh", "-c", "while :; do :; done"]) as busy:
            try:
                shared, _ = run_nmtkit(workload, "--threads", "2")
            finally:
                busy.kill()
    finally:
        os.sched_setaffinity(0, allowed)
    return alone / shared


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=WORKLOADS)
    parser.add_argument("--news", type=Path, help="for base: PATH.en and PATH.de, in place of a download")
    arguments = parser.parse_args()
    WORK.mkdir(parents=True, exist_ok=True)
    python = install("eole", [pinned("torch")], ["eole==0.6.4", "aiohttp"])

    print(machine())
    print("workload | tokens/s: nmtkit | eole | ratio | peak MiB | our share of the matmul rate", flush=True)
    for name in [arguments.only] if arguments.only else WORKLOADS:
        try:
            operations = prepare(WORKLOADS[name], arguments.news)
        except InputError:
            print(f"{name} | not run: News Commentary cannot be fetched. Try `make bench NEWS=PATH`.")
            continue
        print(f"{name} | {compare(WORKLOADS[name], operations, python, arguments.rounds)}", flush=True)
    if not arguments.only and hasattr(os, "sched_setaffinity") and core_count() > 1:
        slowdowns = [slowdown_when_busy(BESIDE_A_BUSY_PROCESS) for _ in range(arguments.rounds)]
        print(f"small, beside one busy process | times as long: {spread(slowdowns)}")


if __name__ == "__main__":
    main()
