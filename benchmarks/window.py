"""Time and memory of the encoder over one long sentence, with an attention window and without.

Each figure is of a forward and a backward pass through `transformer-small`, in a process of its own.
"""

import argparse
import resource
import statistics
import sys
import time

import torch
from common import machine

from nmtkit.models.base import pack_sources
from nmtkit.models.registry import ModelSpec
from nmtkit.nn.device import tune_process
from nmtkit.processes import process_pool
from nmtkit.text.subwords import Sizes

LENGTHS = (1024, 2048, 4096, 8192)


def peak_mib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def measure_pass(length: int, window: int | None, repeats: int) -> tuple[float, float]:
    """The median seconds, and the memory beyond what a short sentence takes."""
    model = ModelSpec.parse({"arch": "transformer-small", "attention_window": window}).build(Sizes(1000))

    def timed(tokens: int) -> float:
        source = pack_sources([torch.randint(3, 1000, (tokens - 1,)).tolist()])
        start = time.perf_counter()
        sum(memory.values.square().mean() for memory in model.encode(source)).backward()
        return time.perf_counter() - start

    timed(8)
    before = peak_mib()
    timed(length)
    memory = peak_mib() - before
    return statistics.median(timed(length) for _ in range(repeats)), memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--window", type=int, default=64)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    print(machine())
    for window in (arguments.window, None):
        previous = None
        for length in LENGTHS:
            with process_pool(1, tune_process, None) as pool:
                seconds, memory = pool.submit(measure_pass, length, window, arguments.repeats).result()
            growth = f" (x{seconds / previous[0]:.2f}, x{memory / previous[1]:.2f})" if previous else ""
            name = f"window {window}" if window else "full"
            print(f"{name}, {length:,} tokens: {seconds:.2f} s, {memory:,.0f} MiB{growth}", flush=True)
            previous = seconds, memory


if __name__ == "__main__":
    main()
