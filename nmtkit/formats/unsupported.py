"""The well-known formats that nmtkit does not translate. Read as plain text, they would be ruined."""

import re
from pathlib import Path
from typing import NamedTuple

from nmtkit.formats.files import read_bytes, suffix_of


class Unsupported(NamedTuple):
    name: str
    remedy: str
    is_text: bool = True


_AS_STRINGS = "Convert it to JSON, PO or XLIFF, translate that, and convert it back"
_AS_DOCX = "Save it as DOCX, and translate that"
_AS_COLUMN = "Save the text to translate as plain text, with one entry on each line"
_WITH_PANDOC = "Convert it to Markdown or HTML, for example with pandoc, and translate that"
_SOURCE_CODE = Unsupported(
    "source code", "Extract its strings into a PO, XLIFF or JSON file, and translate that"
)

_BY_SUFFIXES = {
    "toml": Unsupported("TOML", _AS_STRINGS),
    "ini cfg conf": Unsupported("a file of settings", _AS_STRINGS),
    "stringsdict plist": Unsupported("a property list", "Migrate it to a string catalog in Xcode"),
    "resx resw rc xaml": Unsupported("a Windows resource file", _AS_STRINGS),
    "ftl": Unsupported("a Fluent file", _AS_STRINGS),
    "json5 jsonc": Unsupported("JSON with comments", _AS_STRINGS),
    "mo qm": Unsupported(
        "a compiled catalogue", "Translate the file that it was compiled from", is_text=False
    ),
    "csv": Unsupported("a CSV table", _AS_COLUMN),
    "tsv": Unsupported("a TSV table", _AS_COLUMN),
    "jsonl ndjson": Unsupported("JSON Lines", _AS_COLUMN),
    "xlsm xls ods numbers": Unsupported("a spreadsheet", "Save it as XLSX", is_text=False),
    "parquet": Unsupported("a Parquet table", _AS_COLUMN, is_text=False),
    "tmx": Unsupported("a TMX translation memory", "`nmtkit translate --memory` reuses it"),
    "tbx": Unsupported("a TBX glossary", "`nmtkit translate --glossary` applies it"),
    "sgm sgml": Unsupported("SGML", "`nmtkit prepare` unpacks a test set's sentences"),
    "sdlxliff mqxliff mxliff": Unsupported("a translation tool's own XLIFF", "Export it as standard XLIFF"),
    "rst": Unsupported(
        "reStructuredText", "Extract a PO file with Sphinx's gettext builder, and translate that"
    ),
    "adoc asciidoc tex latex org textile typ rmd qmd ipynb": Unsupported(
        "a marked-up document", _WITH_PANDOC
    ),
    "dita ditamap docbook svg": Unsupported(
        "an XML document", "Extract a PO file with itstool, and translate that"
    ),
    "rtf eml": Unsupported("formatted text", _AS_DOCX),
    "pdf": Unsupported(
        "a PDF file",
        "Translate the file that it was made from, or convert it to DOCX, or to text with pdftotext",
        is_text=False,
    ),
    "doc docm dotx odt pages": Unsupported("a word processor's file", _AS_DOCX, is_text=False),
    "ppt pptm odp": Unsupported("a presentation", "Save it as PPTX", is_text=False),
    "mobi azw3": Unsupported("an e-book", "Convert it to EPUB", is_text=False),
    "ass ssa sub sbv ttml dfxp lrc": Unsupported("a subtitle file", "Convert it to SRT or WebVTT"),
    "zip tar tgz 7z rar lz4 lzma": Unsupported("an archive", "Unpack it", is_text=False),
    "png jpg jpeg gif webp tiff mp3 wav mp4 mkv": Unsupported("a media file", "Give its text", is_text=False),
    "py pyi js mjs cjs jsx tsx vue svelte astro java kt scala swift dart go rs rb php lua sql sh bash zsh "
    "bat ps1 c h cc cpp hpp css scss less erb ejs hbs jinja j2 twig liquid jsp aspx cshtml": _SOURCE_CODE,
}
_BY_SUFFIX = {f".{suffix}": kind for suffixes, kind in _BY_SUFFIXES.items() for suffix in suffixes.split()}

# These are also the codes of Czech, Greek, Malayalam, Polish, Pashto and Tsonga, so the content decides.
_CODE_OR_LANGUAGE = (".cs", ".el", ".ml", ".pl", ".ps", ".ts")
_START_OF_CODE = re.compile(rb"(?:\xef\xbb\xbf)?(?:#! ?/|%!PS|<\?xml|<\?php|;;)")
_LINE_OF_CODE = re.compile(rb"(?:[{}]|[\"')\]];|^(?:using|use|import|export|namespace|const|let) .*;)\s*$")
_SHARE_OF_CODE = 0.25


def unsupported_suffix(suffix: str) -> Unsupported | None:
    return _BY_SUFFIX.get(suffix)


def unsupported_format(path: Path) -> Unsupported | None:
    """What a file is, if it is of a format that cannot be translated."""
    suffix = suffix_of(path)
    if suffix in _CODE_OR_LANGUAGE or not suffix:
        start = next(read_bytes(path), b"")[:10_000] if path.is_file() else b""
        lines = [line for line in start.splitlines() if line.strip()]
        code_lines = sum(bool(_LINE_OF_CODE.search(line[-200:])) for line in lines) if suffix else 0
        if _START_OF_CODE.match(start) or code_lines > _SHARE_OF_CODE * len(lines):
            return _SOURCE_CODE
    return unsupported_suffix(suffix)
