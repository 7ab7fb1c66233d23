"""Translating files. Plain text streams through and can be resumed. A document is held in memory."""

import contextlib
import functools
import itertools
import os
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from nmtkit import __version__
from nmtkit.errors import DoubtfulError, InputError, Refused, Stopped, Unavailable, from_os_error, option
from nmtkit.formats.corpus.sgml import is_sgml
from nmtkit.formats.document import Document, Source
from nmtkit.formats.files import STDIN, display_name
from nmtkit.formats.lines import numbered, read_blocks, read_lines
from nmtkit.formats.registry import read_document
from nmtkit.system.files import checksum, fingerprint, locked
from nmtkit.system.log import logger, progress
from nmtkit.system.outputs import note_output, require_replaceable
from nmtkit.system.resumable import ResumableFile
from nmtkit.system.stdout import print_bytes
from nmtkit.text.segment import Context, Segment
from nmtkit.translation.files.documents import read_source, translate_document
from nmtkit.translation.files.plan import FileTask
from nmtkit.translation.options import TranslateOptions
from nmtkit.translation.pipeline import Pipeline
from nmtkit.translation.result import TranslatedSegment, Translation, as_segment, format_translations
from nmtkit.translation.review.doubt import Entry
from nmtkit.translation.review.report import write_review

_SECONDS_PER_BLOCK = 20  # the work that a killed job loses. In shorter blocks, batches would run half empty
_FIRST_BLOCK = 4000  # characters
_LARGEST_BLOCK = 1 << 18
_WITHOUT_EFFECT = {"force", "strict", "input_format", "batch_tokens", "workers", "device", "threads"}

NumberedLines = list[tuple[int, str]]


if TYPE_CHECKING:
    from nmtkit.translation.workers import Workers  # it is slow to import

Runner: TypeAlias = "Pipeline | Workers"


def _warn_about(source: Path, warning: str) -> None:
    logger.warning(warning if source == STDIN else f"{source}, {warning}")


def translate_and_warn(
    runner: Runner, lines: NumberedLines, options: TranslateOptions, source: Path = STDIN
) -> list[list[Translation]]:
    """Translate some lines, and log the warnings about each one's best translation."""
    if not options.markup and any(is_sgml(line, STDIN) for number, line in lines[:2] if number <= 2):
        _warn_about(source, "The input looks like SGML, and not like plain text. `prepare` unpacks it.")
    translations = runner.translate_lines(lines)
    for (number, _), (best, *_) in zip(lines, translations, strict=True):
        for warning in best.warnings:
            _warn_about(source, f"line {number}: {warning}")
    return translations


def require_no_warnings(count: int, options: TranslateOptions) -> None:
    if count and options.strict:
        remain = "1 warning remains" if count == 1 else f"{count:,} warnings remain"
        raise DoubtfulError(f"{remain}, and {option('strict')} is set.")


def _timed_blocks(lines: Iterator[tuple[int, str]]) -> Iterator[NumberedLines]:
    """Blocks that each take the caller about `_SECONDS_PER_BLOCK`, judging by the one before."""
    wanted: float = _FIRST_BLOCK
    block: NumberedLines = []
    size = 0
    for number, line in lines:
        block.append((number, line))
        size += len(line) + 1
        if size >= wanted:
            start = time.monotonic()
            yield block
            seconds = max(time.monotonic() - start, _SECONDS_PER_BLOCK / 4)
            wanted = min(size * _SECONDS_PER_BLOCK / seconds, _LARGEST_BLOCK)
            block = []
            size = 0
    if block:
        yield block


def answers_beside(target: Path) -> Path:
    """Where a slow translator keeps its work until the target is whole."""
    return target.resolve().with_name(f".{target.name}.answers")


class FileJob:
    def __init__(
        self, runner: Runner, options: TranslateOptions, model_identity: Callable[[], object]
    ) -> None:
        self._runner = runner
        self._options = options
        self._model_identity = model_identity
        self._encoding = options.encoding
        self.warnings = 0
        """Those about the current file."""
        self._has_translated = False
        self._entries: list[Entry] = []
        """For the report."""

    def _record(self, path: Path, source: Segment, result: TranslatedSegment) -> None:
        if self._options.report is not None and (result.outputs or result.warnings):
            location = source.context.location if path == STDIN else f"{path}, {source.context.location}"
            self._entries.append(Entry(location, source, result.segment, result.outputs, result.warnings))

    def record_lines(self, path: Path, lines: NumberedLines, found: Sequence[Sequence[Translation]]) -> None:
        for (number, line), (best, *_) in (
            zip(lines, found, strict=True) if self._options.report is not None else ()
        ):
            self._record(path, Segment(line.strip(), context=Context(f"line {number}")), as_segment(best))

    def write_report(self) -> None:
        if self._options.report is not None:
            write_review(self._entries, self._runner.languages, self._options)

    def translate(self, tasks: Sequence[FileTask], *, is_only_file: bool) -> tuple[int, int]:
        """Count the files that fail, and the warnings. Of several files, one that fails is only reported."""
        finished = []
        failures = warnings = 0
        for task in tasks:
            self.warnings = 0
            self._has_translated = False
            try:
                if task.refusal:
                    raise InputError(task.refusal)
                if task.target:
                    finished.append(self._translate_to_file(task, task.target))
                else:
                    self._translate_to_standard_output(task)
                if not self._has_translated and task.source != STDIN:
                    logger.info(f"Nothing was translated in {task.source}")
                warnings += self.warnings
            except InputError as error:
                if is_only_file or isinstance(error, Refused):
                    raise
                logger.error(str(error))
                failures += 1
        for file in finished:
            file.forget()
        return failures, warnings

    def _translate_to_standard_output(self, task: FileTask) -> None:
        if task.kind != "text":
            print_bytes(self._read_and_translate(task))
            return
        # Each block is answered before the next is read, since it may come from a person or a pipe.
        for block in numbered(read_blocks(task.source, self._encoding)):
            print_bytes(self._translate_block(task.source, block))

    def _translate_to_file(self, task: FileTask, target: Path) -> ResumableFile:
        try:
            key = self._key(task)
            with locked(target, wait=False):
                file = ResumableFile(target.resolve(), key)
                self.warnings = file.warnings
                self._has_translated = bool(file.is_finished or file.lines)
                if file.is_finished:
                    logger.info(f"{target} was finished before the job stopped")
                    return file
                if file.replaces_other_work:
                    logger.warning(
                        f"{target} is begun again, because the input, model or options have changed."
                    )
                answers = answers_beside(target)
                with self.saving_progress(answers):
                    if task.kind == "text":
                        self._translate_text(task.source, file)
                    else:
                        file.append(self._read_and_translate(task), 0, self.warnings)
                file.finish(functools.partial(self._before_replacing, target))
                answers.unlink(missing_ok=True)
        except BlockingIOError:
            raise InputError(f"Another job is writing {target}.") from None
        except OSError as error:
            raise from_os_error(error) from None
        logger.info(f"Wrote {target}")
        return file

    @contextlib.contextmanager
    def saving_progress(self, answers: Path) -> Iterator[None]:
        try:
            with self._runner.saving_progress(answers):
                yield
        except Unavailable as error:
            raise Stopped.by(error) from None

    def _before_replacing(self, target: Path, translation: Path) -> None:
        if not self._options.force:
            require_replaceable(target)  # somebody may have edited it while the job ran
        note_output(translation)

    def _key(self, task: FileTask) -> str | None:
        """What the translation depends on. None if that cannot be told, as when it reads a pipe."""
        if task.source == STDIN:
            return None
        task.source.stat()  # a missing file is reported before its output's folder is made
        if self._options.report is not None:  # a report needs every line's figures
            return None
        settings = {name: value for name, value in vars(self._options).items() if name not in _WITHOUT_EFFECT}
        glossary = settings.pop("glossary")
        files = [task.source]
        if isinstance(glossary, str | os.PathLike):
            files.append(Path(glossary))
        elif glossary:
            settings["glossary"] = repr(glossary)
        if memory := settings.pop("memory"):
            files.append(Path(memory))
        model = self._model_identity()
        if model is None or not all(path.is_file() for path in files):
            return None
        return fingerprint([__version__, task.kind, list(map(checksum, files)), model, settings])

    def _translate_block(self, source: Path, block: NumberedLines) -> bytes:
        translations = translate_and_warn(self._runner, block, self._options, source)
        self.record_lines(source, block, translations)
        results = list(zip(block, translations, strict=True))
        self.warnings += sum(len(best.warnings) for _, (best, *_) in results)
        self._has_translated |= any(best.text != line.rstrip() for (_, line), (best, *_) in results)
        lines = (
            line
            for (number, _), found in results
            for line in format_translations(number, found, self._options)
        )
        return "".join(f"{line}\n" for line in lines).encode(errors="replace")

    def _translate_text(self, source: Path, file: ResumableFile) -> None:
        total_lines = None
        total = done = 0  # characters
        if source != STDIN and source.is_file():
            # This first pass also finds any damage, before hours are spent on the lines above it.
            for total_lines, line in enumerate(read_lines(source, self._encoding), 1):
                total += len(line) + 1
                if total_lines <= file.lines:
                    done = total
        if file.lines:
            logger.info(f"Resuming {source} after line {file.lines:,}")
        lines = itertools.islice(enumerate(read_lines(source, self._encoding), 1), file.lines, None)
        of_all = f" of {total_lines:,}" if total_lines else ""
        with progress(display_name(source), total or None, done=done) as update:
            for block in _timed_blocks(lines):
                file.append(self._translate_block(source, block), len(block), self.warnings)
                done += sum(len(line) + 1 for _, line in block)
                update(done, f"{file.lines:,}{of_all} lines")

    def _read_and_translate(self, task: FileTask) -> bytes:
        try:
            source = Source(read_source(task.source), *self._runner.languages, self._encoding)
            document = read_document(task.kind, source)
        except InputError as error:
            raise InputError(f"Cannot read {display_name(task.source)}: {error}") from None
        try:
            return self.translate_document(task.source, document)
        except Refused:
            raise
        except InputError as error:
            raise InputError(f"Cannot translate {display_name(task.source)}: {error}") from None

    def translate_document(self, path: Path, document: Document, wanted: set[int] | None = None) -> bytes:
        def translate(segments: list[tuple[int, Segment]]) -> list[TranslatedSegment]:
            results = self._runner.translate_segments(segments)
            self.warnings += sum(len(result.warnings) for result in results)
            self._has_translated |= any(result.outputs for result in results)
            return results

        with progress(display_name(path), 100) as update:
            return translate_document(
                document,
                translate,
                warn=functools.partial(_warn_about, path),
                report=lambda share: update(100 * share, f"{len(document.segments):,} segments"),
                wanted=wanted,
                record=functools.partial(self._record, path),
            )
