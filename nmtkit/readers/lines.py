"""Reading text files and pipes: decompressing, decoding, and splitting lines only at LF."""

import bz2
import codecs
import contextlib
import gzip
import io
import itertools
import lzma
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar, cast

from nmtkit.errors import InputError, option

MAX_LINE_CHARACTERS = 1_000_000
COMPRESSED_SUFFIXES = (".gz", ".xz", ".bz2")
STDIN = Path("-")

Item = TypeVar("Item")

_READ_SIZE = 1 << 18
_XML_ENCODING = re.compile(rb"<\?xml [^>]{0,100}?encoding=[\"']([\w.-]{1,40})")
# UTF-32's mark begins with UTF-16's, so it goes first.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or a spreadsheet",
    b"\xd0\xcf\x11\xe0": "an old Office document",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"PAR1\x15": "a Parquet file",
    b"%PDF-1.": "a PDF",
    b"{\\rtf1": "rich text",
}


def display_name(path: Path) -> str:
    return "standard input" if path == STDIN else str(path)


def read_lines(path: Path, encoding: str | None = None) -> Iterator[str]:
    """The lines of a file or a pipe, without their line ends."""
    return itertools.chain.from_iterable(read_blocks(path, encoding))


def read_blocks(path: Path, encoding: str | None = None) -> Iterator[list[str]]:
    """The lines in blocks. A block has the lines that could be read without waiting for more input."""
    return split_lines(read_chunks(path, encoding), display_name(path))


def read_chunks(path: Path, encoding: str | None = None) -> Iterator[str]:
    """The decoded text, in chunks of any length."""
    name = display_name(path)
    try:
        yield from _decode(_read_bytes(path), encoding, name)
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        cause = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
        raise InputError(f"Cannot read {name}: {cause}.") from None


def peek(chunks: Iterator[str]) -> tuple[str, Iterator[str]]:
    """The start of the text after any white space, and an iterator that still gives all the chunks."""
    start = ""
    while len(start) < 4096 and (chunk := next(chunks, None)) is not None:
        start += chunk
    return start.lstrip("\ufeff \t\r\n")[:4096], itertools.chain([start], chunks)


def lines_of(chunks: Iterable[str], name: str) -> Iterator[str]:
    return itertools.chain.from_iterable(split_lines(chunks, name))


def split_lines(chunks: Iterable[str], name: str) -> Iterator[list[str]]:
    rest = ""
    count = 0
    for text in chunks:
        # Files joined by `cat` carry a byte order mark at the start of each part.
        *lines, rest = (line.removeprefix("\ufeff") for line in (rest + text).split("\n"))
        if len(lines[0] if lines else rest) > MAX_LINE_CHARACTERS:
            _refuse_cr_line_ends(rest if count == 0 and not lines else "", name)
            raise InputError(
                f"{name}, line {count + 1}: longer than {MAX_LINE_CHARACTERS:,} characters. "
                "The text should have one sentence a line."
            )
        if lines:
            count += len(lines)
            yield [line.removesuffix("\r") for line in lines]
    if rest:
        _refuse_cr_line_ends(rest if count == 0 else "", name)
        yield [rest.removesuffix("\r")]


def suffix_of(path: Path) -> str:
    """A path's last suffix in lower case, ignoring those of compression, such as .gz."""
    return ["", *(one for one in map(str.lower, path.suffixes) if one not in COMPRESSED_SUFFIXES)][-1]


def numbered(blocks: Iterable[list[Item]]) -> Iterator[list[tuple[int, Item]]]:
    count = 0
    for block in blocks:
        yield list(enumerate(block, count + 1))
        count += len(block)


def _refuse_cr_line_ends(only_line: str, name: str) -> None:
    if "\r" in only_line.strip():
        raise InputError(
            f"{name}, line 1: the lines seem to end in CR alone, as on classic Mac OS. "
            "Convert them with: tr '\\r' '\\n'"
        )


def _read_bytes(path: Path) -> Iterator[bytes]:
    if path == STDIN and sys.stdin is None:
        raise InputError("Cannot read standard input: it is closed.")
    with contextlib.ExitStack() as stack:
        raw = (
            cast(io.BufferedReader, sys.stdin.buffer)
            if path == STDIN
            else stack.enter_context(path.open("rb"))
        )
        magic = raw.peek(10)
        stream: io.BufferedIOBase = raw
        if magic.startswith(b"\x1f\x8b"):
            stream = stack.enter_context(gzip.GzipFile(fileobj=raw))
        elif magic.startswith(b"\xfd7zXZ\x00"):
            stream = stack.enter_context(lzma.LZMAFile(raw))
        elif re.match(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)", magic):
            stream = stack.enter_context(bz2.BZ2File(raw))
        elif kind := next((kind for mark, kind in _NOT_TEXT.items() if magic.startswith(mark)), None):
            raise InputError(f"{display_name(path)} is {kind}. Unpack it, or save it as text.")
        # `peek` may have buffered a little. Hand over a pipe's bytes at once, without waiting for more.
        read = stream.read if raw.seekable() else stream.read1
        yield from iter(lambda: read(_READ_SIZE), b"")


def _choose_encoding(start: bytes, wanted: str | None, name: str) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if start.startswith(mark):
            return encoding
    if start[257:263] in (b"ustar\0", b"ustar "):
        raise InputError(f"{name} is a tar archive. Unpack it.")
    if wanted is None and (declared := _XML_ENCODING.match(start)):
        with contextlib.suppress(LookupError, ValueError):
            # An editor that converts UTF-16 to UTF-8 leaves the old declaration, so check it.
            if "<".encode(declared[1].decode()) == b"<":
                return declared[1].decode()
    if wanted is None:
        if start.count(0) > max(1, len(start) // 4):
            raise InputError(
                f"{name}, line 1: full of zero bytes. If it is text, it is probably UTF-16: "
                f"try {option('encoding')} utf-16-le."
            )
        return "utf-8"
    try:
        "\n".encode(wanted)
    except (LookupError, ValueError):
        raise InputError(
            f"{option('encoding')}: {wanted!r} is not a text encoding that Python knows."
        ) from None
    return wanted


def _decode(chunks: Iterator[bytes], wanted: str | None, name: str) -> Iterator[str]:
    start = next(chunks, b"")
    encoding = _choose_encoding(start, wanted, name)
    decoder = codecs.getincrementaldecoder(encoding)()
    line = 1
    for chunk in itertools.chain([start], chunks, [b""]):
        try:
            text = decoder.decode(chunk, final=not chunk)
        except UnicodeDecodeError as error:
            good = error.object[: error.start].decode(encoding, "replace")
            line += good.count("\n")
            yield good
            raise InputError(
                f"{name}, line {line}: byte 0x{error.object[error.start]:02x} is not valid {encoding}. "
                "The file is damaged or in another encoding; "
                f"for Windows-1252, try {option('encoding')} cp1252."
            ) from None
        except UnicodeError as error:
            raise InputError(f"{name}, line {line}: not valid {encoding}: {error}.") from None
        line += text.count("\n")
        yield text
