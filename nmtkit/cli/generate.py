"""`nmtkit generate`: sample text from a language model."""

from collections.abc import Iterable
from typing import Annotated, Any

from typer import Option

from nmtkit.cli.common import Device, Encoding, ModelPath, Threads, with_flags
from nmtkit.errors import InputError
from nmtkit.system.stdout import print_lines
from nmtkit.translation.options import FLAGS

_TEXTS_AT_ONCE = 256


@with_flags(FLAGS, "temperature", "top_k", "top_p", "seed")
def generate(
    model: ModelPath = None,
    count: Annotated[
        int | None,
        Option("--count", "-n", min=0, metavar="N", help="Generate N texts instead of reading prompts."),
    ] = None,
    max_tokens: Annotated[int, Option(min=1, metavar="N", help="Add at most N tokens to each prompt.")] = 200,
    device: Device = None,
    threads: Threads = None,
    encoding: Encoding = None,
    **flags: Any,
) -> None:
    """Continue each line of standard input with a language model, or generate new texts."""
    from nmtkit.convert.resolve import resolve_model
    from nmtkit.decoding.decoder import Decoder
    from nmtkit.decoding.runtime import Runtime
    from nmtkit.formats.files import STDIN
    from nmtkit.formats.lines import numbered, read_blocks
    from nmtkit.translation.seq2seq.generator import generate_lines

    folder = resolve_model(model, tasks=["lm"])
    decoder = Decoder.load([folder], Runtime(device, threads=threads, owns_process=True))
    if decoder.task.has_source:
        source, target, _ = decoder.direction
        raise InputError(
            f"{folder} is not a language model: it reads {source} and writes {target}. "
            "Use `nmtkit translate`."
        )
    options = decoder.options(sample=True, **flags)
    blocks: Iterable[list[str]] = (
        read_blocks(STDIN, encoding)
        if count is None
        else ([""] * min(_TEXTS_AT_ONCE, count - start) for start in range(0, count, _TEXTS_AT_ONCE))
    )
    for prompts in numbered(blocks):
        print_lines(generate_lines(decoder, prompts, options, max_tokens))
