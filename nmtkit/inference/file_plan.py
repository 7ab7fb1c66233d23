"""Which files a job translates, of what kind each is, and where its translation goes."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from nmtkit.documents.formats import FORMATS, kind_of
from nmtkit.errors import InputError, option, suggest
from nmtkit.readers.lines import STDIN, suffix_of


class FileTask(NamedTuple):
    source: Path
    kind: str
    target: Path | None
    """None stands for standard output."""


def _identity(path: Path) -> tuple[int, int] | None:
    """What is the same under all of a file's names. None if there is no such file."""
    try:
        status = os.fstat(0) if path == STDIN else path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _name_in_folder(source: Path) -> str:
    if source == STDIN:
        raise InputError(f"Standard input has no name. Give {option('out')} the name of a file.")
    # A template that has been translated is a catalogue.
    return source.with_suffix(".po").name if source.suffix.lower() == ".pot" else source.name


def _targets(sources: Sequence[Path], out: str | None) -> Sequence[Path | None]:
    if out is None or out == "-":
        if len(sources) > 1:
            raise InputError(f"There are several files, so name a folder for them with {option('out')}.")
        return [None]
    if not out:
        raise InputError(f"{option('out')} is empty.")
    path = Path(out)
    if len(sources) == 1 and not (path.is_dir() or out.endswith(os.sep)):
        return [path]
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file, but {option('out')} has to be a folder here.")
    return [path / _name_in_folder(source) for source in sources]


def _check_targets(tasks: Sequence[FileTask], also_read: Sequence[Path]) -> None:
    inputs = {_identity(path) for path in (*(task.source for task in tasks), *also_read)} - {None}
    sources_by_target: dict[Path, Path] = {}
    for source, _, target in tasks:
        if target is None:
            continue
        if _identity(target) in inputs:
            raise InputError(
                f"{target} is an input, so it is not overwritten. Choose another {option('out')}."
            )
        if target.exists() and not target.is_file():
            raise InputError(
                f"{target} is not an ordinary file. Choose another {option('out')}, or give none."
            )
        other = sources_by_target.setdefault(target, source)
        if other != source:
            raise InputError(f"{other} and {source} would both become {target}. Translate them separately.")


def plan_files(
    sources: Sequence[Path], out: str | None, input_format: str | None, also_read: Sequence[Path]
) -> list[FileTask]:
    """A file with an unknown extension is plain text. No output may be one of the files `also_read`."""
    kind = input_format and (kind_of(f".{input_format.lstrip('.')}") or input_format.lower())
    if kind is not None and kind not in FORMATS:
        raise InputError(f"{option('input_format')}: there is no {input_format!r}. {suggest(kind, FORMATS)}")
    sources = list(dict.fromkeys(sources)) or [STDIN]
    tasks = [
        FileTask(source, kind or kind_of(suffix_of(source)) or "text", target)
        for source, target in zip(sources, _targets(sources, out), strict=True)
    ]
    _check_targets(tasks, also_read)
    return tasks
