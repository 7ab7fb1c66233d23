"""`nmtkit compare`: print a table of finished runs, as text, Markdown or JSON."""

import json
import os
import re
import shutil
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from nmtkit.cli.common import Device, Runs, Threads
from nmtkit.errors import InputError
from nmtkit.system.log import duration, printable
from nmtkit.system.stdout import print_lines

if TYPE_CHECKING:
    from nmtkit.reports.comparison import Group


def compare(
    runs: Runs,
    on: Annotated[
        str,
        Option(
            metavar="SET",
            help="The text to score on: valid, test, or a path in a format that `prepare` reads.",
        ),
    ] = "valid",
    markdown: Annotated[bool, Option("--markdown", help="Print the table in Markdown.")] = False,
    as_json: Annotated[
        bool, Option("--json", help="Print the groups as JSON, with unrounded figures.")
    ] = False,
    device: Device = None,
    threads: Threads = None,
) -> None:
    """Compare finished runs in a table. Runs that differ only in seed share a row."""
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
        print_lines(_markdown(header, rows) if markdown else _aligned(header, rows, _available_width()))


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


def _available_width() -> int:
    """COLUMNS, or else the terminal's width. Output to a pipe or a file has no limit of its own."""
    if sys.stdout.isatty() or os.environ.get("COLUMNS", "").isdecimal():
        return shutil.get_terminal_size().columns
    return sys.maxsize


def _aligned(header: list[str], rows: list[list[str]], width: int) -> Iterator[str]:
    """The table as plain text, with its first column wrapped to fit in `width` characters."""
    table = [header, *rows]
    label_width, *figure_widths = (max(map(len, column)) for column in zip(*table, strict=True))
    gap = "  "
    if sum(figure_widths) + len(gap) * len(figure_widths) > width:
        gap = " "
    room = width - sum(figure_widths) - len(gap) * len(figure_widths)
    label_width = max(0, min(label_width, room))
    for label, *figures in table:
        if len(label) <= label_width:
            label_lines = [label]
        elif all(len(setting) <= label_width for setting in label.split()):
            label_lines = textwrap.wrap(label, label_width, break_on_hyphens=False) or [""]
        else:
            # Breaking each setting in the middle would be unreadable, so they go above the figures.
            yield from textwrap.wrap(label, width, break_on_hyphens=False)
            label_lines = [""]
        yield gap.join([label_lines[0].ljust(label_width), *map(str.rjust, figures, figure_widths)])
        yield from label_lines[1:]


def _markdown(header: list[str], rows: list[list[str]]) -> Iterator[str]:
    yield f"| {' | '.join(header)} |"
    yield "| --- |" + " ---: |" * (len(header) - 1)
    for label, *figures in rows:
        # An underscore inside a word is plain text already.
        escaped = re.sub(r"[\\`*\[\]<>|$&~]|(?<!\w)_|_(?!\w)", r"\\\g<0>", label)
        yield f"| {' | '.join([escaped, *figures])} |"
