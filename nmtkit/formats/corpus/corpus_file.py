"""Reading one file that has both sides. Its content decides its format, because a pipe has no suffix."""

import re
from collections.abc import Iterator

from nmtkit.errors import InputError
from nmtkit.formats import lines
from nmtkit.formats.corpus import sgml
from nmtkit.formats.corpus.json_pairs import read_json
from nmtkit.formats.corpus.po import read_po
from nmtkit.formats.corpus.tables.columns import Wanted
from nmtkit.formats.corpus.tables.delimited import read_delimited
from nmtkit.formats.corpus.tables.parquet import read_parquet
from nmtkit.formats.corpus.tables.spreadsheet import read_workbook
from nmtkit.formats.corpus.tmx import read_tmx
from nmtkit.formats.corpus.wmt_xml import read_wmt_xml
from nmtkit.formats.corpus.xliff import read_xliff
from nmtkit.formats.files import (
    PARQUET_SIGNATURE,
    ZIP_SIGNATURE,
    File,
    display_name,
    has_signature,
    list_zip,
    suffix_of,
)
from nmtkit.formats.syntax.po import CHARSET
from nmtkit.formats.syntax.xml_stream import peek_root
from nmtkit.system.unicode import normalize

Pairs = Iterator[tuple[str, str]]

_XML_READERS = {"tmx": read_tmx, "xliff": read_xliff, "dataset": read_wmt_xml}
_XML_START = re.compile(r"<(\?xml|!DOCTYPE|!--|tmx|xliff|dataset)\b")
_JSON_START = re.compile(r'(\[\s*)?\{\s*"|\[\s*\[\s*"')
_PO_START = re.compile(r'(#.*\n\s*)*+msg(id|ctxt) +"')
_REMEDIES = {
    ".tar": "Unpack it",
    ".tgz": "Unpack it",
    ".ods": "Save it as .xlsx or CSV",
    ".numbers": "Save it as .xlsx or CSV",
}


def is_workbook(file: File) -> bool:
    """Whether a file is an Excel workbook. Like any zip archive, it is refused if it is past the limits."""
    return has_signature(file, ZIP_SIGNATURE) and any(
        entry.filename.lower() == "xl/workbook.xml" for entry in list_zip(file)
    )


def check_format(file: File) -> None:
    if remedy := _REMEDIES.get(suffix_of(file)):
        raise InputError(f"{file} cannot be read as a corpus. {remedy}.")


def read_corpus_file(file: File, wanted: Wanted, encoding: str | None) -> Pairs:
    """The normalized pairs."""
    if is_workbook(file):
        yield from read_workbook(file, wanted)
    elif has_signature(file, PARQUET_SIGNATURE):
        yield from _normalized(read_parquet(file, wanted), wanted)
    elif suffix_of(file) in (".po", ".pot"):
        text = lines.whole_text(lines.read_chunks(file, encoding, CHARSET), str(file))
        yield from _normalized(read_po(text, str(file), wanted.languages), wanted)
    else:
        yield from _read_text(file, wanted, encoding)


def _read_text(file: File, wanted: Wanted, encoding: str | None) -> Pairs:
    name = display_name(file)
    suffix = suffix_of(file)
    start, chunks = lines.peek(lines.read_chunks(file, encoding))
    if sgml.is_sgml(start, file):
        raise InputError(
            f"{name} holds one language. Give the prefix of both files, such as newstest2014-deen for "
            "newstest2014-deen-src.en.sgm and newstest2014-deen-ref.de.sgm, "
            "or both names with a comma between them."
        )
    has_tab = "\t" in start.partition("\n")[0].strip()
    if suffix == ".tmx" or (_XML_START.match(start) and not (has_tab and suffix == ".tsv")):
        root, chunks = peek_root(chunks, name)
        if root not in _XML_READERS:
            raise InputError(
                f"{name} is XML, but not TMX, XLIFF or a WMT test set: it begins with <{root:.40}>."
            )
        return _normalized(_XML_READERS[root](chunks, name, wanted), wanted)
    if suffix in (".jsonl", ".ndjson", ".json") or (_JSON_START.match(start) and not has_tab):
        return _normalized(read_json(chunks, name, wanted), wanted)
    if _PO_START.match(start) and not has_tab:
        return _normalized(read_po(lines.whole_text(chunks, name), name, wanted.languages), wanted)
    return read_delimited(lines.lines_of(chunks, name), name, suffix, wanted)


def _normalized(pairs: Pairs, wanted: Wanted) -> Pairs:
    if wanted.keeps_markup:
        return ((left.strip(), right.strip()) for left, right in pairs)
    return ((normalize(left), normalize(right)) for left, right in pairs)
