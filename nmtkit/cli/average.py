"""`nmtkit average-checkpoints`: make one model from the mean of several checkpoints."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def average_checkpoints(
    paths: Annotated[
        list[Path],
        Argument(metavar="RUN|CHECKPOINT...", help="A run, or several checkpoints or model folders."),
    ],
    out: Annotated[Path, Option(metavar="DIR", help="The model folder to write.")],
    last: Annotated[
        int | None, Option(min=1, metavar="N", help="Average only the last N checkpoints. Default: all.")
    ] = None,
) -> None:
    """Average the weights of checkpoints into one model."""
    from nmtkit.store import formats
    from nmtkit.store.average import average, choose_checkpoints
    from nmtkit.system.log import logger

    formats.MODEL.check_replaceable(out)
    chosen = choose_checkpoints(paths, last)
    average(chosen).save(out)
    logger.info(f"Averaged {', '.join(map(str, chosen))} into {out}")
