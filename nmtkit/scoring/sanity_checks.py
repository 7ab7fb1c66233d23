"""Noticing files that hold something other than the plain sentences that a metric expects."""

import re
from collections.abc import Mapping, Sequence

from nmtkit.errors import InputError
from nmtkit.system.log import logger

_LINES_CHECKED = 100
# What a file is if all its lines match, and the remedy.
_LAYOUTS = {
    r"\d+\t-?(\d+\.\d+|inf)(\t.*)?": (
        "an n-best list, with columns for the line's number and the score",
        "Translate without --n-best",
    ),
    r"\d+ \|\|\| .* \|\|\| .*": ("an n-best list", "Keep only the text of each sentence's best entry"),
    r'\{\s*"[^"]*"\s*:.*\}': ("JSON Lines", "Translate without --format jsonl, or extract the text"),
    r".*\t\d+-\d+( \d+-\d+)*": ("text with a column of alignments", "Translate without --alignments"),
}


def _layout_of(lines: Sequence[str]) -> tuple[str, str] | None:
    start = [line.strip() for line in lines[:_LINES_CHECKED] if line.strip()]
    for pattern, layout in _LAYOUTS.items():
        if start and all(re.fullmatch(pattern, line) for line in start):
            return layout
    return None


def require_plain_text(files: Mapping[str, Sequence[str]]) -> None:
    """Refuse a file of columns or records. If all files are alike that may be meant, so it only warns."""
    layouts = {name: _layout_of(lines) for name, lines in files.items()}
    for name, layout in layouts.items():
        if layout:
            kind, remedy = layout
            if len(set(layouts.values())) > 1:
                raise InputError(f"{name} is {kind}, but scoring needs one sentence on each line. {remedy}.")
            logger.warning(f"{name} looks like {kind}. Each whole line is scored as text.")


def warn_of_subwords(hypotheses: Sequence[str]) -> None:
    marked = [number for number, line in enumerate(hypotheses, 1) if "@@ " in line or "▁" in line]
    if marked:
        logger.warning(
            f"{len(marked):,} hypotheses, first on line {marked[0]}, hold '@@ ' or '▁'. "
            "If those mark subwords, join the words before scoring."
        )
