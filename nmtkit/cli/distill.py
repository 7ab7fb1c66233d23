"""`nmtkit distill`: make a small, fast model that translates as a large one does."""

import time
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from nmtkit.cli.common import Device, Langs, Threads, with_flags
from nmtkit.errors import InputError
from nmtkit.system.stdout import print_lines
from nmtkit.translation.options import FLAGS, TranslateOptions


@with_flags(FLAGS, "model_name", "prompt")
def distill(
    teacher: Annotated[
        list[str],
        Option(
            metavar="DIR|NAME",
            help="The model to learn from, which may be a language model. Repeat it for an ensemble.",
        ),
    ],
    text: Annotated[
        list[Path], Option(metavar="FILE", help="Text in the source language. It can be repeated.")
    ],
    out: Annotated[Path, Option(metavar="RUN", help="The run folder to write.")],
    overrides: Annotated[
        list[str] | None,
        Argument(metavar="[KEY=VALUE]...", help="Overrides of the student's recipe, such as train.seed=2."),
    ] = None,
    langs: Langs = None,
    minutes: Annotated[float, Option(metavar="N", help="About how long to take in all.")] = 60,
    valid: Annotated[
        str | None,
        Option(metavar="PATH", help="Parallel text to score on. Default: some of the teacher's outputs."),
    ] = None,
    student: Annotated[
        str | None,
        Option(
            metavar="DIR|NAME",
            help="The model that the student starts from, or none. "
            "Default: the teacher, or for a language model none.",
        ),
    ] = None,
    decoder_layers: Annotated[
        int | None, Option(min=1, metavar="N", help="The student's. Default: a third of the teacher's.")
    ] = None,
    d_ff: Annotated[
        int | None,
        Option(
            min=1,
            metavar="N",
            help="The width of the student's feed-forward layers. "
            "Default: the teacher's, or 3/8 of it from 30 minutes on.",
        ),
    ] = None,
    device: Device = None,
    threads: Threads = None,
    **flags: Any,
) -> None:
    """Train a small, fast student on a teacher's translations."""
    from nmtkit.training.distributed.launch import limit_spinning
    from nmtkit.training.distributed.signals import StopRequest

    if not 0 < minutes <= 10**7:
        raise InputError(f"--minutes {minutes:g}: it has to be above 0, and at most 10,000,000.")
    stop = StopRequest()  # before the slow imports, so that an early signal is not fatal
    started = time.monotonic()
    limit_spinning()

    from nmtkit.decoding.runtime import Runtime
    from nmtkit.nn.device import choose_device, tune_process
    from nmtkit.training.distill.stages import Distillation, Job
    from nmtkit.training.distill.teachers import open_teacher
    from nmtkit.training.distributed.placement import Placement
    from nmtkit.training.distributed.world import World

    tune_process(threads)
    with stop.interruptible():
        runtime = Runtime(device, precision=None, threads=threads)
        job = Job(
            teacher=open_teacher(teacher, TranslateOptions(langs=langs, **flags), runtime),
            student=student,
            texts=text,
            valid=valid,
            minutes=minutes,
            decoder_layers=decoder_layers,
            d_ff=d_ff,
            overrides=overrides or [],
            runtime=runtime,
        )
        distillation = Distillation(job, out, started)
    figures = distillation.run(World(Placement(), choose_device(device, 0)), stop)
    rows = (
        f"{name:8}{row.bleu:7.2f}{row.words_per_second:10,.0f}"
        + (f"{row.parameters:14,}{row.int8_megabytes:12,.1f}" if row.parameters else "")
        for name, row in figures.items()
    )
    print_lines([f"{'':8}{'BLEU':>7}{'words/s':>10}{'parameters':>14}{'MB in int8':>12}", *rows])
