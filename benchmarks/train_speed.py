"""Training speed on the "small" workload: nmtkit and eole, alternately and in separate processes.

Both train the same architecture on the same subwords of Multi30k de-en. Each rate is of real target tokens,
over the steps after the first few.
"""

import argparse
import itertools
import json
import re
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np
import yaml
from common import NMTKIT, WORK, machine, measure

from nmtkit.data.prepared import PreparedData
from nmtkit.text.subwords import EOS

EOLE_PACKAGES = ["eole==0.6.4", "aiohttp"]
CONSTRAINTS = Path(__file__).parents[1] / "constraints.txt"
WARM_STEPS = 5  # also the interval between the log lines of both

RECIPE = {
    "data": {"path": "data", "source": "de", "target": "en"},
    "model": {"arch": "transformer-small"},
    "train": {"batch_tokens": 4096, "log_every": WARM_STEPS, "valid_beam": 1},
    "search": {"max_extra_tokens": 0},
}
EOLE_CONFIG = {
    "src_vocab": "vocab",
    "share_vocab": True,
    "report_every": WARM_STEPS,
    "seed": 1,
    "data": {"corpus_1": {"path_src": "train.src", "path_tgt": "train.tgt"}},
    "training": {
        "model_path": "eole-model",
        "compute_dtype": "fp32",
        "self_attn_backend": "pytorch",
        "num_workers": 0,
        "batch_type": "tokens",
        "batch_size": 1216,  # with padding: four of these hold about 4,096 real target tokens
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
    },
    "model": {
        "architecture": "transformer",
        "layers": 3,
        "hidden_size": 256,
        "heads": 4,
        "transformer_ff": 1024,
        "share_embeddings": True,
        "share_decoder_embeddings": True,
        "embeddings": {"word_vec_size": 256, "position_encoding_type": "SinusoidalInterleaved"},
    },
}


def install_eole() -> Path:
    environment = WORK / "eole"
    python = environment / "bin" / "python"
    if not (environment / "installed").exists():
        torch = next(line for line in CONSTRAINTS.read_text().split() if line.startswith("torch=="))
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        for packages in ([torch], EOLE_PACKAGES):
            subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
        (environment / "installed").touch()
    return python


def prepare() -> None:
    """Prepare the corpus, and write the same pairs as segmented text for eole."""
    measure(
        [*NMTKIT, "prepare", "multi30k-de-en", "--vocab-size", "8000", "--out", WORK / "data"], Path.cwd()
    )
    data = PreparedData(WORK / "data")
    shards, pieces = data.shards(), data.vocabulary[data.source].pieces
    order = np.random.default_rng(0).permutation(len(shards.lengths))
    for side, name in enumerate(("train.src", "train.tgt")):
        lines = (" ".join(pieces[index] for index in ids) for ids in shards.sentences(order, side))
        (WORK / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    (WORK / "vocab").write_text("".join(f"{piece}\t1\n" for piece in pieces[EOS + 1 :]), encoding="utf-8")


def run_nmtkit(steps: int) -> tuple[float, float]:
    shutil.rmtree(WORK / "run", ignore_errors=True)
    (WORK / "small.yaml").write_text(yaml.safe_dump(RECIPE))
    run = measure(
        [*NMTKIT, "train", "small.yaml", f"train.max_steps={steps}", "--out", "run", "--device", "cpu"]
    )
    lines = map(json.loads, (WORK / "run" / "metrics.jsonl").read_text().splitlines())
    first, *_, last = (line for line in lines if "loss" in line)
    return (last["tokens"] - first["tokens"]) / (last["seconds"] - first["seconds"]), run.peak_mib


def run_eole(python: Path, steps: int) -> tuple[float, float]:
    shutil.rmtree(WORK / "eole-model", ignore_errors=True)
    config = {**EOLE_CONFIG, "training": {**EOLE_CONFIG["training"], "train_steps": steps}}
    (WORK / "eole.yaml").write_text(yaml.safe_dump(config))
    run = measure(
        [python, Path(__file__).resolve().with_name("eole_train.py"), "train", "-config", "eole.yaml"]
    )
    reports = [
        (when, int(rate[1])) for when, line in run.lines if (rate := re.search(r"/ *(\d+) tok/s", line))
    ]
    tokens = sum(rate * (when - before) for (before, _), (when, rate) in itertools.pairwise(reports))
    return tokens / (reports[-1][0] - reports[0][0]), run.peak_mib


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=25)
    arguments = parser.parse_args()
    WORK.mkdir(parents=True, exist_ok=True)
    python = install_eole()
    prepare()

    print(machine())
    ratios = []
    for number in range(1, arguments.rounds + 1):
        ours, our_memory = run_nmtkit(arguments.steps)
        theirs, their_memory = run_eole(python, arguments.steps)
        ratios.append(ours / theirs)
        print(
            f"round {number}: nmtkit {ours:,.0f} tokens/s in {our_memory:,.0f} MiB, "
            f"eole {theirs:,.0f} tokens/s in {their_memory:,.0f} MiB",
            flush=True,
        )
    print(
        f"nmtkit / eole: median {statistics.median(ratios):.2f}, from {min(ratios):.2f} to {max(ratios):.2f}"
    )


if __name__ == "__main__":
    main()
