"""Checks every GPU path against the fp32 result on the CPU, then measures base and big. It needs no network.

With `--device cpu` it runs whichever checks mean something there, at a small size.
"""

import argparse
import contextlib
import functools
import itertools
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import Path
from unittest import mock

import gpu_speed
import torch
from common import NMTKIT
from torch.nn.attention import SDPBackend, sdpa_kernel

from nmtkit import Translator
from nmtkit.data.dataset.mixture import Mixture
from nmtkit.data.dataset.plan import Position
from nmtkit.models.base import Batch
from nmtkit.models.registry import ModelConfig
from nmtkit.nn.device import PRECISIONS, choose_device, choose_dtype, tune_process
from nmtkit.recipe.loading import find_recipe, load_recipe
from nmtkit.training.batches import TrainingBatches
from nmtkit.training.distributed.placement import Placement
from nmtkit.training.distributed.world import World
from nmtkit.training.learner import Learner
from nmtkit.training.optim.schedule import Schedule
from nmtkit.training.precision import Precision
from nmtkit.training.setup.memory import find_micro_tokens
from nmtkit.vocab import PLAIN_TEMPLATE

CPU = torch.device("cpu")
DATA = Path("data/demo-de-en")
REPORT = Path("gpu-check.txt")
LAST_START = 6 * 60  # seconds. Later checks are skipped, so that the whole takes under eight minutes
TOLERANCE = {"fp32": 1e-3, "bf16": 5e-2, "fp16": 2e-2}

MODELS = {
    "gru": {"arch": "gru", "d_model": 64, "d_hidden": 96, "dropout": 0},
    "language model": {"arch": "transformer-lm", "decoder_layers": 2, "d_model": 50, "d_ff": 0, "dropout": 0},
    **{
        f"{positions} positions, window {window}": {
            "arch": "transformer-tiny",
            "dropout": 0,
            "positions": positions,
            "attention_window": window,
        }
        for positions in ("learned", "relative", "rotary", "alibi", "bucketed")
        for window in (None, 6)
    },
}


def nmtkit(*arguments: object, stdin: str = "") -> str:
    result = subprocess.run(
        [*NMTKIT, *map(str, arguments)], input=stdin, capture_output=True, encoding="utf-8"
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


class Session:
    """The demo's model and its first updates on one device."""

    def __init__(self, device: torch.device, precision: str, *overrides: str, model_name: str = "") -> None:
        self.recipe = load_recipe(find_recipe("demo-de-en"), ["train.optimizer=adam", *overrides])
        spec = ModelConfig.parse(MODELS[model_name]) if model_name else self.recipe.model
        self.world = World(Placement(), device)
        data = Mixture(DATA)
        torch.manual_seed(0)
        model = spec.build(data.vocabulary.sizes(*data.directions[0])).to(device)
        schedule = Schedule(self.recipe.train, model.output_weight.shape[1], 400)
        self.learner = Learner(model, schedule, Precision(PRECISIONS[precision]), self.world)
        self.batches = TrainingBatches(data, self.recipe, self.world)
        with contextlib.closing(self.batches.updates(Position(), 700, [PLAIN_TEMPLATE])) as updates:
            self.first_updates = [next(updates) for _ in range(10)]

    def gradient(self) -> torch.Tensor:
        self.learner.accumulate(self.first_updates[0].batches, self.first_updates[0].tokens)
        flat = torch.cat([weight.grad.flatten() for weight in self.learner.model.parameters()])
        return (flat / self.learner.optimizer.loss_scale).cpu()

    @torch.inference_mode()
    def long_pass_and_steps(self) -> torch.Tensor:
        """Log-probabilities over a sentence that a window cuts into blocks, and then through the cache."""
        model = self.learner.model.eval()
        ids = list(range(300, 500))
        batch = Batch.of([ids, ids[:50]], [ids[:120], ids]).apply(lambda tensor: tensor.to(self.world.device))
        stepper = model.start(batch.source)
        steps = [stepper.step(batch.labels[step : step + 2, None])[:, 0] for step in range(20)]
        return torch.cat([model.log_probs(model(batch.source, batch.target)), *steps]).diff()

    def updates(self) -> torch.Tensor:
        steps = enumerate(self.first_updates, 1)
        return torch.stack(
            [self.learner.update(update.batches, update.tokens, step) for step, update in steps]
        )


def agree(ours: torch.Tensor, reference: torch.Tensor, precision: str) -> str:
    error = float((ours.cpu() - reference).norm() / reference.norm())
    assert error < TOLERANCE[precision], f"relative error {error:.1e}"
    return f"relative error {error:.1e}"


def check_gradient(device: torch.device, precision: str, *overrides: str) -> str:
    fused = sdpa_kernel(
        [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]
    )  # forbids the slow kernel
    with fused:
        gradient = Session(device, precision, *overrides).gradient()
    return agree(gradient, Session(CPU, "fp32").gradient(), precision)


def check_model(device: torch.device, precision: str, name: str) -> str:
    ours, reference = Session(device, precision, model_name=name), Session(CPU, "fp32", model_name=name)
    gradient = agree(ours.gradient(), reference.gradient(), precision)
    return f"gradient's {gradient}, search's " + agree(
        ours.long_pass_and_steps(), reference.long_pass_and_steps(), "fp32"
    )


def check_updates(device: torch.device, precision: str, optimizer: str) -> str:
    ours = Session(device, precision, f"train.optimizer={optimizer}").updates()
    reference = Session(CPU, "fp32", f"train.optimizer={optimizer}").updates()
    return agree(ours[:, 0], reference[:, 0], precision)


def check_no_waiting(device: torch.device, precision: str, optimizer: str) -> str:
    session = Session(device, precision, f"train.optimizer={optimizer}", "model.dropout=0.1")
    assert all(batch.labels.is_pinned() for update in session.first_updates for batch in update.batches)
    session.updates()  # the first step builds the table of positions
    torch.cuda.set_sync_debug_mode("error")
    try:
        session.updates()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    return "batches are pinned, and no step waited"


def check_memory(device: torch.device, precision: str) -> str:
    session = Session(device, precision, "train.batch_tokens=400000", "model.d_ff=16384")
    torch.cuda.set_per_process_memory_fraction(0.2)
    try:
        tokens = find_micro_tokens(
            session.learner, session.recipe.train, session.batches.longest, session.world
        )
        with contextlib.closing(session.batches.updates(Position(), tokens, [PLAIN_TEMPLATE])) as updates:
            update = next(updates)
        assert session.learner.update(update.batches, update.tokens, 1).isfinite().all()
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    return f"{tokens:,} tokens at once in a fifth of the GPU's memory"


def check_training(device: torch.device, workers: int) -> str:
    """The whole command, stopped once on the way."""
    for steps in (50, 300):
        nmtkit(
            "train", "demo-de-en", f"train.max_steps={steps}", "--device", device.type, "--workers", workers
        )
    lines = map(json.loads, Path("runs/demo-de-en/metrics.jsonl").read_text().splitlines())
    bleu = max(line.get("valid_bleu", 0) for line in lines)
    assert bleu > 90, f"BLEU {bleu:.1f}"
    return f"{workers} workers, BLEU {bleu:.1f}"


@functools.cache
def translations(*options: object) -> list[str]:
    return nmtkit("translate", *options, stdin=(DATA / "test.de").read_text(encoding="utf-8")).splitlines()


def check_translation(device: torch.device, precision: str, workers: int) -> str:
    ours = translations("--device", device.type, "--precision", precision, "--workers", workers)
    same = [one == other for one, other in zip(ours, translations("--device", "cpu"), strict=True)]
    summary = f"{sum(same)} of {len(same)} lines are the CPU's"
    assert sum(same) >= 0.97 * len(same), summary
    return summary


def check_decode_options(device: torch.device, *options: object) -> str:
    ours, reference = (translations("--device", name, *options) for name in (device.type, "cpu"))
    same = sum(one == other for one, other in zip(ours, reference, strict=True))
    assert same >= 0.97 * len(ours), f"{same} of {len(ours)}"
    return f"{same} of {len(ours)} lines are the CPU's"


def check_graphs(device: torch.device, precision: str) -> str:
    """The times are for a sentence at a time, where launching kernels costs most."""
    lines = (DATA / "test.de").read_text(encoding="utf-8").splitlines()[:100]
    outputs = []
    seconds = []
    no_fallback = mock.patch("nmtkit.models.backend.logger", **{"warning.side_effect": AssertionError})
    for setting in ("0", "1"):
        with mock.patch.dict(os.environ, NMTKIT_CUDA_GRAPHS=setting), no_fallback:
            translator = Translator.load("runs/demo-de-en", device=str(device), precision=precision)
            outputs.append(translator.translate(lines))
            start = time.monotonic()
            for line in lines:
                translator.translate([line])
            seconds.append(time.monotonic() - start)
    same = sum(one == other for one, other in zip(*outputs, strict=True))
    assert same >= 97, f"{same} of 100 lines are the same"
    return f"{same} of 100 lines are the same; {seconds[1]:.1f} s with graphs, and {seconds[0]:.1f} s without"


def measure_speed(device: torch.device, arch: str) -> str:
    torch.compiler.reset()  # the checks' small models have used up some of the allowed compilations
    dtype = choose_dtype("auto", device)
    peak = gpu_speed.peak_flops(device, dtype)
    updates = gpu_speed.random_updates(*(8, 25_000) if device.type == "cuda" else (1, 300))
    rates = gpu_speed.compare(arch, updates, World(Placement(), device), dtype, peak)
    return f"{rates}. The peak, on one large {dtype} matmul, is {peak / 1e12:.2f} TFLOP/s"


def list_checks(device: torch.device) -> dict[str, Callable[[], str]]:
    cuda = device.type == "cuda"
    workers = torch.cuda.device_count() if cuda else 2
    precisions = [
        name for name in PRECISIONS if name != "bf16" or not cuda or torch.cuda.is_bf16_supported(False)
    ]
    fastest = next(name for name, dtype in PRECISIONS.items() if dtype == choose_dtype("auto", device))
    checks = {}
    for precision in precisions:
        checks[f"{precision} gradient, fused attention"] = functools.partial(
            check_gradient, device, precision
        )
        for optimizer in ("adam", "muon"):
            checks[f"{precision} {optimizer}"] = functools.partial(
                check_updates, device, precision, optimizer
            )
            if cuda:
                checks[f"{precision} {optimizer}, host"] = functools.partial(
                    check_no_waiting, device, precision, optimizer
                )
    for name in MODELS:
        checks[name] = functools.partial(check_model, device, fastest, name)
    checks["torch.compile"] = functools.partial(check_gradient, device, fastest, "train.compile=true")
    checks["speed of base"] = functools.partial(measure_speed, device, "transformer-base")
    if cuda:
        checks["micro-batch size"] = functools.partial(check_memory, device, fastest)
    checks["training and resuming"] = functools.partial(check_training, device, workers)
    for precision in precisions:
        checks[f"{precision} translation"] = functools.partial(check_translation, device, precision, workers)
    if cuda:
        checks["CUDA graphs"] = functools.partial(check_graphs, device, fastest)
    for name, options in {
        "ensemble": ("--model", "runs/demo-de-en") * 2,
        "sampling": ("--mbr", 4, "--top-k", 5, "--seed", 1),
        "alignments": ("--alignments",),
    }.items():
        checks[name] = functools.partial(check_decode_options, device, *options)
    checks["speed of big"] = functools.partial(measure_speed, device, "transformer-big")
    return checks


def describe(device: torch.device) -> str:
    hardware = "CPU"
    if device.type == "cuda":
        gpu = torch.cuda.get_device_properties(device)
        hardware = f"{torch.cuda.device_count()} x {gpu.name}, {gpu.total_memory / 2**30:.0f} GiB"
    return f"{hardware}; nmtkit {version('nmtkit')}, torch {torch.__version__}, {platform.platform()}"


def run_checks(device: torch.device, started: float) -> Iterator[str]:
    """A line for each check, which starts with its verdict."""
    for name, check in list_checks(device).items():
        if time.monotonic() - started > LAST_START:
            yield f"skipped {name}: the time is up"
            continue
        try:
            yield f"ok      {name}: {check()}"
        except Exception:
            yield f"FAILED  {name}:\n{traceback.format_exc()}"
        torch.cuda.empty_cache()


def main() -> None:
    started = time.monotonic()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    name = parser.parse_args().device
    if name == "cuda" and not torch.cuda.is_available():
        sys.exit("torch sees no CUDA device. To run what can be run without one: make gpu-check DEVICE=cpu")
    tune_process(None)
    device = choose_device(name)

    failures = 0
    os.environ.pop("NMTKIT_MODEL", None)
    with REPORT.open("w") as report, tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        nmtkit("prepare", "demo-de-en")
        for line in itertools.chain([describe(device)], run_checks(device, started)):
            failures += line.startswith("FAILED")
            print(line, flush=True)
            print(line, file=report, flush=True)
        print(f"{failures} checks failed, in {time.monotonic() - started:.0f} s", file=report)
    print(f"The report is {REPORT}")
    sys.exit(f"{failures} checks failed" if failures else 0)


if __name__ == "__main__":
    main()
