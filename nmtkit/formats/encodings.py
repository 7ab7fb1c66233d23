"""Turning the bytes of a user's file into text. Every reader and every document format does it here."""

import codecs
import itertools
import re
from collections.abc import Iterable, Iterator

import webencodings

from nmtkit.errors import InputError, option

XML_DECLARATION = re.compile(rb"\A\s*<\?xml\s[^>]{0,100}?encoding\s*=\s*[\"']([\w.-]{1,40})")
_UTF32_MARKS = (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)  # the web's standard has no UTF-32


class EncodingError(InputError):
    """A file's bytes are not text in the encoding that applies. The caller adds the file's name."""

    def __init__(self, line: int, problem: str, encoding_to_try: str) -> None:
        self.problem = f"line {line}: {problem}."
        remedy = (
            f"If the file is in another encoding, name that, as in {option('encoding')} {encoding_to_try}."
        )
        super().__init__(f"{self.problem} {remedy}")


def declared_encoding(start: bytes, declaration: re.Pattern[bytes]) -> str | None:
    return found[1].decode() if (found := declaration.search(start)) else None


def _codec_name(label: str) -> str | None:
    try:
        "\n".encode(label)
    except (LookupError, ValueError):
        return None
    return codecs.lookup(label).name


def _is_utf8_beyond_ascii(content: bytes) -> bool:
    """Text in another encoding is almost never valid UTF-8, unless it is ASCII."""
    try:
        return not codecs.getincrementaldecoder("utf-8")().decode(content).isascii()
    except UnicodeError:
        return False


class TextDecoder:
    """Decodes one file. A byte order mark wins, and stays at the start of the text.

    Without one, the encoding is the user's choice, or else what the file declares, or else UTF-8. One choice
    serves all of a command's files, so it does not hold for a file that rightly declares UTF-8.
    """

    def __init__(self, start: bytes, chosen: str | None = None, declared: str | None = None) -> None:
        if chosen and not _codec_name(chosen):
            raise InputError(f"{option('encoding')}: {chosen!r} is not a text encoding that Python knows.")
        declared_name = _codec_name(declared) if declared else None
        # A declaration that can be read as ASCII is not in UTF-16. An editor has converted the file.
        if declared_name and declared_name.startswith("utf"):
            declared = declared_name = "utf-8"
        if declared_name == "utf-8" and _is_utf8_beyond_ascii(start):
            chosen = None
        unmarked = webencodings.Encoding("", codecs.lookup(chosen or declared_name or "utf-8"))
        _, found = webencodings.decode(start[:4], unmarked)
        self.encoding: str = "utf-32" if start.startswith(_UTF32_MARKS) else found.codec_info.name
        self._declared = None
        """The file's own label, if the encoding rests on that alone and is not UTF-8."""
        if found is unmarked and not chosen and declared_name != "utf-8":
            self._declared = declared
        if self._declared and not declared_name:
            raise EncodingError(1, f"it declares the encoding {declared:.40}, which is unknown", "utf-8")
        if self.encoding == "utf-8" and start.count(0) > max(1, len(start) // 4):
            raise EncodingError(1, "full of zero bytes, so it is UTF-16 or it is not text", "utf-16-le")

    def decode(self, chunks: Iterable[bytes]) -> Iterator[str]:
        """The text of each chunk. The text before an invalid byte is given before the error is raised."""
        decoder = codecs.getincrementaldecoder(self.encoding)()
        line = 1
        for chunk in itertools.chain(chunks, [b""]):
            self._check_declaration(chunk)
            try:
                text = decoder.decode(chunk, final=not chunk)
            except UnicodeDecodeError as error:
                good = error.object[: error.start].decode(self.encoding, "replace")
                line += good.count("\n")
                yield good
                byte = f"0x{error.object[error.start]:02x}"
                raise self._invalid(line, f"byte {byte} is not valid {self.encoding}") from None
            except UnicodeError as error:
                raise self._invalid(line, f"not valid {self.encoding}: {error}") from None
            line += text.count("\n")
            yield text

    def _invalid(self, line: int, problem: str) -> EncodingError:
        return EncodingError(line, problem, "cp1252" if self.encoding == "utf-8" else "utf-8")

    def _check_declaration(self, chunk: bytes) -> None:
        """The first chunk that is not ASCII shows whether the declaration is plainly wrong."""
        if self._declared and not chunk.isascii():
            if _is_utf8_beyond_ascii(chunk):
                problem = f"it declares the encoding {self._declared}, but its text looks like UTF-8"
                raise EncodingError(1, problem, "utf-8")
            self._declared = None
