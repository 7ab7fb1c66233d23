import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from nmtkit.cli.common import (
    Device,
    Encoding,
    Seed,
    Temperature,
    Threads,
    TopK,
    TopP,
    check_choice,
    print_lines,
)

if TYPE_CHECKING:
    from nmtkit.inference.translation import Translation


def translate(
    model: Annotated[
        list[Path] | None,
        Option(
            metavar="DIR",
            help="A model folder, checkpoint or run. By default NMTKIT_MODEL, else the newest run. "
            "Repeated, it makes an ensemble.",
        ),
    ] = None,
    beam: Annotated[
        int | None, Option(metavar="N", help="The beam's width. By default the model's, usually 4.")
    ] = None,
    beam_margin: Annotated[
        float | None,
        Option(metavar="NATS", help="For speed, drop beams this far behind. By default the model's, if any."),
    ] = None,
    length_penalty: Annotated[
        float | None, Option(metavar="ALPHA", help="The length penalty. By default the model's, usually 0.6.")
    ] = None,
    n_best: Annotated[
        int | None,
        Option(metavar="N", help="Give N translations a line, each with its line's number and its score."),
    ] = None,
    output_format: Annotated[
        str, Option("--format", metavar="F", help="text, or jsonl: an object a line.")
    ] = "text",
    alignments: Annotated[bool, Option("--alignments", help="Add word alignments, as 0-0 1-2.")] = False,
    sample: Annotated[
        bool, Option("--sample", help="Draw translations at random, and do not search.")
    ] = False,
    mbr: Annotated[
        int | None,
        Option(metavar="N", help="Draw N, and choose the one with the best chrF against them all."),
    ] = None,
    temperature: Temperature = None,
    top_k: TopK = None,
    top_p: TopP = None,
    seed: Seed = None,
    batch_tokens: Annotated[int | None, Option(min=1, metavar="N", help="Source tokens in a batch.")] = None,
    precision: Annotated[
        str, Option(metavar="P", help="fp32, int8 (on a CPU), bf16, fp16, or auto for a GPU's fastest.")
    ] = "fp32",
    workers: Annotated[
        int, Option(min=1, metavar="N", help="Processes to spread the input over, one a GPU.")
    ] = 1,
    device: Device = None,
    threads: Threads = None,
    encoding: Encoding = None,
) -> None:
    """Translate standard input to standard output, a line for a line."""
    from nmtkit.inference.runtime import Runtime
    from nmtkit.inference.stream import translate_stream
    from nmtkit.readers.lines import STDIN, numbered, read_blocks
    from nmtkit.store.locate import find_model

    check_choice("--format", output_format, ("text", "jsonl"))
    folders = [find_model(path) for path in model] if model else [find_model(None)]
    runtime = Runtime(device, precision, threads, owns_process=True)
    runtime.check_workers(workers)
    # These become a DecodeOptions, which travels with each Request down to the search.
    options = {
        "beam": beam,
        "beam_margin": beam_margin,
        "length_penalty": length_penalty,
        "n_best": n_best,
        "sample": sample,
        "mbr": mbr,
        "temperature": temperature,
        "top_k": top_k,
        "top_p": top_p,
        "seed": seed,
        "alignments": alignments,
        "batch_tokens": batch_tokens,
    }
    write = _as_json if output_format == "jsonl" else _as_text
    blocks = translate_stream(folders, runtime, options, read_blocks(STDIN, encoding), workers)
    for block in numbered(blocks):
        print_lines(line for number, found in block for line in write(number, found, n_best is not None))


def _links(alignment: list[tuple[int, int]]) -> str:
    return " ".join(f"{source}-{target}" for source, target in alignment)


def _as_text(number: int, found: list["Translation"], listed: bool) -> Iterator[str]:
    for one in found:
        columns = [str(number), f"{one.score:.6f}", one.text] if listed else [one.text]
        yield "\t".join(columns if one.alignment is None else [*columns, _links(one.alignment)])


def _as_json(number: int, found: list["Translation"], listed: bool) -> Iterator[str]:
    objects = [dataclasses.asdict(one) for one in found]
    for one in objects:
        if (alignment := one.pop("alignment")) is not None:
            one["alignment"] = _links(alignment)
    text = json.dumps(
        {"line": number, **objects[0], **({"n_best": objects} if listed else {})}, ensure_ascii=False
    )
    # Some readers would end the line at these, which a subword of an imported model could hold.
    yield text.translate({code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)})
