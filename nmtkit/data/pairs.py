"""Parallel text as pairs of normalized sentences, from two files or from one."""

import html
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from nmtkit.errors import InputError
from nmtkit.text.lines import COMPRESSED_SUFFIXES, STDIN, display_name, normalize, read_lines
from nmtkit.text.subwords import Subwords

Pair = tuple[str, str]

_SEGMENT = re.compile(r"\s*<seg\b[^>]*>(.*)</seg>\s*", re.IGNORECASE | re.DOTALL)
_ENTITY = re.compile(r"&(?:amp|lt|gt|quot|apos|#\d{1,7}|#x[0-9a-fA-F]{1,6});")


@dataclass(frozen=True)
class ParallelText:
    """A named source of pairs. It may be a pipe, so `read` is called once."""

    name: str
    read: Callable[[], Iterator[Pair]]


@dataclass(frozen=True)
class Texts:
    """All that goes into a prepared folder. Each pair is in the order of `languages`.

    A side with an empty name has no text: it is a language model's source.
    """

    languages: tuple[str, str]
    train: list[ParallelText]
    valid: ParallelText | None
    test: ParallelText | None
    target_kind: type[Subwords] | None = None
    """The second side's vocabulary, if that is not for the options to choose."""


def read_segments(path: Path) -> Iterator[str]:
    """The sentences of WMT's SGML, which is not XML but has each on a `<seg>` line of its own."""
    for line in read_lines(path):
        if segment := _SEGMENT.fullmatch(line):
            yield _ENTITY.sub(lambda entity: html.unescape(entity[0]), segment[1])


def align(first: Iterator[str], second: Iterator[str], names: tuple[str, str]) -> Iterator[Pair]:
    """Pair two sides line by line, and refuse sides of unequal length."""
    for count, (left, right) in enumerate(itertools.zip_longest(first, second)):
        if left is None or right is None:
            counts = [
                count + (line is not None) + sum(1 for _ in rest)
                for line, rest in ((left, first), (right, second))
            ]
            raise InputError(
                f"{names[0]} has {counts[0]:,} lines but {names[1]} has {counts[1]:,}. "
                "The two sides need a line for each other's lines."
            )
        yield normalize(left), normalize(right)


def read_held_out(text: ParallelText, languages: tuple[str, str]) -> list[Pair]:
    """With one side, a blank line is no text. With two it stays, so that lines keep their numbers."""
    pairs = list(text.read() if all(languages) else filter(any, text.read()))
    if not any(map(all if all(languages) else any, pairs)):
        what = "pair of sentences" if all(languages) else "text"
        raise InputError(f"{text.name} holds no {what}. A validation or test set needs at least one.")
    return pairs


def _read_table(path: Path, encoding: str | None) -> Iterator[Pair]:
    for number, line in enumerate(read_lines(path, encoding), 1):
        columns = line.split("\t") if line.strip() else ["", ""]
        if len(columns) != 2:
            raise InputError(
                f"{display_name(path)}, line {number}: found {len(columns) - 1} tabs. A file with both sides "
                "needs one tab between them. For two files, give their common prefix without the language."
            )
        yield normalize(columns[0]), normalize(columns[1])


def _side(prefix: str, language: str) -> Path | None:
    candidates = (Path(f"{prefix}.{language}{suffix}") for suffix in ("", *COMPRESSED_SUFFIXES))
    return next((path for path in candidates if path.exists()), None)


def find_text(path: str, languages: tuple[str, str], encoding: str | None) -> ParallelText:
    """What a user means by PATH: the prefix of a file for each language, or one file with both sides."""
    whole = Path(path)
    first, second = (_side(path, language) for language in languages)
    if first and second:
        names = str(first), str(second)
        return ParallelText(
            whole.name, lambda: align(read_lines(first, encoding), read_lines(second, encoding), names)
        )
    if whole == STDIN or (whole.exists() and not whole.is_dir()):
        return ParallelText(whole.name, lambda: _read_table(whole, encoding))
    missing = [f"{path}.{code}" for code, side in zip(languages, (first, second), strict=True) if not side]
    raise InputError(
        f"Cannot find {' or '.join(missing)}, compressed or not. Give the prefix of two files, such as "
        f"corpus for corpus.{languages[0]} and corpus.{languages[1]}, or one tab-separated file."
    )
