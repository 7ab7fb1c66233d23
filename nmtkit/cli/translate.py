"""`nmtkit translate`: translate standard input or files, into text, JSON Lines or documents."""

import dataclasses
import functools
import json
import signal
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from nmtkit.cli.common import (
    Device,
    Encoding,
    Force,
    Langs,
    Seed,
    Temperature,
    Threads,
    TopK,
    TopP,
    check_choice,
    format_alignment,
    print_bytes,
)
from nmtkit.errors import InputError, Stopped

if TYPE_CHECKING:
    from nmtkit.translation.files.plan import FileTask
    from nmtkit.translation.result import Translation


def translate(
    files: Annotated[
        list[Path] | None,
        Argument(
            metavar="[FILE]...", help="Text files or documents. Default: standard input.", readable=False
        ),
    ] = None,
    out: Annotated[
        str | None,
        Option(metavar="PATH", help="The output file, or a folder for several. Default: standard output."),
    ] = None,
    force: Force = False,
    input_format: Annotated[
        str | None,
        Option(
            metavar="KIND",
            help="text, srt, vtt, po, xliff, html, markdown, docx, json or android. Default: by extension.",
        ),
    ] = None,
    model: Annotated[
        list[str] | None,
        Option(
            metavar="DIR|NAME",
            help="A model folder, checkpoint, run, or name on the Hugging Face hub. "
            "Repeat it for an ensemble. "
            "Default: NMTKIT_MODEL, or else the newest finished run, or else a published model for --langs.",
        ),
    ] = None,
    langs: Langs = None,
    split: Annotated[
        str,
        Option(metavar="HOW", help="sentences translates a line sentence by sentence. none keeps it whole."),
    ] = "sentences",
    protect: Annotated[
        bool,
        Option(
            "--protect/--no-protect",
            help="Keep placeholders, addresses, code, emoji, digits and capitals as they are.",
        ),
    ] = True,
    markup: Annotated[
        str | None, Option(metavar="KIND", help="html or xml: keep the tags, around the translated words.")
    ] = None,
    glossary: Annotated[
        Path | None, Option(metavar="FILE", help="Terms and their translations, in TSV, CSV or TBX.")
    ] = None,
    fast: Annotated[
        bool,
        Option(
            "--fast",
            help="Trade a little quality for speed: int8, vocabulary screening and a narrow beam margin.",
        ),
    ] = False,
    beam: Annotated[
        int | None,
        Option(metavar="N", help="The beam size. 1 is greedy search. Default: the model's, usually 4."),
    ] = None,
    beam_margin: Annotated[
        float | None,
        Option(
            metavar="NATS",
            help="Search faster by pruning hypotheses whose log-probability is this far below the best. "
            "Default: the model's, if it has one.",
        ),
    ] = None,
    length_penalty: Annotated[
        float | None,
        Option(
            metavar="ALPHA", help="Higher values favour longer output. Default: the model's, usually 0.6."
        ),
    ] = None,
    n_best: Annotated[
        int | None,
        Option(metavar="N", help="Print the N best translations of each line, with line numbers and scores."),
    ] = None,
    output_format: Annotated[
        str,
        Option(
            "--format", metavar="F", help="The output format: text, or jsonl for one JSON object per line."
        ),
    ] = "text",
    alignments: Annotated[bool, Option("--alignments", help="Add word alignments, such as 0-0 1-2.")] = False,
    sample: Annotated[
        bool, Option("--sample", help="Sample translations instead of using beam search.")
    ] = False,
    mbr: Annotated[
        int | None,
        Option(metavar="N", help="Minimum Bayes risk decoding: choose among N samples by their mean chrF."),
    ] = None,
    temperature: Temperature = None,
    top_k: TopK = None,
    top_p: TopP = None,
    seed: Seed = None,
    batch_tokens: Annotated[
        int | None, Option(min=1, metavar="N", help="The batch size, in source tokens.")
    ] = None,
    precision: Annotated[
        str, Option(metavar="P", help="fp32, int8 (on a CPU), bf16, fp16, or auto for the fastest on a GPU.")
    ] = "fp32",
    workers: Annotated[
        int, Option(min=1, metavar="N", help="Translating processes. With GPUs, each uses its own.")
    ] = 1,
    device: Device = None,
    threads: Threads = None,
    encoding: Encoding = None,
) -> None:
    """Translate text, one line for each line, or whole documents."""
    from nmtkit.convert.resolve import resolve_model
    from nmtkit.decoding.runtime import Runtime
    from nmtkit.translation.files.job import FileTranslator, Output
    from nmtkit.translation.files.plan import check_targets, plan_files
    from nmtkit.translation.workers import Job, running

    check_choice("--format", output_format, ("text", "jsonl"))
    text_suffixes = [".jsonl", ".ndjson", ".json"] if output_format == "jsonl" else [".tsv"]
    if markup:
        text_suffixes += [".html", ".htm", ".xml"]
    tasks = plan_files(files or [], out, input_format, text_suffixes)
    only_for_text = {
        "--n-best": n_best,
        "--alignments": alignments,
        "--format": output_format != "text",
        "--markup": markup,
    }
    _check_documents(tasks, [flag for flag, value in only_for_text.items() if value])
    folders = (
        list(map(resolve_model, model)) if model else [resolve_model(None, langs, ["translate", "parse"])]
    )
    model_files = [path for folder in folders for path in folder.iterdir()]
    check_targets(tasks, [*model_files, *filter(None, [glossary])], force=force)
    runtime = Runtime(device, precision, threads, owns_process=True, fast=fast)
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
    text_options = {
        "split": split,
        "protect": protect,
        "markup": markup,
        "glossary": glossary,
        "encoding": encoding,
    }
    job = Job(folders, runtime, langs, options, text_options)
    format_line = functools.partial(
        _as_json if output_format == "jsonl" else _as_text, is_n_best=n_best is not None
    )
    with running(job, workers) as run:
        translator = FileTranslator(
            job, run, Output(output_format, format_line, print_bytes), encoding, force
        )
        if not all(task.target and task.source.is_file() for task in tasks):
            translator.translate(tasks)
            return
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            translator.translate(tasks)
        except KeyboardInterrupt:
            raise Stopped("Stopped. The same command resumes the work.") from None


def _check_documents(tasks: Sequence["FileTask"], flags_for_text: Sequence[str]) -> None:
    for source, kind, target, _ in tasks:
        if kind != "text" and flags_for_text:
            raise InputError(
                f"{flags_for_text[0]} is for plain text, but {source} is read as {kind}. "
                "To translate it line by line, add --input-format text."
            )
        if kind == "docx" and target is None and sys.stdout and sys.stdout.isatty():
            raise InputError("A DOCX file cannot be shown in a terminal. Name the output with --out.")


def _as_text(number: int, found: list["Translation"], is_n_best: bool) -> Iterator[str]:
    for one in found:
        columns = [str(number), f"{one.score:.6f}", one.text] if is_n_best else [one.text]
        if one.alignment is not None:
            columns.append(format_alignment(one.alignment))
        # A translation keeps the tabs of its source, which must not be taken for columns.
        yield "\t".join(column.replace("\t", " ") for column in columns) if columns[1:] else one.text


def _as_json(number: int, found: list["Translation"], is_n_best: bool) -> Iterator[str]:
    objects = [dataclasses.asdict(one) for one in found]
    for one in objects:
        if (alignment := one.pop("alignment")) is not None:
            one["alignment"] = format_alignment(alignment)
    record = {"line": number, **objects[0]}
    if is_n_best:
        record["n_best"] = objects
    text = json.dumps(record, ensure_ascii=False)
    # Some readers treat these characters as line ends, and an imported model's subwords can contain them.
    yield text.translate({code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)})
