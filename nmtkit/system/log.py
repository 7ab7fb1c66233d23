"""Messages and progress on standard error: rich on a terminal, plain lines in a job's log."""

import contextlib
import datetime
import functools
import logging
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console

logger = logging.getLogger("nmtkit")

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_SECONDS_BETWEEN_PLAIN_LINES = 30
_LABELS_AND_STYLES = {logging.WARNING: ("warning: ", "yellow"), logging.ERROR: ("error: ", "red")}


def printable(text: str) -> str:
    """Escape control characters, so that users' text cannot restyle a terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


@functools.cache
def _console() -> "Console":
    from rich.console import Console

    width = None if sys.stderr.isatty() else 200
    return Console(stderr=True, markup=False, emoji=False, highlight=False, width=width)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label, style = _LABELS_AND_STYLES.get(record.levelno, ("", None))
        text = label + printable(record.getMessage())
        with contextlib.suppress(OSError):  # a log that cannot be written must not stop training
            if sys.stderr.isatty():
                _console().print(text, style=style, soft_wrap=True)
            else:
                sys.stderr.write(text + "\n")
                sys.stderr.flush()


def log_to_stderr() -> None:
    logger.handlers = [_Handler()]
    logger.propagate = False
    logger.setLevel(logging.INFO)


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Show a table with labels in its first column and figures in the others."""
    from rich import box
    from rich.table import Table

    if not logger.isEnabledFor(logging.INFO):
        return
    grid = Table(box=box.SIMPLE_HEAD if sys.stderr.isatty() else None)
    for index, title in enumerate(header):
        grid.add_column(printable(title), justify="right" if index else "left")
    for row in rows:
        grid.add_row(*map(printable, row))
    _console().print(grid)


def duration(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds)))


@contextlib.contextmanager
def progress(
    title: str, total: float | None, *, done: float = 0, plain_lines: bool = True
) -> Iterator[Callable[[float, str], None]]:
    """Show progress. Yields a function to call with the amount done so far and a short note."""
    if sys.stderr.isatty() and logger.isEnabledFor(logging.INFO):
        from rich import progress as bars

        columns = (
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(bar_width=20),
            bars.TextColumn("{task.fields[note]}", markup=False),
            bars.TimeRemainingColumn() if total else bars.TimeElapsedColumn(),
        )
        with bars.Progress(
            *columns, console=_console(), transient=True, refresh_per_second=2, speed_estimate_period=300
        ) as bar:
            task = bar.add_task(printable(title), total=total, completed=int(done), note="")
            yield lambda amount, note: bar.update(task, completed=amount, note=note)
        return

    start = last_line = time.monotonic()

    def update(amount: float, note: str) -> None:
        nonlocal last_line
        if plain_lines and time.monotonic() - last_line >= _SECONDS_BETWEEN_PLAIN_LINES:
            last_line = time.monotonic()
            if total and amount > done:
                left = (last_line - start) * (total - amount) / (amount - done)
                note += f" ({amount / total:.0%}, {duration(left)} left)"
            logger.info(f"{title}: {note}")

    yield update
