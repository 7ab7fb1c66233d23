"""Excel workbooks: the text of cells, comments, shapes and charts.

Formulas, numbers, formats and the names of sheets stay. So does any text that a formula looks for.
"""

import fnmatch
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping

from lxml.etree import _Element as Element

from nmtkit.formats.archives.archive import Archive
from nmtkit.formats.archives.office import (
    DRAWING_TYPES,
    Text,
    count_elements,
    document_of,
    drawing_texts,
    formatted_text,
    text_parts,
)
from nmtkit.formats.archives.runs import Marking
from nmtkit.formats.document import Document, Source
from nmtkit.formats.syntax.xml_text import name_of

_MAIN_TYPES = ("spreadsheetml.sheet.main+xml", "spreadsheetml.template.main+xml")
_PARTS = ("sharedStrings", "worksheet", "comments", "table", "pivotCacheDefinition")
_OTHER_TYPES = (
    *(f"spreadsheetml.{name}+xml" for name in _PARTS),
    "officedocument.drawing+xml",
    *DRAWING_TYPES,
)
_FORMULAS = ("f", "formula", "formula1", "formula2", "definedName", "calculatedColumnFormula")
_LITERAL = re.compile(r'"((?:[^"]|"")*+)"')
_COLUMN_NAME = re.compile(r"\[@?([^][]++)\]")  # as in Sales[Unit price]


def _open(source: Source) -> tuple[Archive, dict[str, Element]]:
    archive = Archive(source.content, "Excel workbook")
    return archive, text_parts(archive, _MAIN_TYPES, _OTHER_TYPES)


def outline(source: Source) -> Counter[object]:
    """The cells, formulas, values and strings of each part."""
    return count_elements(_open(source)[1], "c", "f", "v", "si", "comment")


def _text_of(string: Element) -> str:
    return "".join(text.text or "" for path in ("{*}t", "{*}r/{*}t") for text in string.iterfind(path))


def _looked_for(parts: Mapping[str, Element]) -> Callable[[str], bool]:
    """Tells whether a formula, a list of choices, a filter or a pivot table depends on a cell's text."""
    names: set[str] = set()
    sheets = [sheet.get("name", "") for root in parts.values() for sheet in root.iterfind("{*}sheets/*")]
    for root in parts.values():
        for formula in root.iter(*(f"{{*}}{name}" for name in _FORMULAS)):
            literals = [text.replace('""', '"') for text in _LITERAL.findall(formula.text or "")]
            if name_of(formula) == "formula1":
                literals += [choice.strip() for text in literals for choice in text.split(",")]
            if re.search(r"\b(?:SEARCH|FIND)\(", formula.text or ""):
                literals += [f"*{text}*" for text in literals if len(text.strip()) > 1]
            if "INDIRECT(" in (formula.text or ""):
                literals += sheets
            names.update(text.lstrip("<>=") for text in literals)
            names.update(_COLUMN_NAME.findall(formula.text or ""))
        for element in root.iter("{*}cacheField", "{*}filter"):
            names.add(element.get("name") or element.get("val", ""))
    names = set(map(str.casefold, names))
    patterns = [fnmatch.translate(name) for name in names if re.search("[*?]", name) and name.strip("*? ")]
    matches = re.compile("|".join(patterns) or "(?!)").match
    return lambda text: text.casefold() in names or bool(matches(text.casefold()))


def _cells(parts: Mapping[str, Element]) -> Iterator[tuple[str, str, Element]]:
    """Each string of a cell, once, after its part's name and the place of its first use."""
    shared = [
        (name, string)
        for name, root in parts.items()
        if name_of(root) == "sst"
        for string in root.iterfind("{*}si")
    ]
    unseen = {str(index): entry for index, entry in enumerate(shared)}
    for name, root in parts.items():
        sheet = re.sub(r"\D", "", name)
        for cell in root.iterfind("{*}sheetData/{*}row/{*}c[@t]"):
            location = f"sheet {sheet}, cell {cell.get('r', '')}"
            if (inline := cell.find("{*}is")) is not None:
                yield name, location, inline
            elif cell.get("t") == "s" and (entry := unseen.pop(cell.findtext("{*}v", ""), None)):
                yield entry[0], location, entry[1]


def read(source: Source) -> Document:
    archive, parts = _open(source)
    is_looked_for = _looked_for(parts)
    cells = [cell for cell in _cells(parts) if not is_looked_for(_text_of(cell[2]))]
    strings: dict[str, list[Element]] = {}
    for _, _, string in cells:
        strings.setdefault(_text_of(string), []).append(string)

    def texts() -> Iterator[tuple[str, str, Text]]:
        for name, location, string in cells:
            yield from ((name, location, text) for text in formatted_text(string))
        for name, root in parts.items():
            for comment in root.iterfind("{*}commentList/{*}comment"):
                for body in comment.iterfind("{*}text"):
                    yield from (
                        (name, f"the note on {comment.get('ref')}", text) for text in formatted_text(body)
                    )
            for text in drawing_texts(root, Marking.of(source.languages)):
                if not is_looked_for(text.segment.text):
                    yield name, "a drawing", text

    def rename_columns() -> dict[str, Element]:
        tables = {name: root for name, root in parts.items() if name_of(root) == "table"}
        _rename_columns(list(tables.values()), strings)
        return tables

    return document_of(archive, parts, texts(), rename_columns)


def _rename_columns(tables: list[Element], strings: Mapping[str, list[Element]]) -> None:
    """Excel takes a table for damaged unless its columns have distinct names, which are those in its header.

    `strings` has the translated strings by their old texts.
    """
    columns = [
        (column, attribute, column.get(attribute, "").replace("_x000a_", "\n"))
        for table in tables
        for column in table.iter("{*}tableColumn")
        for attribute in ("name", "totalsRowLabel")
    ]
    taken = {old.casefold() for _, _, old in columns if old not in strings}
    renamed = {}
    for old in dict.fromkeys(old for _, _, old in columns if old in strings):
        new = _text_of(strings[old][0])
        while new.casefold() in taken:
            new += " "
        taken.add(new.casefold())
        renamed[old] = new
        for string in strings[old]:
            if _text_of(string) != new:
                holder = next(string.iter("{*}t"))
                holder.text = new
                string[:] = [holder]
    for column, attribute, old in columns:
        if old in renamed:
            column.set(attribute, renamed[old].replace("\n", "_x000a_"))
