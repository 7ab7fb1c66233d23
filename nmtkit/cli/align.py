"""`nmtkit align`: print the word alignments of given sentence pairs."""

import itertools
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nmtkit.cli.common import Device, Encoding, Langs, ModelPath, Threads
from nmtkit.errors import InputError
from nmtkit.system.stdout import print_lines

_PAIRS_AT_ONCE = 2000


def align(
    source: Annotated[Path, Argument(metavar="SOURCE", help="The source sentences, one on each line.")],
    target: Annotated[Path, Argument(metavar="TARGET", help="Their translations.")],
    model: ModelPath = None,
    langs: Langs = None,
    precision: Annotated[str, Option(metavar="P", help="fp32, int8 (on a CPU), bf16 or fp16.")] = "fp32",
    device: Device = None,
    threads: Threads = None,
    encoding: Encoding = None,
) -> None:
    """Align the words of sentence pairs, and print links such as 0-0 1-2."""
    from nmtkit.convert.resolve import resolve_model
    from nmtkit.decoding.decoder import Decoder
    from nmtkit.decoding.runtime import Runtime
    from nmtkit.formats.lines import read_lines
    from nmtkit.translation.result import format_alignment
    from nmtkit.translation.seq2seq.alignment import align_pairs

    sources = list(read_lines(source, encoding))
    targets = list(read_lines(target, encoding))
    if len(sources) != len(targets):
        raise InputError(f"{source} has {len(sources):,} lines, and {target} has {len(targets):,}.")
    runtime = Runtime(device, precision, threads, owns_process=True)
    decoder = Decoder.load_to_translate([resolve_model(model, langs)], runtime, langs)
    pairs = enumerate(zip(sources, targets, strict=True), 1)
    while block := list(itertools.islice(pairs, _PAIRS_AT_ONCE)):
        print_lines(map(format_alignment, align_pairs(decoder, block)))
