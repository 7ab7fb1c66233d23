"""Where a default translation spends its time, by the engine's functions. It needs Linux's `perf`."""

import argparse
import os
import re
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

from common import WORK, machine, sample

from nmtkit import Translator

PARTS = {
    "dense products": "int8_panels|float_panels|quantize|pack_(int8|float)_rows|matmul",
    "sparse products": "sparse",
    "attention": "attend|to_weights|position_scores|write_(in|to)",
    "shortlist and softmax": "rescore|thresholds|shortlist|log_sum_exp|normalizer|prepare_rows|score_rows",
}
REST = "the rest of the engine"


def part_of(library: str, function: str) -> str:
    if not library.startswith("decoder-"):
        return "Python and the system"
    return next((part for part, pattern in PARTS.items() if re.search(pattern, function)), REST)


def profile(model: str, lines: list[str]) -> str:
    translator = Translator.load(model, device="cpu", langs="en-de", threads=1, split="none", protect=False)
    translator.translate(lines[:1])
    samples = WORK / "perf.data"
    with subprocess.Popen(["perf", "record", "--quiet", "-o", samples, "-p", str(os.getpid())]) as perf:
        time.sleep(0.5)  # for it to attach
        started = time.process_time()
        translator.translate(lines)
        milliseconds = 1000 * (time.process_time() - started) / len(lines)
        perf.send_signal(signal.SIGINT)
    command = ["perf", "report", "-i", samples, "--stdio", "--sort", "dso,sym"]
    report = subprocess.check_output(command, text=True)
    shares = Counter(dict.fromkeys([*PARTS, REST], 0.0))
    for percent, library, function in re.findall(r"([\d.]+)% +(\S+) +\[.\] (\S+)", report):
        shares[part_of(library, function)] += float(percent)
    parts = ", ".join(f"{part} {share:.0f}%" for part, share in shares.items())
    return f"{milliseconds:.1f} ms a sentence: {parts}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="English text")
    parser.add_argument("--models", nargs="+", default=["google-t5/t5-small", "google-t5/t5-base"])
    parser.add_argument("--lines", type=int, default=200)
    arguments = parser.parse_args()
    WORK.mkdir(parents=True, exist_ok=True)
    lines = sample(arguments.source.read_text("utf-8").splitlines(), arguments.lines)
    print(machine())
    for model in arguments.models:
        print(f"{model}: {profile(model, lines)}", flush=True)


if __name__ == "__main__":
    main()
