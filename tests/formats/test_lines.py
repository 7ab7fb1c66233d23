import bz2
import gzip
import lzma
from pathlib import Path

import pytest
import xopen
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nmtkit.errors import InputError
from nmtkit.formats import files
from nmtkit.formats.lines import read_lines

CLEAN = "Grüße\n\naus Köln\n"


def read(content, encoding=None):
    Path("text").write_bytes(content)
    return list(read_lines(Path("text"), encoding))


@pytest.mark.parametrize("inner", ["\r", "\u2028", "\u2029", "\x85", "\f", "\v", "\x1c"])
def test_only_lf_ends_a_line(inner):
    assert read(f"a{inner}b\nc\n".encode()) == [f"a{inner}b", "c"]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        b"\xfe\xff" + CLEAN.encode("utf-16-be"),
        CLEAN.encode("utf-32"),
        CLEAN[:-1].encode(),
        gzip.compress(CLEAN.encode("utf-16")),
        lzma.compress(CLEAN.encode()),
        bz2.compress(CLEAN.encode()),
    ],
    ids=["crlf", "bom", "utf16", "utf16be", "utf32", "unended", "gz", "xz", "bz2"],
)
def test_ordinary_files_read_like_the_clean_one(content):
    assert read(content) == ["Grüße", "", "aus Köln"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"ok\na\xffb\n", "text, line 2: byte 0xff"),
        (CLEAN.encode("cp1252"), "line 1.*encoding cp1252"),
        (b"a\rb\rc\r", "CR alone"),
        (CLEAN.encode("utf-16-le"), "UTF-16"),
        (gzip.compress(CLEAN.encode())[:-10], "cut short"),
        (b"ok\n" + b"x" * 1_000_001, "line 2: longer than 1,000,000"),
    ],
    ids=["byte", "cp1252", "cr", "unmarked", "truncated", "overlong"],
)
def test_unreadable_files_are_named_with_the_cause(content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_compression_is_recognised_by_content_and_not_by_name():
    with xopen.xopen("text.zst", "wt", threads=0) as file:
        file.write(CLEAN)
    assert read(Path("text.zst").read_bytes()) == ["Grüße", "", "aus Köln"]
    for content in (CLEAN.encode(), lzma.compress(CLEAN.encode())):
        Path("text.gz").write_bytes(content)
        assert list(read_lines(Path("text.gz"))) == ["Grüße", "", "aus Köln"]


@pytest.mark.parametrize(
    "line", ["%PDF-1.7 is a format.", r"{\rtf1 too", "a" * 256 + "gustar más", "BZh9 is"]
)
def test_a_sentence_is_not_taken_for_another_kind_of_file(line):
    assert read(line.encode()) == [line]


def test_an_encoding_can_be_named():
    assert read(CLEAN.encode("cp1252"), "cp1252") == ["Grüße", "", "aus Köln"]
    with pytest.raises(InputError, match="not a text encoding"):
        read(b"a", "rot13")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text("aü😀 \u2028")), st.integers(4, 9), st.sampled_from(["utf-8", "utf-16"]))
def test_lines_do_not_depend_on_where_reads_end(monkeypatch, written, size, encoding):
    monkeypatch.setattr(files, "_READ_SIZE", size)
    assert read("".join(f"{line}\r\n" for line in written).encode(encoding)) == written
