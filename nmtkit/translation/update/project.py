"""`--update` and `--check`: all the outputs of a command, and their state.

Everything is read and compared first, so that bad input is refused before anything is written.
"""

import functools
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from nmtkit import __version__
from nmtkit.errors import DoubtfulError, InputError, option
from nmtkit.formats.document import Document, Source
from nmtkit.formats.registry import FORMATS, kind_of
from nmtkit.languages import is_same_language
from nmtkit.system.files import fingerprint, locked, write_atomically
from nmtkit.system.log import logger, printable
from nmtkit.system.outputs import is_noted, note, note_output
from nmtkit.system.signals import uninterrupted
from nmtkit.system.stdout import print_bytes
from nmtkit.translation.files.documents import read_source
from nmtkit.translation.files.plan import FileTask
from nmtkit.translation.options import TranslateOptions
from nmtkit.translation.update.blocks import BlockMerge
from nmtkit.translation.update.files import FileUpdate, Snapshot, file_hash, layout_of, open_update, reading
from nmtkit.translation.update.merging import Merge
from nmtkit.translation.update.state import FileState, Record, State, state_path
from nmtkit.translation.update.strings import StringMerge

_SECONDS_BETWEEN_SAVES = 20

_Result = tuple[FileUpdate, bytes | None, list[Record]]
"""An update, with its new output, if any, and its records."""


class Target(NamedTuple):
    """The files to keep in one language."""

    languages: tuple[str, str]
    tasks: Sequence[FileTask]
    translate: Callable[[Path, Document, set[int] | None], bytes]
    """It loads the model when it first has something to translate."""


class _Orphan(NamedTuple):
    """An output whose source has been deleted."""

    path: Path
    state: State
    kind: str
    merge: Merge | None
    is_machine_made: bool


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100


def _vanished_files(state: State) -> list[FileState]:
    return [file for output, file in state.files.items() if not (output.exists() or file.source.exists())]


class Project:
    def __init__(
        self, targets: Sequence[Target], sources: Sequence[Path], root: Path, options: TranslateOptions
    ) -> None:
        """A new state is put in `root`."""
        self._options = options
        self._root = _absolute(root)
        self._folders = [_absolute(source) for source in sources if source.is_dir()]
        self._states: dict[Path, State] = {}
        self._state_of = functools.cache(self._find_state)
        self._vanished = functools.cache(_vanished_files)
        self._updates: list[tuple[Target, FileUpdate]] = []
        self._orphans: list[_Orphan] = []
        self._linked: set[Merge] = set()
        """Those that have given a translation to another file, or taken one."""
        self._count = sum(len(target.tasks) for target in targets)
        for target in targets:
            snapshots = [self._snapshot(task, target.languages) for task in target.tasks]
            unsettled = [
                snapshot for snapshot in snapshots if options.check or not is_noted(_identity(snapshot))
            ]
            updates = [self._after_renaming(open_update(snapshot)) for snapshot in unsettled]
            orphans = list(self._find_orphans(target))
            self._follow_moves(updates, orphans)
            self._updates += [(target, update) for update in updates]
            self._orphans += orphans

    def _find_state(self, folder: Path) -> State:
        path = state_path(folder, self._root)
        if path not in self._states:
            self._states[path] = State(path)
        return self._states[path]

    def _snapshot(self, task: FileTask, languages: tuple[str, str]) -> Snapshot:
        assert task.target
        output = _absolute(task.target)
        known = self._state_of(output.parent).files.get(output)
        if known and not is_same_language(known.language, languages[1]):
            raise InputError(f"{task.target} is in {known.language}. Choose another {option('out')}.")
        with reading(task.source):
            source = Source(read_source(task.source), *languages, self._options.encoding)
        content = read_source(output) if output.exists() else None
        return Snapshot(
            task.kind, task.source, task.target, source, content, known.records if known else None
        )

    def _after_renaming(self, update: FileUpdate) -> FileUpdate:
        """People may rename a source and its translation together. The state knows them by the old names."""
        snapshot = update.snapshot
        if snapshot.records is not None or not snapshot.output:
            return update
        own = update.output_hashes
        for file in self._vanished(self._state_of(_absolute(snapshot.output_path).parent)):
            known = {output for record in file.records for output in record.outputs}
            if file.language == snapshot.source.target_language and 2 * len(own & known) > len(own):
                return open_update(snapshot._replace(records=file.records))
        return update

    def _find_orphans(self, target: Target) -> Iterator[_Orphan]:
        # A state may come from anyone, so it can name no file to delete outside the folders of the outputs.
        folders = {
            _absolute(task.target).parents[task.depth].resolve() for task in target.tasks if task.target
        }
        for state in self._states.values():
            for output, file in state.files.items():
                is_ours = file.language == target.languages[1] and any(
                    map(file.source.is_relative_to, self._folders)
                )
                if not is_ours or file.source.exists() or not folders & set(output.resolve().parents):
                    continue
                if any(task.target and _absolute(task.target) == output for task in target.tasks):
                    continue
                kind = kind_of(output.suffix) or "text"
                content = read_source(output) if output.is_file() else b""
                if not content or FORMATS[kind].is_archive:
                    unedited = [(record.outputs, record.by_person) for record in file.records] == [
                        ((file_hash(content),), False)
                    ]
                    yield _Orphan(output, state, kind, None, unedited or not content)
                    continue
                with reading(output):
                    layout = layout_of(
                        kind, Source(b"", *target.languages, self._options.encoding).translated(content)
                    )
                merge = (StringMerge if layout.has_keys else BlockMerge)(
                    layout._replace(units=[]), layout, file.records
                )
                yield _Orphan(output, state, kind, merge, False)

    def _follow_moves(self, updates: Sequence[FileUpdate], orphans: Sequence[_Orphan]) -> None:
        """Text that has moved to another file of its kind takes its translation along."""
        takers = [(update.snapshot.kind, update.merge) for update in updates if update.merge]
        givers: defaultdict[tuple[str, str], dict[Merge, None]] = defaultdict(dict)
        for kind, merge in [*takers, *((orphan.kind, orphan.merge) for orphan in orphans if orphan.merge)]:
            for existing in merge.unused:
                givers[kind, existing.records[0].source][merge] = None
        for kind, taker in takers:
            found = {giver: None for index in taker.missing for giver in givers[kind, taker.hashes[index]]}
            for giver in found:
                if taker.take_moved(giver):
                    self._linked |= {giver, taker}

    def check(self) -> None:
        problems = [
            f"{update.snapshot.output_path}: {found}"
            for _, update in self._updates
            for found in update.problems()
        ]
        problems += [
            f"{os.path.relpath(orphan.path)}: its source is gone."
            for orphan in self._orphans
            if orphan.path.exists()
        ]
        print_bytes("".join(f"{printable(problem)}\n" for problem in problems).encode())
        if problems:
            raise DoubtfulError(f"The translations are not up to date: {len(problems):,} to see to.")
        logger.info(f"All {self._count:,} files are up to date")

    def update(self) -> None:
        for _, update in self._updates if not self._options.force else ():
            update.require_harmless()
        finished: list[_Result] = []
        linked: list[_Result] = []
        last_save = time.monotonic()
        changed = sum(not update.is_current for _, update in self._updates)
        try:
            for target, update in self._updates:
                path = update.snapshot.source_path
                try:
                    result = update.updated(functools.partial(target.translate, path))
                except InputError as error:
                    raise InputError(f"Cannot update {update.snapshot.output_path}: {error}") from None
                # A file that gives a correction away is written only together with the one that takes it.
                (linked if update.merge in self._linked else finished).append((update, *result))
                if time.monotonic() - last_save > _SECONDS_BETWEEN_SAVES:
                    self._save(finished)
                    last_save = time.monotonic()
        except InputError:
            raise
        except BaseException:
            self._save(finished)
            raise
        self._save([*finished, *linked], self._orphans)
        logger.info(f"{changed:,} of {self._count:,} files changed")

    def _save(self, finished: list[_Result], orphans: Sequence[_Orphan] = ()) -> None:
        """Write the outputs and their state, and empty the list."""
        for update, content, _ in finished:
            path = update.snapshot.output_path
            if (
                content is not None
                and (read_source(path) if path.exists() else None) != update.snapshot.output
            ):
                raise InputError(f"{path} has been edited during the update. Run the update again.")
        with uninterrupted():  # so the outputs and their state always agree
            try:
                for update, content, records in finished:
                    self._write(update, content, records)
                for orphan in orphans:
                    self._remove(orphan)
            finally:
                finished.clear()
                for state in self._states.values():
                    if state.files or state.path.exists():
                        state.save()

    def _write(self, update: FileUpdate, content: bytes | None, records: list[Record]) -> None:
        snapshot = update.snapshot
        output = _absolute(snapshot.output_path)
        if content is not None:
            output.parent.mkdir(parents=True, exist_ok=True)
            if content != snapshot.output:
                write_atomically(output.resolve(), content)
            if not any(record.by_person for record in records):
                note_output(output)
            first, *corrections = update.summary()
            logger.info(f"{snapshot.output_path}: {first}")
            for line in corrections:
                logger.info(line)
        records = sorted(records)
        language = snapshot.source.target_language
        self._state_of(output.parent).files[output] = FileState(
            _absolute(snapshot.source_path), language, records
        )
        note(
            _identity(
                snapshot._replace(output=snapshot.output if content is None else content, records=records)
            )
        )

    def _remove(self, orphan: _Orphan) -> None:
        name = os.path.relpath(orphan.path)
        is_machine_made = not orphan.merge.loses_corrections if orphan.merge else orphan.is_machine_made
        if not (is_machine_made or self._options.force):
            logger.warning(
                f"The source of {name} is gone, but it has people's work. "
                f"Delete it, or add {option('force')}."
            )
            return
        if orphan.path.exists():
            orphan.path.unlink()
            logger.info(f"{name}: deleted, because its source is gone")
        del orphan.state.files[orphan.path]


def _identity(snapshot: Snapshot) -> str:
    """An update notes this in the cache, so that the next need not parse an unchanged file."""
    hashes = [file_hash(content or b"") for content in (snapshot.source.content, snapshot.output)]
    records = sorted(snapshot.records or ())
    return fingerprint(
        [
            __version__,
            snapshot.kind,
            str(snapshot.source_path),
            snapshot.source.languages,
            hashes,
            snapshot.output is None,
            records,
        ]
    )


def update_project(
    targets: Sequence[Target], sources: Sequence[Path], root: Path, options: TranslateOptions
) -> None:
    if options.check:
        Project(targets, sources, root, options).check()
        return
    try:
        with locked(state_path(_absolute(root), _absolute(root)), wait=False):
            Project(targets, sources, root, options).update()
    except BlockingIOError:
        raise InputError(f"Another update is at work in {root}.") from None
