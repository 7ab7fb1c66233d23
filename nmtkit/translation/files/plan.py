"""Which files a job translates, of what kind each is, and where its translation goes."""

import os
import sys
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from nmtkit.errors import InputError, option, suggest
from nmtkit.formats.files import STDIN, suffix_of
from nmtkit.formats.registry import FORMATS, kind_of
from nmtkit.formats.unsupported import unsupported_format, unsupported_suffix
from nmtkit.system.outputs import require_replaceable
from nmtkit.translation.options import DEFAULTS, PLAIN_TEXT_OPTIONS, TranslateOptions


class FileTask(NamedTuple):
    source: Path
    kind: str
    target: Path | None
    """None stands for standard output."""
    refusal: str | None = None
    """Why the source cannot be translated, if it cannot."""
    depth: int = 0
    """How many folders lie between the source and the one that was named."""


def _identity(path: Path) -> tuple[int, int] | None:
    """What is the same under all of a file's names. None if there is no such file."""
    try:
        status = os.fstat(0) if path == STDIN else path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _name_in_folder(source: Path) -> Path:
    if source == STDIN:
        raise InputError(f"Standard input has no name. Give {option('out')} the name of a file.")
    # A template that has been translated is a catalogue.
    return source.with_suffix(".po") if source.suffix.lower() == ".pot" else source


def is_folder(out: str, sources: Sequence[Path]) -> bool:
    """Whether `out` names a folder for the outputs, and not the one output."""
    return len(sources) > 1 or any(map(Path.is_dir, [*sources, Path(out)])) or out.endswith(os.sep)


def _targets(names: Sequence[Path], sources: Sequence[Path], out: str | None) -> Sequence[Path | None]:
    """`names` are those that the files have in a folder of outputs."""
    if out is None or out == "-":
        if len(sources) > 1 or sources[0].is_dir():
            raise InputError(f"There are several files, so name a folder for them with {option('out')}.")
        return [None]
    if not out:
        raise InputError(f"{option('out')} is empty.")
    path = Path(out)
    if not is_folder(out, sources):
        return [path]
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file, but {option('out')} has to be a folder here.")
    return [path / _name_in_folder(name) for name in names]


def check_targets(tasks: Sequence[FileTask], also_read: Sequence[Path], *, force: bool) -> None:
    """Refuse outputs that would destroy something. Not even `force` replaces an input, or `also_read`."""
    inputs = {_identity(path) for path in (*(task.source for task in tasks), *also_read)} - {None}
    sources_by_target: dict[Path, Path] = {}
    for source, _, target, *_ in tasks:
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
    for task in tasks:
        if task.target and not (force or task.refusal):
            require_replaceable(task.target)


def _refusal(source: Path) -> str | None:
    try:
        found = unsupported_format(source)
    except InputError as error:
        return str(error)
    if found is None:
        return None
    as_lines = f" To translate it line by line, add {option('input_format')} text." if found.is_text else ""
    return f"{source} is {found.name}, which nmtkit does not translate. {found.remedy}.{as_lines}"


def _check_output_name(task: FileTask, text_suffixes: Collection[str], is_kind_given: bool) -> None:
    """Refuse an output whose name promises another format than it will have."""
    suffix = suffix_of(task.target) if task.target else ""
    kind = kind_of(suffix)
    unsupported = unsupported_suffix(suffix)
    if not (kind or unsupported) or kind == task.kind or suffix == suffix_of(task.source):
        return
    is_binary = (kind and FORMATS[kind].is_archive) or (unsupported and not unsupported.is_text)
    if task.kind == "text" and not is_binary and (is_kind_given or suffix in text_suffixes):
        return
    remedy = f"End the name in {FORMATS[task.kind].suffixes[0]}"
    if task.kind == "text" and kind:
        remedy += f", or add {option('input_format')} {kind} if that is what the input is"
    raise InputError(
        f"{task.target} would hold {task.kind}, and not what {suffix} stands for. "
        f"A translation has the format of its source. {remedy}."
    )


def _check_document(task: FileTask, options: TranslateOptions) -> None:
    for name in PLAIN_TEXT_OPTIONS:
        if getattr(options, name) != getattr(DEFAULTS, name):
            raise InputError(
                f"{option(name)} is for plain text, but {task.source} is read as {task.kind}. "
                f"To translate it line by line, add {option('input_format')} text."
            )
    if FORMATS[task.kind].is_archive and task.target is None and sys.stdout and sys.stdout.isatty():
        raise InputError(
            f"A {task.kind.upper()} file cannot be shown in a terminal. Name the output with {option('out')}."
        )


def plan_files(
    sources: Sequence[Path],
    contents: Mapping[Path, Sequence[Path]],
    out: str | None,
    options: TranslateOptions,
) -> list[FileTask]:
    """`contents` has the files of each folder. A named file with an unknown extension is plain text."""
    input_format = options.input_format
    kind = input_format and (kind_of(f".{input_format.lstrip('.')}") or input_format.lower())
    if kind is not None and kind not in FORMATS:
        raise InputError(f"{option('input_format')}: there is no {input_format!r}. {suggest(kind, FORMATS)}")
    files: dict[Path, Path] = {}
    for source in sources:
        if source in contents:
            files |= {file: file.relative_to(source) for file in contents[source]}
        else:
            files[source] = Path(source.name)
    tasks = [
        FileTask(
            file,
            kind or kind_of(suffix_of(file)) or "text",
            target,
            None if kind else _refusal(file),
            len(name.parents) - 1,
        )
        for (file, name), target in zip(
            files.items(), _targets(list(files.values()), sources, out), strict=True
        )
    ]
    if len(tasks) == 1 and tasks[0].refusal:
        raise InputError(tasks[0].refusal)
    text_suffixes = [".jsonl", ".ndjson", ".json"] if options.format == "jsonl" else [".tsv"]
    if options.markup:
        text_suffixes += [".html", ".htm", ".xml"]
    for task in tasks:
        _check_output_name(task, text_suffixes, is_kind_given=bool(kind))
        if task.kind != "text":
            _check_document(task, options)
    return tasks
