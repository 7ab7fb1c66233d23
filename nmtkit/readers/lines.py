"""Reading text files and pipes: decoding, and splitting lines only at LF."""

import codecs
import contextlib
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import TypeVar

from nmtkit.errors import InputError, option
from nmtkit.readers.files import COMPRESSED_SUFFIXES as COMPRESSED_SUFFIXES
from nmtkit.readers.files import STDIN as STDIN
from nmtkit.readers.files import File, read_bytes
from nmtkit.readers.files import display_name as display_name
from nmtkit.readers.files import suffix_of as suffix_of
from nmtkit.system.log import logger

MAX_LINE_CHARACTERS = 1_000_000
MAX_WHOLE_CHARACTERS = 200_000_000

Item = TypeVar("Item")

_XML_ENCODING = re.compile(rb"\A<\?xml [^>]{0,100}?encoding=[\"']([\w.-]{1,40})")
# UTF-32's mark begins with UTF-16's, so it goes first.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}


def read_lines(path: File, encoding: str | None = None) -> Iterator[str]:
    """The lines of a file or a pipe, without their line ends."""
    return itertools.chain.from_iterable(read_blocks(path, encoding))


def read_blocks(path: File, encoding: str | None = None) -> Iterator[list[str]]:
    """The lines in blocks. A block has the lines that could be read without waiting for more input."""
    return split_lines(read_chunks(path, encoding), display_name(path))


def read_chunks(
    path: File, encoding: str | None = None, declaration: re.Pattern[bytes] = _XML_ENCODING
) -> Iterator[str]:
    """The decoded text, in chunks of any length. `declaration` finds where a format names its encoding."""
    name = display_name(path)
    chunks = read_bytes(path)
    start = next(chunks, b"")
    chunks = itertools.chain([start], chunks)
    marked = next((one for mark, one in _BYTE_ORDER_MARKS.items() if start.startswith(mark)), None)
    if not (marked or encoding) and (encoding := _declared_encoding(start, declaration)):
        chunks = _warn_if_utf8(chunks, encoding, name)
    yield from _decode(chunks, marked or _checked_encoding(start, encoding, name), name)


def whole_text(chunks: Iterable[str], name: str) -> str:
    """All the text, for a format that cannot be read as a stream."""
    parts = []
    size = 0
    for chunk in chunks:
        parts.append(chunk)
        size += len(chunk)
        if size > MAX_WHOLE_CHARACTERS:
            raise InputError(
                f"{name} has over {MAX_WHOLE_CHARACTERS:,} characters, which is the limit for its format. "
                "Split it, or save it as JSON Lines."
            )
    return "".join(parts)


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


def _declared_encoding(start: bytes, declaration: re.Pattern[bytes]) -> str | None:
    if declared := declaration.search(start):
        with contextlib.suppress(LookupError, ValueError):
            # An editor that converts UTF-16 to UTF-8 leaves the old declaration, so check it.
            if "<".encode(declared[1].decode()) == b"<":
                return declared[1].decode()
    return None


def _warn_if_utf8(chunks: Iterator[bytes], declared: str, name: str) -> Iterator[bytes]:
    """Pass the chunks on. Text in another encoding is almost never valid UTF-8, unless it is ASCII."""
    if codecs.lookup(declared).name != "utf-8":
        for chunk in chunks:
            with contextlib.suppress(UnicodeError):
                if not codecs.getincrementaldecoder("utf-8")().decode(chunk).isascii():
                    logger.warning(
                        f"{name} declares its encoding as {declared}, but its text looks like UTF-8. "
                        f"If so, it is being garbled: set {option('encoding')} to utf-8."
                    )
            yield chunk
            if not chunk.isascii():
                break
    yield from chunks


def _checked_encoding(start: bytes, wanted: str | None, name: str) -> str:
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


def _decode(chunks: Iterator[bytes], encoding: str, name: str) -> Iterator[str]:
    decoder = codecs.getincrementaldecoder(encoding)()
    line = 1
    for chunk in itertools.chain(chunks, [b""]):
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
