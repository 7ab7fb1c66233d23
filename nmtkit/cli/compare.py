import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from nmtkit.cli.common import Device, Runs, Threads, print_lines
from nmtkit.errors import InputError
from nmtkit.system.log import duration, printable

if TYPE_CHECKING:
    from nmtkit.reports.comparison import Group


def compare(
    runs: Runs,
    on: Annotated[
        str,
        Option(metavar="SET", help="valid, test (the prepared test set), or a PATH as `prepare` takes it."),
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
    from nmtkit.reports import comparison
    from nmtkit.store.runs import score_title

    tune_process(threads)
    groups = comparison.compare(runs, on, choose_device(device))
    if as_json:
        print_lines([json.dumps([_as_object(group) for group in groups])])
    else:
        names = list(dict.fromkeys(name for group in groups for name in group.scores))
        header = ["differs", "runs", "parameters", "time"]
        header += [cell for name in names for cell in (score_title(name), "variance")]
        rows = [_cells(group, names) for group in groups]
        print_lines(_markdown(header, rows) if markdown else _aligned(header, rows))


def _as_object(group: "Group") -> dict[str, Any]:
    spreads = {name: spread._asdict() for name, spread in ({"seconds": group.seconds} | group.scores).items()}
    runs = list(map(Path.as_posix, group.runs))
    return {"differs": group.differs, "runs": runs, "parameters": group.parameters} | spreads


def _cells(group: "Group", names: list[str]) -> list[str]:
    settings = (
        f"{key}={value if isinstance(value, str) else json.dumps(value)}"
        for key, value in group.differs.items()
    )
    cells = [printable(" ".join(settings).replace("\n", " ")) or "-", str(len(group.runs))]
    cells += [f"{group.parameters:,}", duration(group.seconds.mean)]
    for name in names:
        mean, variance, _ = group.scores.get(name, (None, None, None))
        cells += ["-" if mean is None else f"{mean:.2f}", "-" if variance is None else f"{variance:.3f}"]
    return cells


def _aligned(header: list[str], rows: list[list[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for label, *figures in (header, *rows):
        yield "  ".join([label.ljust(widths[0]), *map(str.rjust, figures, widths[1:])])


def _markdown(header: list[str], rows: list[list[str]]) -> Iterator[str]:
    yield f"| {' | '.join(header)} |"
    yield "| --- |" + " ---: |" * (len(header) - 1)
    for label, *figures in rows:
        # An underscore inside a word is plain text already.
        escaped = re.sub(r"[\\`*\[\]<>|$&~]|(?<!\w)_|_(?!\w)", r"\\\g<0>", label)
        yield f"| {' | '.join([escaped, *figures])} |"
