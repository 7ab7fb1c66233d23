"""The bytes of a file, a pipe or a member of a zip archive, unpacked within a limit."""

import contextlib
import io
import re
import sys
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, cast

from nmtkit.errors import InputError
from nmtkit.system.compression import COMPRESSED_SUFFIXES

STDIN = Path("-")
ZIP_SIGNATURE = b"PK\x03\x04"
PARQUET_SIGNATURE = b"PAR1\x15"

MAX_COMPRESSION_RATIO = 200
ALWAYS_ALLOWED_BYTES = 100 << 20
"""A file may unpack to this size, whatever its ratio."""

_READ_SIZE = 1 << 18
_LOOK_AHEAD_AFTER_BYTES = 4 << 20
_COMPRESSION = re.compile(
    rb"(?P<gz>\x1f\x8b)|(?P<xz>\xfd7zXZ\x00)|(?P<bz2>BZh[1-9](?:1AY&SY|\x17rE8P\x90))|(?P<zst>\x28\xb5\x2f\xfd)"
)
_NOT_TEXT = {
    ZIP_SIGNATURE: "a zip archive or a spreadsheet",
    PARQUET_SIGNATURE: "a Parquet file",
    b"\xd0\xcf\x11\xe0": "an old Office document, or one with a password",
    rb"%PDF-\d\.\d *[\r\n%]": "a PDF file",
    b"\x89PNG|\xff\xd8\xff": "an image",
}
"""By a regular expression for the start of the file."""


@dataclass(frozen=True)
class Member:
    """A file in a zip archive. It is read from there, and never written to disk."""

    archive: Path
    path: str
    packed_size: int

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name

    def __str__(self) -> str:
        return f"{self.archive}/{self.path}"


File = Path | Member


def display_name(file: File) -> str:
    return "standard input" if file == STDIN else str(file)


def suffix_of(file: File) -> str:
    """A file's last suffix in lower case, ignoring those of compression, such as .gz."""
    suffixes = PurePosixPath(file.name.lower()).suffixes
    return next((suffix for suffix in reversed(suffixes) if suffix not in COMPRESSED_SUFFIXES), "")


def packed_size(file: File) -> int | None:
    """The bytes that a file takes on disk. None for a pipe."""
    if isinstance(file, Member):
        return file.packed_size
    return file.stat().st_size if file != STDIN and file.is_file() else None


def check_expansion(name: str, packed: int, unpacked: int) -> None:
    """Refuse a decompression bomb."""
    if unpacked > max(ALWAYS_ALLOWED_BYTES, MAX_COMPRESSION_RATIO * packed):
        raise InputError(
            f"{name} unpacks to over {ALWAYS_ALLOWED_BYTES >> 20} MiB at a ratio of more than "
            f"{MAX_COMPRESSION_RATIO} to 1, which is the limit. If you trust it, unpack it yourself."
        )


@contextlib.contextmanager
def naming_damage(name: str) -> Iterator[None]:
    """Report a library's failure to read a file. Each library has several error types of its own."""
    try:
        yield
    except (InputError, MemoryError, ImportError):
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or f"it is damaged or cut short ({error!s:.200})"
        raise InputError(f"Cannot read {name}: {cause}.") from None


@contextlib.contextmanager
def open_binary(file: File) -> Iterator[io.BufferedReader]:
    if isinstance(file, Member):
        with zipfile.ZipFile(file.archive) as archive, archive.open(file.path) as stream:
            yield cast(io.BufferedReader, stream)
    elif file != STDIN:
        with file.open("rb") as stream:
            yield stream
    elif sys.stdin is None:
        raise InputError("Cannot read standard input: it is closed.")
    else:
        yield cast(io.BufferedReader, sys.stdin.buffer)


def has_signature(file: File, signature: bytes) -> bool:
    """Whether a file starts with these bytes. A pipe is left unread."""
    if packed_size(file) is None:
        return False
    with naming_damage(str(file)), open_binary(file) as stream:
        return stream.read(len(signature)) == signature


def list_zip(file: File) -> list[zipfile.ZipInfo]:
    """The files in a zip archive, once it is known to be within the limits."""
    try:
        with open_binary(file) as stream, zipfile.ZipFile(stream) as archive:
            entries = [entry for entry in archive.infolist() if not entry.filename.endswith("/")]
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise InputError(f"{file} is a damaged zip archive or spreadsheet: {error!s:.200}.") from None
    check_expansion(str(file), packed_size(file) or 0, sum(entry.file_size for entry in entries))
    for entry in entries:
        if entry.flag_bits & 1:
            raise InputError(f"{file} has a password. Unpack it yourself.")
        # With other methods, zipfile does not bound the memory that one read takes.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError(f"{file} is not compressed with zip's usual method. Unpack it yourself.")
    return entries


def read_bytes(file: File) -> Iterator[bytes]:
    """The bytes of a text file, compressed or not, in chunks of any length."""
    name = display_name(file)
    with naming_damage(name), open_binary(file) as raw:
        start = raw.peek(10)
        if kind := next((kind for mark, kind in _NOT_TEXT.items() if re.match(mark, start)), None):
            raise InputError(f"{name} is {kind}, and not text. Unpack it, or save its text as plain text.")
        if found := _COMPRESSION.match(start):
            chunks = _decompress(raw, str(found.lastgroup))
            size = packed_size(file)
            yield from chunks if size is None else _within_limit(chunks, file, size, str(found.lastgroup))
        else:
            yield from _chunks(raw, is_pipe=not raw.seekable())


def _chunks(stream: io.BufferedIOBase, *, is_pipe: bool) -> Iterator[bytes]:
    # A pipe's bytes are handed over at once, without waiting for more.
    read = stream.read1 if is_pipe else stream.read
    return iter(lambda: read(_READ_SIZE), b"")


def _decompress(raw: io.BufferedIOBase, compression: Any) -> Iterator[bytes]:
    from xopen import xopen

    with xopen(cast(Any, raw), "rb", format=compression, threads=0) as stream:
        yield from _chunks(cast(io.BufferedIOBase, stream), is_pipe=not raw.seekable())


def _within_limit(chunks: Iterator[bytes], file: File, size: int, compression: str) -> Iterator[bytes]:
    unpacked = 0
    for chunk in chunks:
        if unpacked <= _LOOK_AHEAD_AFTER_BYTES < unpacked + len(chunk):
            _look_ahead_for_bomb(file, compression)
        unpacked += len(chunk)
        check_expansion(str(file), size, unpacked)
        yield chunk


def _look_ahead_for_bomb(file: File, compression: str) -> None:
    """Unpack a large file's start without parsing it, which finds a bomb far sooner than reading does."""
    with open_binary(file) as raw:
        start = raw.read(ALWAYS_ALLOWED_BYTES // MAX_COMPRESSION_RATIO)
    unpacked = 0
    with contextlib.suppress(EOFError):
        for chunk in _decompress(io.BytesIO(start), compression):
            unpacked += len(chunk)
            check_expansion(str(file), len(start), unpacked)
