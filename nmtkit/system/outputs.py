"""Protecting people's work: an output replaces a file only if that file is still what nmtkit wrote.

The hash of each output is noted in the user's cache. So an output may be moved or copied, and no hidden file
is left beside it. If the notes are lost, nothing is overwritten.
"""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from nmtkit.errors import InputError, option
from nmtkit.system.files import cache_folder, checksum, write_atomically
from nmtkit.system.log import logger

_HASH_LENGTH = 32  # hexadecimal digits


def _notes_for(digest: str) -> Path:
    """The hashes are spread over 256 files. Raises RuntimeError for a user who has no home folder."""
    return cache_folder() / "written" / digest[:2]


def is_noted(digest: str) -> bool:
    try:
        return digest[:_HASH_LENGTH].encode() in _notes_for(digest).read_bytes()
    except (OSError, RuntimeError):
        return False


def note(digest: str) -> None:
    if is_noted(digest):
        return
    with contextlib.suppress(OSError, RuntimeError):
        _notes_for(digest).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with _notes_for(digest).open("a") as notes:
            notes.write(f"{digest[:_HASH_LENGTH]}\n")


def note_output(path: Path) -> None:
    """Note a file's content as nmtkit's own."""
    note(checksum(path))


def require_replaceable(path: Path, keyword: str = "out") -> None:
    """Refuse a file that somebody else wrote or has edited. An empty one holds nothing to lose."""
    if path.is_file() and path.stat().st_size and not is_noted(checksum(path)):
        raise InputError(
            f"{path} has been edited, or nmtkit did not write it, so it is left alone. "
            f"Choose another {option(keyword)}, or replace it with {option('force')}."
        )


def check_report(path: Path, suffixes: Sequence[str], others: Sequence[Path], *, force: bool) -> None:
    """Refuse an unusable name before the work. `others` are the job's inputs and outputs."""
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise InputError(
            f"{option('report')}: {path} has to be a file whose name ends in {' or '.join(suffixes)}."
        )
    if path.resolve() in map(Path.resolve, others):
        raise InputError(f"{path} is an input or an output. Choose another {option('report')}.")
    if not force:
        require_replaceable(path, "report")


def write_report(path: Path, content: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path.resolve(), content.encode(errors="replace"))
    note_output(path)
    logger.info(f"Wrote {path}")
