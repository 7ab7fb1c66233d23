"""`wmt14-en-de-base` at its real size on the CPU: do 8 workers, and two torchrun nodes, train as one?

Warm-up moves the weights too little to tell, so Adam's first moments are compared: they sum the gradients.
"""

import argparse
import json
import shutil
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from common import NMTKIT, WORK, machine, measure
from safetensors.torch import load_file


def two_nodes(arguments: list[str]) -> list[list[str]]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--master-addr=127.0.0.1"]
    return [
        [*torchrun, f"--master-port={port}", f"--node-rank={rank}", "-m", "nmtkit", *arguments, "--threads=1"]
        for rank in (0, 1)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a prepared en-de folder")
    parser.add_argument("--steps", type=int, default=2)
    options = parser.parse_args()
    WORK.mkdir(parents=True, exist_ok=True)
    arguments = [
        *("train", "wmt14-en-de-base", "data.corpus=null", f"data.path={options.data.resolve()}"),
        *("model.dropout=0", f"train.max_steps={options.steps}", "train.log_every=1", "train.valid_beam=1"),
        *("--device=cpu", "--out=run"),
    ]
    jobs = {
        "1 worker": [[*NMTKIT, *arguments]],
        "8 workers": [[*NMTKIT, *arguments, "--workers=8"]],
        "2 torchrun nodes": two_nodes(arguments),
    }
    print(machine())
    run = WORK / "run"
    reference = None
    for name, commands in jobs.items():
        shutil.rmtree(run, ignore_errors=True)
        with ThreadPoolExecutor() as threads:
            list(threads.map(measure, commands))
        state = load_file(run / "checkpoints" / f"step-{options.steps}" / "optimizer.safetensors")
        moments = torch.cat([state[key].flatten() for key in sorted(state) if key.endswith("first_moment")])
        reference = moments if reference is None else reference
        lines = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
        steps = [line for line in lines if "loss" in line]
        losses = ", ".join(f"{step['loss']:.6f}" for step in steps)
        print(
            f"{name}: {len(moments):,} parameters, {steps[-1]['tokens']:,} tokens in "
            f"{steps[-1]['seconds']:.0f} s, losses {losses}, relative difference of the gradients "
            f"{(moments - reference).double().norm() / reference.double().norm():.1e}",
            flush=True,
        )


if __name__ == "__main__":
    main()
