"""Time and memory of the encoder over one long sentence, with an attention window and without.

Each figure is of a forward and a backward pass through `transformer-small`. The lengths alternate, so that
drift in the machine's speed affects all alike. Memory is measured in a fresh process for each.
"""

import argparse
import resource
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from common import machine

from nmtkit.models.base import pack_sources
from nmtkit.models.registry import ModelConfig
from nmtkit.nn.device import tune_process
from nmtkit.system.processes import process_pool
from nmtkit.vocab import Sizes

LENGTHS = (1024, 2048, 4096, 8192)


def peak_mib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def timer(window: int | None) -> Callable[[int], float]:
    model = ModelConfig.parse({"arch": "transformer-small", "attention_window": window}).build(Sizes(1000))

    def seconds(length: int) -> float:
        source = pack_sources([torch.randint(3, 1000, (length - 1,)).tolist()])
        start = time.perf_counter()
        model.encode(source).square().mean().backward()
        return time.perf_counter() - start

    return seconds


def median_seconds(window: int | None, rounds: int) -> list[float]:
    seconds = timer(window)
    _, *timings = ([seconds(length) for length in LENGTHS] for _ in range(1 + rounds))
    return list(map(statistics.median, zip(*timings, strict=True)))


def extra_mib(window: int | None, length: int) -> float:
    """The peak memory above that of a short sentence."""
    seconds = timer(window)
    seconds(8)
    before = peak_mib()
    seconds(length)
    return peak_mib() - before


def in_new_process(function: Callable[..., Any], *arguments: object) -> Any:
    with process_pool(1, tune_process, None) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--window", type=int, default=64)
    arguments = parser.parse_args()
    print(machine())
    for window, rounds in ((arguments.window, 11), (None, 3)):
        previous = None
        for length, seconds in zip(LENGTHS, in_new_process(median_seconds, window, rounds), strict=True):
            memory = in_new_process(extra_mib, window, length)
            growth = f" (x{seconds / previous[0]:.2f}, x{memory / previous[1]:.2f})" if previous else ""
            name = f"window {window}" if window else "full"
            print(f"{name}, {length:,} tokens: {seconds:.2f} s, {memory:,.0f} MiB{growth}", flush=True)
            previous = seconds, memory


if __name__ == "__main__":
    main()
