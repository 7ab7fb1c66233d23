import secrets
from collections.abc import Iterable
from typing import Annotated

from typer import Option

from nmtkit.cli.common import (
    Device,
    Encoding,
    ModelPath,
    Seed,
    Temperature,
    Threads,
    TopK,
    TopP,
    as_flag,
    print_lines,
)
from nmtkit.system.log import logger

_TEXTS_AT_ONCE = 256


def generate(
    model: ModelPath = None,
    count: Annotated[
        int | None, Option("--count", "-n", min=0, metavar="N", help="Write N texts, and read no prompts.")
    ] = None,
    temperature: Temperature = None,
    top_k: TopK = None,
    top_p: TopP = None,
    seed: Seed = None,
    max_tokens: Annotated[int, Option(min=1, metavar="N", help="The most tokens to add to a prompt.")] = 200,
    device: Device = None,
    threads: Threads = None,
    encoding: Encoding = None,
) -> None:
    """Continue each line of standard input with a language model, or write new texts."""
    from nmtkit.store.locate import find_model

    folder = find_model(model)

    from nmtkit.inference.ensemble import load_bundle
    from nmtkit.inference.generator import generate_lines
    from nmtkit.models.search.sample import SampleSettings
    from nmtkit.nn.device import choose_device, tune_process
    from nmtkit.readers.lines import STDIN, numbered, read_blocks

    settings = SampleSettings.parse({}, str).override(
        as_flag, temperature=temperature, top_k=top_k, top_p=top_p
    )
    tune_process(threads)
    bundle = load_bundle(folder, choose_device(device), "fp32", with_source=False)
    if seed is None:
        seed = secrets.randbelow(10**6)
        if settings.temperature:
            logger.info(f"Using --seed {seed}")
    blocks: Iterable[list[str]] = (
        read_blocks(STDIN, encoding)
        if count is None
        else ([""] * min(_TEXTS_AT_ONCE, count - start) for start in range(0, count, _TEXTS_AT_ONCE))
    )
    for prompts in numbered(blocks):
        print_lines(generate_lines(bundle, prompts, settings, seed, max_tokens))
