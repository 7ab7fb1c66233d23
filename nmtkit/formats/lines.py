"""Reading text files and pipes: decoding, and splitting lines only at LF."""

import contextlib
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import TypeVar

from nmtkit.errors import InputError
from nmtkit.formats.encodings import XML_DECLARATION, EncodingError, TextDecoder, declared_encoding
from nmtkit.formats.files import File, display_name, read_bytes

MAX_LINE_CHARACTERS = 1_000_000
MAX_WHOLE_CHARACTERS = 200_000_000

Item = TypeVar("Item")


def read_lines(path: File, encoding: str | None = None) -> Iterator[str]:
    """The lines of a file or a pipe, without their line ends."""
    return itertools.chain.from_iterable(read_blocks(path, encoding))


def read_blocks(path: File, encoding: str | None = None) -> Iterator[list[str]]:
    """The lines in blocks. A block has the lines that could be read without waiting for more input."""
    return split_lines(read_chunks(path, encoding), display_name(path))


def read_chunks(
    path: File, encoding: str | None = None, declaration: re.Pattern[bytes] = XML_DECLARATION
) -> Iterator[str]:
    """The decoded text, in chunks of any length. `declaration` finds where a format names its encoding."""
    chunks = read_bytes(path)
    start = next(chunks, b"")
    with naming_file(path):
        decoder = TextDecoder(start, encoding, declared_encoding(start, declaration))
        yield from decoder.decode(itertools.chain([start], chunks))


@contextlib.contextmanager
def naming_file(path: File) -> Iterator[None]:
    try:
        yield
    except EncodingError as error:
        raise InputError(f"{display_name(path)}, {error}") from None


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
