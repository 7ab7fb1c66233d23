import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from nmtkit.cli.common import Device, Runs, Threads, print_lines
from nmtkit.errors import InputError
from nmtkit.log import duration, printable

if TYPE_CHECKING:
    from nmtkit.training.comparison import Group

_HEADER = ["differs", "runs", "parameters", "time", "perplexity", "variance", "BLEU", "variance"]


def compare(
    runs: Runs,
    on: Annotated[
        str,
        Option(metavar="SET", help="valid, test (the prepared test set), or a PATH of parallel text."),
    ] = "valid",
    markdown: Annotated[bool, Option("--markdown", help="Print the table in Markdown.")] = False,
    as_json: Annotated[
        bool, Option("--json", help="Print a list of groups, with unrounded figures.")
    ] = False,
    device: Device = None,
    threads: Threads = None,
) -> None:
    """Tabulate finished runs, grouping those that differ only in seed."""
    if markdown and as_json:
        raise InputError("Choose one of --markdown and --json.")

    from nmtkit.nn.device import choose_device, tune_process
    from nmtkit.training import comparison

    tune_process(threads)
    groups = comparison.compare(runs, on, choose_device(device))
    if as_json:
        print_lines([json.dumps([_as_object(group) for group in groups])])
    else:
        rows = [_cells(group) for group in groups]
        print_lines(_markdown(rows) if markdown else _aligned(rows))


def _as_object(group: "Group") -> dict[str, Any]:
    spreads = {name: getattr(group, name)._asdict() for name in ("seconds", "perplexity", "bleu")}
    return group._asdict() | {"runs": list(map(Path.as_posix, group.runs))} | spreads


def _cells(group: "Group") -> list[str]:
    settings = (
        f"{key}={value if isinstance(value, str) else json.dumps(value)}"
        for key, value in group.differs.items()
    )
    cells = [printable(" ".join(settings).replace("\n", " ")) or "-", str(len(group.runs))]
    cells += [f"{group.parameters:,}", duration(group.seconds.mean)]
    for mean, variance, _ in (group.perplexity, group.bleu):
        cells += [f"{mean:.2f}", "-" if variance is None else f"{variance:.3f}"]
    return cells


def _aligned(rows: list[list[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(_HEADER, *rows, strict=True)]
    for label, *figures in (_HEADER, *rows):
        yield "  ".join([label.ljust(widths[0]), *map(str.rjust, figures, widths[1:])])


def _markdown(rows: list[list[str]]) -> Iterator[str]:
    yield f"| {' | '.join(_HEADER)} |"
    yield "| --- |" + " ---: |" * (len(_HEADER) - 1)
    for label, *figures in rows:
        # An underscore inside a word is plain text already.
        escaped = re.sub(r"[\\`*\[\]<>|$&~]|(?<!\w)_|_(?!\w)", r"\\\g<0>", label)
        yield f"| {' | '.join([escaped, *figures])} |"
