"""The text that a run has a model translate, for distilling, rehearsal or back-translation."""

import random
from collections.abc import Iterator, Sequence
from pathlib import Path

from nmtkit.data.pairs import find_text
from nmtkit.errors import InputError
from nmtkit.formats.lines import read_lines
from nmtkit.system.compression import COMPRESSED_SUFFIXES
from nmtkit.system.unicode import normalize

_BILINGUAL_SUFFIXES = (".csv", ".json", ".jsonl", ".parquet", ".tmx", ".tsv", ".xliff", ".xlf", ".xlsx")
_MOST_CHARACTERS = 1000  # a longer line would be too long to train on
FEWEST_LINES = 20


def _lines(path: Path, languages: tuple[str, str]) -> Iterator[str]:
    """The lines of plain text, or the sources of a bilingual file."""
    name = Path(path.stem) if path.suffix.lower() in COMPRESSED_SUFFIXES else path
    if name.suffix.lower() in _BILINGUAL_SUFFIXES:
        return (source for source, _ in find_text(str(path), languages, None).read())
    return read_lines(path)


def read_sources(
    paths: Sequence[Path], languages: tuple[str, str], excluded: set[str], name: str
) -> list[str]:
    """The distinct lines in a seeded order, so that any number from the start is a fair sample.

    `name` is the option that gave the paths.
    """
    distinct = dict.fromkeys(normalize(line) for path in paths for line in _lines(path, languages))
    lines = [line for line in distinct if 0 < len(line) <= _MOST_CHARACTERS and line not in excluded]
    if len(lines) < FEWEST_LINES:
        raise InputError(
            f"{name}: there are {len(lines)} different lines of up to {_MOST_CHARACTERS:,} "
            "characters. Give many thousands, with a sentence on each."
        )
    random.Random(0).shuffle(lines)
    return lines
