"""All that one command asks for: its files and folders, in each of its target languages."""

import contextlib
import dataclasses
import functools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from nmtkit.errors import InputError, option
from nmtkit.formats.document import Document
from nmtkit.formats.files import STDIN
from nmtkit.languages import is_two_letter_code, split_pair, split_targets, standard_tag
from nmtkit.system.log import logger
from nmtkit.translation.files.folders import files_in
from nmtkit.translation.files.job import FileJob, answers_beside, require_no_warnings
from nmtkit.translation.files.plan import FileTask, check_targets, is_folder, plan_files
from nmtkit.translation.options import DEFAULTS, PLAIN_TEXT_OPTIONS, TranslateOptions
from nmtkit.translation.review.report import require_writable

_LANGUAGE = "{lang}"


class Backend(Protocol):
    """What a command needs of a `Translator`. Only `job` loads weights."""

    def direction(self, options: TranslateOptions) -> tuple[str, str]: ...
    def files(self, options: TranslateOptions) -> Sequence[Path]: ...
    def job(self, options: TranslateOptions) -> contextlib.AbstractContextManager[FileJob]: ...


class _Direction(NamedTuple):
    options: TranslateOptions
    out: str | None


def _labels(backend: Backend, options: TranslateOptions) -> tuple[str, str]:
    """The two languages as the user has typed them. The model is asked only if they have not."""
    readings = split_pair(options.langs or "")
    return readings[0] if readings else backend.direction(options)


def _tags(backend: Backend, options: TranslateOptions) -> tuple[str, str]:
    source, target = _labels(backend, options)
    return standard_tag(source), standard_tag(target)


def _directions(backend: Backend, out: str | None, options: TranslateOptions) -> list[_Direction]:
    each = [options.override(langs=pair) for pair in split_targets(options.langs or "")] or [options]
    report = os.fspath(options.report or "")
    if _LANGUAGE in report:
        each = [own.override(report=report.replace(_LANGUAGE, _labels(backend, own)[1])) for own in each]
    elif report and len(each) > 1:
        raise InputError(f"There are several targets, so {option('report')} needs {_LANGUAGE} in it.")
    if out and _LANGUAGE in out:
        return [_Direction(own, out.replace(_LANGUAGE, _labels(backend, own)[1])) for own in each]
    if len(each) > 1:
        raise InputError(f"There are several targets, so {option('out')} needs {_LANGUAGE} in it.")
    return [_Direction(each[0], out)]


def _with_usable_memory(backend: Backend, directions: list[_Direction]) -> list[_Direction]:
    """Of several targets, a memory may lack some."""
    options = directions[0].options
    if options.memory is None or options.check or len(directions) == 1:
        return directions
    from nmtkit.translation.memory.index import covered_pairs

    pairs = [_tags(backend, direction.options) for direction in directions]
    covered = covered_pairs(options.memory, pairs, options.encoding)
    return [
        _Direction(own if pair in covered else dataclasses.replace(own, memory=None), out)
        for (own, out), pair in zip(directions, pairs, strict=True)
    ]


def translate_files(
    backend: Backend, paths: Sequence[Path], out: str | None, options: TranslateOptions
) -> None:
    """Anything that is refused is refused before a model is loaded."""
    sources = list(dict.fromkeys(paths)) or [STDIN]
    directions = _directions(backend, out, options)
    directions = _with_usable_memory(backend, directions)
    outputs = [Path(direction.out) for direction in directions if direction.out]
    outputs += _other_languages(out or "", sources)
    contents = {source: files_in(source, outputs) for source in sources if source.is_dir()}
    plans = [(own, plan_files(sources, contents, own_out, own)) for own, own_out in directions]
    tasks = [task for _, own_tasks in plans for task in own_tasks]
    also_read = [
        Path(path) for path in (options.glossary, options.memory) if isinstance(path, str | os.PathLike)
    ]
    for own, _ in plans:
        require_writable(
            own, [*also_read, *(path for task in tasks for path in (task.source, task.target) if path)]
        )
    if options.update or options.check:
        _require_updatable(tasks, options)
        check_targets(tasks, also_read, force=True)
        _update(backend, plans, sources, _root(str(out), sources), options)
        return
    check_targets(
        tasks, [*also_read, *(path for own, _ in plans for path in backend.files(own))], force=options.force
    )
    for own, _ in plans:
        backend.direction(own)
    counts = []
    for own, own_tasks in plans:
        with backend.job(own) as job:
            counts.append(job.translate(own_tasks, is_only_file=len(tasks) == 1))
            job.write_report()
    failures, warnings = map(sum, zip(*counts, strict=True))
    if failures:
        raise InputError(f"{failures:,} of the {len(tasks):,} files could not be translated.")
    require_no_warnings(warnings, options)


def _other_languages(out: str, sources: Sequence[Path]) -> Iterator[Path]:
    """With `docs --out docs/{lang}`, the folder `docs/fr` is no source, even in a run that leaves it out."""
    if _LANGUAGE not in out:
        return
    root = _root(out, sources)
    if not any(root.resolve().is_relative_to(source.resolve()) for source in sources):
        return
    name = re.escape(Path(out).relative_to(root).parts[0])
    pattern = name.replace(re.escape(_LANGUAGE), r"([a-z]{2})(?:[-_][A-Z]\w+)*")
    for folder in sorted(root.glob("*/")):
        if (found := re.fullmatch(pattern, folder.name)) and is_two_letter_code(found[1]):
            logger.info(f"{folder} is taken for a translation, and not for a source")
            yield folder


def _require_updatable(tasks: Sequence[FileTask], options: TranslateOptions) -> None:
    flag = option("check" if options.check else "update")
    for name in (*PLAIN_TEXT_OPTIONS, *(["report"] if options.check else [])):
        if getattr(options, name) != getattr(DEFAULTS, name):
            raise InputError(f"{option(name)} cannot be used with {flag}.")
    for task in tasks:
        if task.refusal:
            raise InputError(task.refusal)
        if task.target is None or task.source == STDIN:
            raise InputError(
                f"{flag} needs files or folders to read, and their translations as {option('out')}."
            )


def _root(out: str, sources: Sequence[Path]) -> Path:
    """The folder that holds the outputs in all languages."""
    if _LANGUAGE in out:
        return Path(out.partition(_LANGUAGE)[0] + "name").parent
    return Path(out) if is_folder(out, sources) else Path(out).parent


def _update(
    backend: Backend,
    plans: Sequence[tuple[TranslateOptions, Sequence[FileTask]]],
    sources: Sequence[Path],
    root: Path,
    options: TranslateOptions,
) -> None:
    from nmtkit.translation.update.project import Target, update_project

    answers = answers_beside(root / "nmtkit")
    jobs: dict[str | None, FileJob] = {}
    with contextlib.ExitStack() as stack:

        def translate(
            own: TranslateOptions, path: Path, document: Document, wanted: set[int] | None
        ) -> bytes:
            if wanted == set():
                return document.write(document.segments)
            if own.langs not in jobs:
                stack.close()  # the languages come one after another
                jobs[own.langs] = stack.enter_context(backend.job(own))
                root.mkdir(parents=True, exist_ok=True)
                stack.enter_context(jobs[own.langs].saving_progress(answers))
            return jobs[own.langs].translate_document(path, document, wanted)

        targets = [
            Target(_tags(backend, own), tasks, functools.partial(translate, own)) for own, tasks in plans
        ]
        update_project(targets, sources, root, options)
    for job in jobs.values():
        job.write_report()
    if jobs:
        answers.unlink(missing_ok=True)
    require_no_warnings(sum(job.warnings for job in jobs.values()), options)
