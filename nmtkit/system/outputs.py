"""Protecting people's work: an output replaces a file only if that file is still what nmtkit wrote.

The hash of each output is noted in the user's cache. So an output may be moved or copied, and no hidden file
is left beside it. If the notes are lost, nothing is overwritten.
"""

import contextlib
from pathlib import Path

from nmtkit.errors import InputError, option
from nmtkit.system.files import cache_folder, checksum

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


def require_replaceable(path: Path) -> None:
    """Refuse a file that somebody else wrote or has edited. An empty one holds nothing to lose."""
    if path.is_file() and path.stat().st_size and not is_noted(checksum(path)):
        raise InputError(
            f"{path} has been edited, or nmtkit did not write it, so it is left alone. "
            f"Choose another {option('out')}, or replace it with {option('force')}."
        )
